"""Finds which of many small maps are part of a given one, without trying each."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

Members = Mapping[Hashable, Hashable]

# In a node, beside the (key, value) pairs that lead on: the maps that end there.
_ENDING = None


class SubsetIndex:
    """A trie. Maps with the same keys list them in one order, so a search follows one branch for each set of keys."""

    def __init__(self, maps: Sequence[Members]) -> None:
        pairs = dict.fromkeys(pair for members in maps for pair in members.items())
        # Keys with many values come first, since they rule out the most.
        rank = {key: place for place, (key, _) in enumerate(Counter(key for key, _ in pairs).most_common())}
        self._root: dict[Any, Any] = {}
        for position, members in enumerate(maps):
            node = self._root
            for key in sorted(members, key=rank.__getitem__):
                node = node.setdefault((key, members[key]), {})
            node.setdefault(_ENDING, []).append(position)

    def within(self, members: Members) -> Iterator[int]:
        """The position of each map all of whose pairs are in `members`."""
        pairs = set(members.items())
        reached = [self._root]
        for node in reached:
            yield from node.get(_ENDING, ())
            reached += map(node.__getitem__, node.keys() & pairs)
