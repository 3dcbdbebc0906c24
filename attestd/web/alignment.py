"""Lines up the steps of a failing trace with those of a passing one, or with the calls that were expected.

Steps with the same name and arguments pair first, so that a repeated call shows as the extra one. What lies between
those pairs by name alone.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Literal

from msgspec import DecodeError, Struct, json

from attestd.results.timeline import Moment, Timeline
from attestd.wire.rows import CallPair

Change = Literal["", "extra", "missing", "differs"]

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
    # What a check found. Without it, the two steps are compared.
    verdict: Change | None = None

    @property
    def change(self) -> Change:
        if self.verdict is not None:
            return self.verdict
        if self.passed is None or self.failed is None:
            return "missing" if self.passed else "extra"
        return "" if (self.passed.texts, self.passed.error) == (self.failed.texts, self.failed.error) else "differs"

    @property
    def is_notable(self) -> bool:
        is_expected = self.verdict is not None and self.passed is not None
        return bool(self.change or is_expected or (self.failed and self.failed.marks))


def aligned(passed: Sequence[Moment], failed: Sequence[Moment], whole: bool) -> list[Pair]:
    """Unless `whole` is set, long stretches in which nothing changed or is marked are left out."""
    pairs = list(_paired(passed, failed, _KEYS))
    return pairs if whole else _shortened(pairs)


def with_expected_calls(timeline: Timeline, whole: bool) -> list[Pair]:
    """Each step beside the call that it was paired with, if any. The missing calls come before the output."""
    by_path = {pair.path: pair for pair in timeline.call_pairs}
    pairs = [_judged(by_path.get(step.path), step) for step in timeline.moments]
    pairs[-1:-1] = [_judged(pair, None) for pair in timeline.call_pairs if pair.path is None]
    return pairs if whole else _shortened(pairs)


def _judged(pair: CallPair | None, step: Moment | None) -> Pair:
    if pair is None or pair.tool is None:
        return Pair(None, step, verdict="" if pair is None else "extra")
    args = pair.args or ""
    with suppress(DecodeError, RecursionError):  # they were cut short
        args = json.format(args, indent=2)
    texts = {name: text for name, text in {"args": args, "differences": pair.differences}.items() if text}
    expected = Moment("", "tool_call", pair.tool, texts=texts or {"args": "any"}, preview=pair.args or "")
    return Pair(expected, step, verdict="missing" if step is None else "differs" if pair.differences else "")


def _shortened(pairs: list[Pair]) -> list[Pair]:
    notable = [place for place, pair in enumerate(pairs) if pair.is_notable]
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
