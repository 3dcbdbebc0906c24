"""What pytest does for a test's watches: it names their fixtures, holds their budgets and shows what stopped them."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import Any

import pytest

from attest._proto.traces import Trace
from attest._runner import fixture_names, outcomes
from attest._runner.approvals import Approvals
from attest._runner.attempt import Attempt
from attest._runner.fixture import AttestEngineFixture
from attest._runner.replay_fixtures import ReplayFixtures
from attest._scope import Scope
from attest._watch.host import Host
from attest.config import RecordMode
from attest.exceptions import AttestError, BudgetExceededError
from attest.trace_tree import TraceTree
from attestd.wire.messages import ReplayUse

__tracebackhide__ = True


class PytestHost(Host):
    def __init__(
        self, item: pytest.Item, scope: Scope, engine: Callable[[], AttestEngineFixture], fixtures: ReplayFixtures
    ) -> None:
        self._item, self._scope, self._engine, self._fixtures = item, scope, engine, fixtures
        # Only this test, since each recording costs money.
        test = str(item.path).removeprefix(f"{item.config.invocation_params.dir}{os.sep}")
        test += "::" + item.nodeid.partition("::")[2]
        self.approvals = Approvals(item, test, scope, self.request)
        command = f"pytest {'--attest-faults ' * bool(scope.fault)}--attest-record"
        self.rerecord = f"record it with `{command}=all {quote(test)}`"
        self.record_missing, self.add_answers = f"record it with `{command}=once`", f"add them with `{command}=once`"
        self._numbers = scope.watch_counts
        self._numbering = threading.Lock()

    def record_mode(self, given: str | None = None) -> RecordMode:
        return super().record_mode(self._item.config.option.attest_record)

    def fixture_path(self, label: str | None) -> Path:
        attempt = self._scope.attempt
        trial = attempt.current.number if attempt else 0
        folder, stem = self._fixtures.shared_owner or (
            fixture_names.folder_of(self._item.path),
            fixture_names.stem_of(self._item),
        )
        with self._numbering:
            # Every trial counts on from the watches of the test's pytest fixtures, as a test without trials does.
            self._numbers[stem, label, trial] += 1
            number = self._numbers[stem, label, trial] + (self._numbers[stem, label, 0] if trial else 0)
        return folder / fixture_names.file_name(stem, label, number, trial, self._scope.fault)

    def attach(self, trace: Trace | None, file: Any) -> None:
        if trace is None:
            self._fixtures.opened.add(str(file.path))
            self._scope.last_fixture = file
        # By the trace too, since a pytest fixture may hand it to other tests.
        for each in TraceTree(trace).flatten() if trace else ():
            Scope.fixture_of_trace[id(each)] = file
            weakref.finalize(each, Scope.fixture_of_trace.pop, id(each), None)

    def has_budget(self) -> bool:
        limits_test = (self._scope.budget or {}).get("max_cost_usd") is not None
        return limits_test or self._item.config.option.attest_budget is not None or super().has_budget()

    def request(self, method: str, params: dict[str, Any]) -> Any:
        engine = self._engine()
        engine.start()
        return engine.client.send_request_sync(method, params)

    @contextmanager
    def spending(self) -> Iterator[dict[str, Any]]:
        attempt = Attempt.of(self._scope)
        with attempt.lock:
            yield attempt.spending()

    def charge(self, trace_id: str, usd: float) -> None:
        Attempt.of(self._scope).watched[trace_id] = usd

    def count(self, use: ReplayUse) -> None:
        Attempt.of(self._scope).replays.append(use)

    def stop(self, error: AttestError) -> None:
        # The watch of a shared pytest fixture outlives its first test.
        (self._scope if self._scope.is_concurrent else Scope.current or self._scope).stops.append(self._ending(error))

    def exception_for(self, error: AttestError) -> BaseException:
        return self._ending(error) if self._is_skip(error) else error

    def _is_skip(self, error: AttestError) -> bool:
        return isinstance(error, BudgetExceededError) and error.is_run and not self._engine().strict

    def _ending(self, error: AttestError) -> BaseException:
        if self._is_skip(error):
            return outcomes.outcome_exception(f"not evaluated: budget_exhausted ({error})", is_skip=True)
        return outcomes.outcome_exception(f"{type(error).__name__}: {error}", is_skip=False)
