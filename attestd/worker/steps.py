"""The steps of the job that this worker is running. Outside a worker, `guard` simply does the work."""

from collections.abc import Callable, Iterable, MutableSequence, Sequence
from math import inf
from time import perf_counter, process_time
from typing import Any, TypeVar

from attestd.worker.job import BETWEEN_STEPS, STEP, WAITING, Progress

A = TypeVar("A")
R = TypeVar("R")

_SLOW_STEP_S = 0.001
_LATE = "the work before it had used up the time"


class Attempt:
    def __init__(
        self,
        header: MutableSequence[int] | memoryview,
        seconds: float,
        earlier: Progress | None,
        save: Callable[[int, object], None],
        call_parent: Callable[[object], Any],
    ) -> None:
        self.header = header
        self.ends = process_time() + seconds
        self.is_late = seconds <= 0
        self.earlier = earlier
        self.save = save
        self.call_parent = call_parent
        self.steps = 0
        # Freeing a large trace takes a while, so what the steps worked on is kept until the answer has been sent.
        self.leftovers: list[object] = []


current: Attempt | None = None


def wait(for_input: Callable[[], R]) -> R:
    """Calls a function that may block for hours. The parent does not watch the worker meanwhile."""
    assert current
    current.header[STEP] = WAITING
    try:
        return for_input()
    finally:
        current.header[STEP] = BETWEEN_STEPS


def guard(
    work: Callable[[A], R],
    items: Sequence[A],
    stand_in: Callable[[A, str], R],
    /,
    on_slow: Callable[[R, float], None] | None = None,
) -> list[R]:
    """Return `work(item)` for each item, or `stand_in(item, cause)` where that step was stopped or crashed.

    `on_slow` is told each result that took a millisecond or more, and its seconds. The result is then saved in the
    parent, so that no later attempt computes it again. Pass it only for results that can be pickled.
    """
    attempt = current or Attempt([0, 0], inf, None, lambda *_: None, lambda _: None)
    attempt.leftovers.append((work, items))
    header, earlier, is_late = attempt.header, attempt.earlier, attempt.is_late
    numbered: Iterable[tuple[int, A]] = enumerate(items, attempt.steps + 1)
    attempt.steps += len(items)
    if earlier:
        numbered = sorted(numbered, key=lambda pair: pair[0] in earlier.postponed)
    results: list[Any] = []
    began = perf_counter()
    try:
        for step, item in numbered:
            header[STEP] = step
            if earlier and step in earlier.stopped:
                result = stand_in(item, earlier.stopped[step])
            elif earlier and step in earlier.results:
                result = earlier.results[step]  # type: ignore[assignment]
            elif is_late and not (earlier and step <= earlier.reached and step not in earlier.postponed):
                result = stand_in(item, _LATE)
            else:
                result = work(item)
            results.append(result)
            if (now := perf_counter()) - began >= _SLOW_STEP_S:
                if on_slow:
                    on_slow(result, now - began)
                    attempt.save(step, result)
                is_late = attempt.is_late = process_time() > attempt.ends
                now = perf_counter()
            began = now
    finally:
        header[STEP] = BETWEEN_STEPS
    if earlier:
        return [result for _, result in sorted(zip([step for step, _ in numbered], results, strict=True))]
    return results
