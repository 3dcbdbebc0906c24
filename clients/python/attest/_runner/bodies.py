"""Runs a test's body when pytest's one call will not do: as trials, with faults, or beside the next cases.

With a concurrency of N, a case runs its own body and those of the next N - 1, each in the scope of its own test.
When pytest comes to one of those, it only hears how the body ended.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

import pytest

from attest._runner.attempt import Attempt
from attest._runner.cases import MEMBER, following
from attest._runner.concurrency import Call, Stopped, driven, error_of, run_together, unshareable
from attest._runner.fixture import AttestEngineFixture
from attest._runner.outcomes import settle
from attest._runner.trials import run_trials
from attest._scope import Scope

__tracebackhide__ = True


@dataclass
class _Ended:
    scope: Scope
    error: BaseException | None
    # None if its body never ended.
    seconds: float | None
    # Held back, or they would be reported for the test's setup.
    stops: list[BaseException]

    def repeat(self) -> None:
        self.scope.stops += self.stops
        if self.error is not None:
            raise self.error


class Bodies:
    def __init__(
        self,
        config: pytest.Config,
        engine: Callable[[], AttestEngineFixture],
        new_scope: Callable[[pytest.Item], Scope],
    ) -> None:
        self._config, self._engine, self._new_scope = config, engine, new_scope
        # The cases whose bodies have run, until pytest has reported them.
        self.ran_ahead: dict[pytest.Item, _Ended] = {}
        self._started: set[pytest.Item] = set()

    def running(self, item: pytest.Item, scope: Scope, has_trials: bool) -> AbstractContextManager[None]:
        """While this is open, running the item runs its body in the way that it asks for."""
        if ended := self.ran_ahead.get(item):
            return _replacing_runtest(item, ended.repeat)
        # An xdist worker is not told which cases come to it next.
        with_others = MEMBER in item.stash and not hasattr(self._config, "workerinput")
        if isinstance(item, pytest.Function) and scope.concurrency > 1 and (with_others or has_trials):
            if name := unshareable(item, scope):
                cause = f"they run one at a time, since each needs its own `{name}`"
                advice = "give that fixture a wider scope, or make its value in the test"
                if name in ("world", "attest_world"):
                    advice = (
                        "start it in the test, in `with start_world(file, set_env=False)`, and pass on its base_url"
                    )
                warnings.warn(f"{item.originalname} asks for concurrent runs, but {cause}; {advice}", stacklevel=1)
            elif with_others and (others := self._next_cases(item, scope)):
                return self._running_cases([item, *others], scope, has_trials)
            else:
                return driven(item, partial(self._run, item, scope, has_trials, at_once=scope.concurrency))
        return _replacing_runtest(item, partial(self._run, item, scope, has_trials, item.runtest))

    def note(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if (ended := self.ran_ahead.get(item)) and report.when == "call":
            report.duration = ended.seconds or report.duration
        elif ended and report.when == "teardown":
            del self.ran_ahead[item]

    def _next_cases(self, item: pytest.Item, scope: Scope) -> list[pytest.Function]:
        """None that has run, since a retry plugin may come back to an earlier case."""
        others = [other for other in following(item, scope.concurrency - 1) if other not in self._started]
        self._started.update(others)
        return others

    @contextmanager
    def _running_cases(self, items: list[pytest.Function], first: Scope, has_trials: bool) -> Iterator[None]:
        scopes = [first, *map(self._new_scope, items[1:])]
        results: dict[pytest.Item, tuple[BaseException | None, float]] = {}

        def run(item: pytest.Function, scope: Scope, call: Call) -> None:
            start, body = time.perf_counter(), partial(call, case=item.callspec.params["case"])
            results[item] = error_of(partial(self._run, item, scope, has_trials, body)), time.perf_counter() - start

        def drive(call: Call) -> None:
            run_together([(scope, partial(run, item, scope, call)) for item, scope in zip(items, scopes, strict=True)])

        interruption = None
        try:
            with driven(items[0], drive):
                yield
        except BaseException as error:
            interruption, Scope.current = error, first
        # A timeout is the failure of the cases that had not ended by then.
        for item, scope in zip(items, scopes, strict=True):
            raised, seconds = results.get(item, (interruption, None))
            if interruption and (seconds is None or isinstance(raised, Stopped)):
                raised, Attempt.of(scope).budget_spent = interruption, True  # so that it starts no further trial
            self.ran_ahead[item] = _Ended(scope, raised, seconds, scope.stops)
            scope.stops = []
        # Anything but a timeout, such as Ctrl-C or an async test that no plugin runs, is also the first case's.
        if interruption and not (results and isinstance(interruption, pytest.fail.Exception)):
            raise interruption
        self.ran_ahead[items[0]].repeat()

    def _run(self, item: pytest.Item, scope: Scope, has_trials: bool, body: Call, at_once: int = 1) -> None:
        strict = self._engine().strict
        if scope.tries_faults:
            from attest._runner.fault_runs import run_faults  # imports the worlds, which most trials do without

            return run_faults(body, scope, strict)
        if has_trials:
            return run_trials(body, scope, self._config.option, strict, at_once)
        scope.function = getattr(item, "function", None)
        try:
            body()
        except pytest.skip.Exception:
            settle(scope, strict)
            raise
        return settle(scope, strict)


@contextmanager
def _replacing_runtest(item: pytest.Item, run: Callable[[], None]) -> Iterator[None]:
    vars(item)["runtest"] = run
    try:
        yield
    finally:
        del vars(item)["runtest"]
