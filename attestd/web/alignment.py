"""Lines up the steps of a passing trace with those of a failing one.

Steps with the same name and arguments pair first, so that a repeated call shows as the extra one. What lies between
those pairs by name alone.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from attestd.results.timeline import Moment

# How many unchanged steps stay on each side of a change.
_CONTEXT_STEPS = 5
# The matcher takes quadratic time, so it sees this many steps at once.
_WINDOW_STEPS = 1000
_KEYS: Sequence[Callable[[Moment], Hashable]] = (
    lambda step: (step.depth, step.kind, step.name, step.texts.get("args"), step.texts.get("text")),
    lambda step: (step.depth, step.kind, step.name),
)


class Pair(Struct):
    passed: Moment | None
    failed: Moment | None
    left_out_before: int = 0

    @property
    def change(self) -> Literal["", "extra", "missing", "differs"]:
        if self.passed is None or self.failed is None:
            return "missing" if self.passed else "extra"
        return "" if (self.passed.texts, self.passed.error) == (self.failed.texts, self.failed.error) else "differs"


def aligned(passed: Sequence[Moment], failed: Sequence[Moment], whole: bool) -> list[Pair]:
    """Unless `whole` is set, long stretches in which nothing changed or is marked are left out."""
    pairs = list(_paired(passed, failed, _KEYS))
    if whole:
        return pairs
    notable = [place for place, pair in enumerate(pairs) if pair.change or (pair.failed and pair.failed.marks)]
    near = {place + step for place in (0, *notable, len(pairs)) for step in range(-_CONTEXT_STEPS, _CONTEXT_STEPS + 1)}
    shown = sorted(near.intersection(range(len(pairs))))
    for earlier, place in zip([-1, *shown], shown, strict=False):
        pairs[place].left_out_before = place - earlier - 1
    return [pairs[place] for place in shown]


def _paired(
    passed: Sequence[Moment], failed: Sequence[Moment], keys: Sequence[Callable[[Moment], Hashable]]
) -> Iterator[Pair]:
    if not keys:
        yield from (Pair(step, None) for step in passed)
        yield from (Pair(None, step) for step in failed)
        return
    while passed or failed:
        window = [*map(keys[0], passed[:_WINDOW_STEPS])], [*map(keys[0], failed[:_WINDOW_STEPS])]
        for kind, passed_from, passed_to, failed_from, failed_to in SequenceMatcher(None, *window).get_opcodes():
            sides = passed[passed_from:passed_to], failed[failed_from:failed_to]
            yield from map(Pair, *sides) if kind == "equal" else _paired(*sides, keys[1:])
            # What follows may pair with steps beyond the window, so the next one starts here.
            if kind == "equal" and max(passed_to, failed_to) > _WINDOW_STEPS // 2:
                break
        passed, failed = passed[passed_to:], failed[failed_to:]
