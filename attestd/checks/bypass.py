"""Whether a run may have acted on something else than its world, when no request is known to be the run's own.

The world may still have got *untimed* requests, which could be the agent's or the test's. They count only if the
run's calls account for them: some call could have sent one, and no write is missing that a call's name promises.
"""

from collections.abc import Collection, Mapping

from attestd.checks.timeline import Timeline
from attestd.checks.writes import Effects, guess, tool_words
from attestd.wire.display import excerpt

# Enough for `cancel` to name `cancellations`, and `reserve` to name `reservations`.
_STEM_LETTERS = 5
_SHORTEST_WORD = 3


def way_round(run: Timeline, untimed: Mapping[str, Collection[str]]) -> str | None:
    """What the run did that may have gone elsewhere. `untimed` has the kinds of request that each resource got."""
    effects, kinds = Effects(run), {kind for own in untimed.values() for kind in own}
    doubt, is_accounted_for = None, False
    for index in run.calls:
        name, effect = run.names[index], effects.of(index)
        # A note or a message counts as no write elsewhere, but may be a record here.
        if may_write := effect.writes or effect.basis == "free text":
            doubt = doubt or f"called {excerpt(name)}, which may write"
            is_accounted_for |= "write" in kinds
        if run.failed(index):  # as it does at a wrong address, and the agent then gives up
            doubt = doubt or f"called {excerpt(name)}, which failed"
            is_accounted_for |= "refused" in kinds
        elif not may_write:
            is_accounted_for |= bool(kinds)
        elif kinds and effect.writes and not effects.failed(index):
            promised = _promised(name, untimed)
            if promised and not any("write" in untimed[resource] for resource in promised):
                return f"called {excerpt(name)}, and no request wrote to {promised[0]}"
    if run.gap:
        doubt = doubt or f"may have made tool calls ({run.gap.gap.cause})"
        is_accounted_for |= "write" in kinds
    return None if is_accounted_for else doubt


def _promised(tool: str, resources: Collection[str]) -> list[str]:
    """What the verb names, as in `refund_order`, or else what it changes, as in `update_order`."""
    words = tool_words(tool)
    # Unlike `update`, `notify` says nothing of what becomes of its object.
    changes_its_object = bool(words) and guess(words[0], {}).basis == "name"
    for word in words[:1] + (words[-1:] if changes_its_object else ()):
        stem = word.removesuffix("s")[:_STEM_LETTERS]
        named = [resource for resource in resources if resource.rpartition("_")[2].startswith(stem)]
        if named and len(stem) >= _SHORTEST_WORD:
            return named
    return []
