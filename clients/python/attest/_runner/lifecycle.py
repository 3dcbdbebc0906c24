"""pytest's hooks: when the engine starts, which test owns a chain, and what each test leaves for the report.

Each test gets a `Scope` at setup, which collects the chains that it builds and what they cost. The hooks around the
call and the teardown fail a test that left a chain unevaluated. What the test evaluated is then set on pytest's
reports, which carry it to the `RunLog`, under xdist too.
"""

import ast
import os
import re
import warnings
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from attest._runner.replay_fixtures import ReplayFixtures
from attest._runner.run_log import (
    CASE,
    CHARGES,
    HAS_FIXTURE,
    IS_VERDICT,
    RECORD,
    VARIABLES,
    RunLog,
    is_verdict,
    place_of,
)
from attest._scope import Scope, tell_worlds
from attestd.wire.display import counted
from attestd.wire.variables import is_on

if TYPE_CHECKING:
    from attest._runner.bodies import Bodies
    from attest._runner.cases import Tolerance
    from attest._runner.fixture import AttestEngineFixture

_FIXTURES = frozenset({"attest", "attest_engine"})
_TEST_WITH_FIXTURE = rb"def test\w*\([^)]*\battest(?:_engine)?\b"
_SELECTORS = ("keyword", "markexpr", "deselect", "lf", "attest_tier")
_APPROVED = "attest_approved"
_SCOPE = pytest.StashKey[Scope]()
_OUTER_SCOPE = pytest.StashKey[Scope | None]()

Wrapper = Generator[None, None, None]


def uses_attest(item: pytest.Item) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def _defines_attest_test(path: Path) -> bool:
    try:
        source = path.read_bytes()
        if not re.search(_TEST_WITH_FIXTURE, source):  # far quicker than parsing, and rules most files out
            return False
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
    except (OSError, SyntaxError, ValueError, RecursionError):  # collecting the file reports these
        return False
    return any(
        isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        and node.name.startswith("test")
        and any(parameter.arg in _FIXTURES for parameter in node.args.args)
        for statement in statements
        for node in (statement.body if isinstance(statement, ast.ClassDef) else [statement])
    )


