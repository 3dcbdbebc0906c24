"""What `repeat`, `scenario` and `fault_inject` share: calling a function in rounds, and judging the rounds."""

import functools
import inspect
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from attest._scope import Scope
from attest.result import Outcome, Verdict, outcome_of
from attestd.runs.trials import skip_reason

__tracebackhide__ = True

AnyFunction = Callable[..., Any]
Decorator = Callable[[AnyFunction], AnyFunction]


def in_rounds(
    fn: AnyFunction,
    delays: Callable[[], Iterable[float]],
    finish: Callable[[list[Any]], Any],
    around: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> AnyFunction:
    """Wraps `fn` so that it is called once after each delay. The wrapper is async if `fn` is."""

    def run(*args: Any, **kwargs: Any) -> Any:
        results = []
        with around():
            for delay in delays():
                if delay:
                    time.sleep(delay)
                results.append(fn(*args, **kwargs))
        return _enforced_if_test(fn, finish(results))

    async def arun(*args: Any, **kwargs: Any) -> Any:
        import anyio

        results = []
        with around():
            for delay in delays():
                await anyio.sleep(delay)
                results.append(await fn(*args, **kwargs))
        return _enforced_if_test(fn, finish(results))

    return functools.update_wrapper(arun if inspect.iscoroutinefunction(fn) else run, fn)


def _enforced_if_test(fn: AnyFunction, returned: Any) -> Any:
    """pytest drops what a test returns, so rounds that decorate the test itself are enforced when it ends."""
    scope = Scope.current
    is_test = scope and scope.function and inspect.unwrap(scope.function) is inspect.unwrap(fn)
    if scope and is_test and isinstance(returned, Rounds) and returned._has_verdicts():
        scope.pending_verdicts[lambda: returned] = None
    return returned


def require_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")


def require_faults(error_rate: float, jitter_ms: float) -> None:
    if callable(error_rate):
        raise TypeError("@fault_inject needs its parentheses, as in @fault_inject(error_rate=0.1)")
    if not (0 <= error_rate <= 1 and jitter_ms >= 0):
        raise ValueError("the error rate must be from 0 to 1, and the latency jitter must not be negative")


def draw_delay(generator: random.Random, error_rate: float, jitter_ms: float, place: str) -> float:
    """Seconds to wait before the next call, unless a fault is drawn first."""
    if error_rate > 0 and generator.random() < error_rate:
        raise RuntimeError(f"Injected fault {place}")
    return generator.uniform(0, jitter_ms / 1000) if jitter_ms > 0 else 0.0


class Rounds:
    """One verdict over several. A round with only soft failures passes."""

    results: list[Any]

    def _has_verdicts(self) -> bool:
        return all(
            result._has_verdicts() if isinstance(result, Rounds) else getattr(result, "assertion_results", None)
            for result in self.results
        )

    def _outcomes(self) -> list[Outcome]:
        for result in self.results:
            if not isinstance(result, Verdict):
                raise TypeError(
                    f"each round must return attest.inspect(chain), but one returned {type(result).__name__}"
                )
        return [result.outcome() for result in self.results]

    def outcome(self, *, strict: bool = False) -> Outcome:
        """A failing round fails. Otherwise a round that was not evaluated skips (strict: fails)."""
        outcomes = self._outcomes()
        return outcome_of(failed="fail" in outcomes, unproven="skip" in outcomes or not outcomes, strict=strict)

    @property
    def not_evaluated_reasons(self) -> dict[str, int]:
        return dict(sum((Counter(result.not_evaluated_reasons) for result in self.results), Counter()))

    def skip_reason(self) -> str:
        return skip_reason(self.not_evaluated_reasons)

    def render_diagnostics(self, *, color: bool = False) -> str:
        """The diagnostics of each round that failed or, if none did, of each that was not evaluated."""
        outcomes = self._outcomes()
        shown = "fail" if "fail" in outcomes else "skip"
        return "\n\n".join(
            f"Trial {number} of {len(outcomes)}: {result.render_diagnostics(color=color)}"
            for number, (result, outcome) in enumerate(zip(self.results, outcomes, strict=True), 1)
            if outcome == shown
        )
