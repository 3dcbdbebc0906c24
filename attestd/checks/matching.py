"""Maximum bipartite matching, where each wanted kind needs some number of partners."""

from collections import deque
from collections.abc import Sequence


def match(needs: Sequence[int], candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Gives as many candidates as possible to the kinds that accept them. Returns candidate: kind."""
    owner: dict[int, int] = {}
    # A candidate never becomes free again, so each kind's list is searched for a free one only once.
    unscanned = [iter(accepted) for accepted in candidates]
    # Kinds from which no free candidate can be reached. That cannot change either.
    stuck: set[int] = set()

    def augment(start: int) -> bool:
        # kind: (the kind that wants one of its candidates, that candidate)
        wanted_by: dict[int, tuple[int, int] | None] = {start: None}
        queue = deque([start])
        while queue:
            kind = queue.popleft()
            free = next((candidate for candidate in unscanned[kind] if candidate not in owner), None)
            if free is not None:
                owner[free] = kind
                while handover := wanted_by[kind]:
                    kind = owner[handover[1]] = handover[0]
                return True
            for candidate in candidates[kind]:
                if (holder := owner[candidate]) not in wanted_by and holder not in stuck:
                    wanted_by[holder] = (kind, candidate)
                    queue.append(holder)
        stuck.update(wanted_by)
        return False

    # The choosiest go first, so that few handovers are needed.
    for kind in sorted(range(len(needs)), key=lambda kind: len(candidates[kind])):
        for _ in range(needs[kind]):
            if not augment(kind):
                break
    return owner
