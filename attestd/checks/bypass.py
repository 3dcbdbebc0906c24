"""Whether a run may have acted on something else than its world, when no request is known to be the run's own.

The world may still have got *untimed* requests, which could be the agent's or the test's. They count only if the
run's calls account for them: some call could have sent one, and no write is missing that a call's name promises.
"""

from collections.abc import Collection, Mapping
from itertools import takewhile

from attestd.checks.argument_kinds import vocabulary
from attestd.checks.timeline import Timeline
from attestd.checks.world import Uncalled
from attestd.checks.writes import Effect, Effects, guess, tool_words
from attestd.wire.display import excerpt

# Enough for `cancel` to name `cancellations`, and `reserve` to name `reservations`.
_STEM_LETTERS = 5
_SHORTEST_WORD = 3
_PREPOSITIONS = vocabulary("about as by for from into of on to with")


def way_round(run: Timeline, world: Mapping[str, Uncalled]) -> str | None:
    """What the run did that may have gone elsewhere. `world` has the resources of one world."""
    effects, kinds = Effects(run), {kind for each in world.values() for kind in each.untimed}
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
        elif kinds and effect.writes and not effects.failed(index) and (place := _unwritten(name, world)):
            return f"called {excerpt(name)}, and no request wrote to {place}"
    if run.gap:
        doubt = doubt or f"may have made tool calls ({run.gap.gap.cause})"
        is_accounted_for |= "write" in kinds
    return None if is_accounted_for else doubt


def _unwritten(tool: str, world: Mapping[str, Uncalled]) -> str | None:
    """Where the tool's name promises a write that did not come."""
    words, written = tool_words(tool), {name for name, each in world.items() if "write" in each.untimed}
    # `add_to_cart`, and `buy_product` if products cannot be changed, promise a write without saying where.
    head = tuple(takewhile(lambda word: word not in _PREPOSITIONS, words))
    if promised := [name for name in _named(_subjects(head), world) if not world[name].read_only]:
        return promised[0] if written.isdisjoint(promised) else None
    return "that world" if not written and _named(words[:1] + _subjects(words), world) else None


def _subjects(words: tuple[str, ...]) -> tuple[str, ...]:
    """The verb, as in `refund_order`, and then what it changes, as in `update_order` and `orders_create_refund`."""
    # Unlike `update`, `notify` says nothing of what becomes of its object.
    verbs = [word for word in words[:-1] if guess(word, {}) == Effect(True, "name")]
    return (verbs[0], words[-1]) if verbs else words[:1]


def _named(words: tuple[str, ...], resources: Collection[str]) -> list[str]:
    """The resources of the first word that names any."""
    for word in words:
        stem = word.removesuffix("s")[:_STEM_LETTERS]
        named = [resource for resource in resources if resource.rpartition("_")[2].startswith(stem)]
        if named and len(stem) >= _SHORTEST_WORD:
            return named
    return []