class Run:
    """One pytest process. Under xdist, workers evaluate, and the controller has the log and records the run."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._may_start_early = not config.option.collectonly and not getattr(config.option, "setupplan", False)
        self._is_selective = any(getattr(config.option, name, None) for name in _SELECTORS)
        self._engine: AttestEngineFixture | None = None
        # The JSON of every batch's charge. Attempts that were rerun count too, since their money was spent.
        self._charges: list[bytes] = []
        self._has_cases = False
        self._tolerance: Tolerance | None = None
        self._bodies: Bodies | None = None
        self.log = RunLog(config)
        self.fixtures = ReplayFixtures(config)

    def engine(self) -> "AttestEngineFixture":
        """No property, since some versions of pytest read every attribute of a plugin."""
        if self._engine is None:
            from attest._runner.fixture import AttestEngineFixture

            self._engine = AttestEngineFixture.from_options(self._config.option)
            self._config.add_cleanup(self._engine.stop)
        return self._engine

    def _watch_host(self, item: pytest.Item, scope: Scope) -> object:
        from attest._runner.watching import PytestHost

        return PytestHost(item, scope, self.engine, self.fixtures)

    def _new_scope(self, item: pytest.Item) -> Scope:
        scope = Scope(item.nodeid, *place_of(item.location), partial(self._watch_host, item))
        if any(marker.name.startswith("attest_") for marker in item.iter_markers()):
            from attest._runner.markers import apply_markers

            if mistake := apply_markers(item, scope):
                scope.marker_mistake = mistake
                # Its fixtures still run, and must spend nothing.
                scope.budget = {"max_judge_calls": 0, "max_cost_usd": 0}
        option = self._config.option
        may_have_world = uses_attest(item) or "attest_world" in getattr(item, "fixturenames", ())
        # A run with a fault is never the one to approve.
        scope.tries_faults = not option.attest_approve and (
            scope.needs_faults or (option.attest_faults and may_have_world)
        )
        return scope

    def _start_early(self) -> None:
        self._may_start_early = False
        self.engine().start_in_background()

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # Importing an agent's libraries often takes longer than the engine does to start, so look before that.
        is_next = self._may_start_early and not self._is_selective and isinstance(collector, pytest.Module)
        if is_next and "::" not in "".join(self._config.args) and _defines_attest_test(collector.path):
            self._start_early()

    @pytest.hookimpl(trylast=True)  # so that a case's id comes after those of the test's other parameters
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if marker := metafunc.definition.get_closest_marker("attest_cases"):
            from attest._runner.cases import parametrize

            self._has_cases = True
            parametrize(metafunc, marker)

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if config.option.attest_tier is not None:
            from attest._runner.markers import deselect_tiers_above

            deselect_tiers_above(config.option.attest_tier, config, items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._may_start_early and any(map(uses_attest, session.items)):
            self._start_early()
        if self._has_cases:
            from attest._runner.cases import group

            group(session.items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        if _SCOPE in item.stash:  # some retry plugins set a test up again without ending it
            self._keep_charges(item.stash[_SCOPE])
        else:
            item.stash[_OUTER_SCOPE] = Scope.current
        ran_ahead = self._bodies and self._bodies.ran_ahead.get(item)
        Scope.current = item.stash[_SCOPE] = ran_ahead.scope if ran_ahead else self._new_scope(item)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        if fixturedef.scope == "function" and (scope := Scope.current):
            scope.own_fixtures[fixturedef.argname] = fixturedef.argnames

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        if (scope := item.stash.get(_SCOPE, None)) is None:  # another plugin runs this test its own way
            return (yield)
        if scope.marker_mistake:
            pytest.fail(scope.marker_mistake, pytrace=False)
        tell_worlds("set_up")
        has_raised = True
        try:
            yield from self._call(item, scope)
            has_raised = False
        except BaseException as error:
            scope.failure = error
            raise
        finally:
            scope.run_cleanups(has_raised)
        return _require_evaluated(scope)

    def _call(self, item: pytest.Item, scope: Scope) -> Wrapper:
        has_trials = scope.tries_faults or (self._config.option.attest_trials > 1 and uses_attest(item))
        if has_trials or scope.concurrency > 1:
            from attest._runner.bodies import Bodies

            self._bodies = self._bodies or Bodies(self._config, self.engine, self._new_scope)
            with self._bodies.running(item, scope, has_trials):
                yield
        else:
            scope.function = getattr(item, "function", None)
            try:
                yield
            except pytest.skip.Exception:
                self._settle(scope)
                raise
            self._settle(scope)

    def _settle(self, scope: Scope) -> None:
        if scope.pending_verdicts or scope.raised_outcomes:
            from attest._runner.outcomes import settle

            settle(scope, self.engine().strict)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        yield
        if (scope := item.stash.get(_SCOPE, None)) and scope.is_passing:
            _require_evaluated(scope)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if scope := item.stash.get(_SCOPE, None):
            if call.excinfo and not scope.stops and is_verdict(call.excinfo):
                setattr(report, IS_VERDICT, True)
            if self._bodies:
                self._bodies.note(item, report)
            if scope.stops:
                from attest._runner.outcomes import show_stops

                show_stops(scope, report)
                scope.failure = None  # no pass rate excuses these
            if self._has_cases:
                from attest._runner.cases import describe

                describe(item, scope, report, call.excinfo.value if call.excinfo else None, self.engine().strict)
            scope.is_passing = scope.is_passing and report.passed
            if report.when == "setup" and uses_attest(item):
                setattr(report, HAS_FIXTURE, True)
            if report.when != "teardown" and (report.failed or scope.attempt):
                self.log.note_environment()
            if report.when == "teardown":
                Scope.current = item.stash[_OUTER_SCOPE]
                del item.stash[_SCOPE]  # it holds traces, and pytest keeps its items to the end
                self._keep_charges(scope)
                if scope.written_files:
                    setattr(report, _APPROVED, scope.written_files)
                if scope.attempt is not None:
                    scope.attempt.offer_traces(scope.is_passing)
                    setattr(report, RECORD, scope.attempt.as_text(self._config.option.attest_diagnostics))
        return report

    def _keep_charges(self, scope: Scope) -> None:
        self._charges += map(bytes, scope.attempt.charges) if scope.attempt else ()

    @pytest.hookimpl(wrapper=True)  # before any other plugin has counted the report
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Wrapper:
        if hasattr(report, CASE) and not hasattr(self._config, "workerinput"):
            from attest._runner.cases import Tolerance

            self._tolerance = self._tolerance or Tolerance()
            self._tolerance.review(report)
        # xdist's controller needs an engine only to record the run, and starts it while the workers go on.
        if self._engine is None and hasattr(report, RECORD) and self._records():
            self._start_early()
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.option.attest_approve:
            reports = (report for listed in terminalreporter.stats.values() for report in listed)
            written = sorted({file for report in reports for file in getattr(report, _APPROVED, ())})
            for line in [f"wrote {file}" for file in written] or ["no file was written"]:
                terminalreporter.write_line(f"approved: {line}")

    def _records(self) -> bool:
        return not (hasattr(self._config, "workerinput") or is_on(os.environ.get("ATTEST_NO_RECORDING")))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Wrapper:
        for unreported in self._bodies.ran_ahead.values() if self._bodies else ():
            self._keep_charges(unreported.scope)
        if self._tolerance and not self._tolerance.end(self.log.tests) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        charges = b",".join(self._charges).decode()
        if (to_controller := getattr(self._config, "workeroutput", None)) is not None:
            to_controller[CHARGES], to_controller[VARIABLES] = charges, [*self.log.variables]
        else:
            self.log.add_charges(charges)
        yield
        if self.log.uses_attest() and self._records():
            from attest._runner.recording import store_run

            store_run(self.engine(), self.log)


def _require_evaluated(scope: Scope) -> None:
    __tracebackhide__ = True
    if pending := [chain for chain in scope.chains if not chain.evaluated]:
        from attest.cli.diagnostics import render_source

        places = sorted(chain._last_source() for chain in pending)
        title = f"{counted(len(pending), 'expect() chain')} built but never evaluated"
        advice = "Pass each chain to attest.evaluate(), and again after adding to it."
        pytest.fail("\n".join([title, *(f"  {render_source(*place)}" for place in places[:10]), advice]), pytrace=False)


RUN = pytest.StashKey[Run]()
