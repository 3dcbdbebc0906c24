"""Every test's outcome and record, gathered from pytest's reports. Under xdist only the controller has a log."""

import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import pytest

from attest._environment import own_environment

# A test's record rides on its teardown report, and a worker's charges on its last message to the controller.
RECORD = "attest_record"
CHARGES = "attest_charges"
# On that message too: the variables that its tests ran with, whose secrets must stay out of the store.
VARIABLES = "attest_variables"
# Set on the reports of a test that is one case of a file.
CASE = "attest_case"
# Set on the setup report of a test that has an Attest fixture.
HAS_FIXTURE = "attest_has_fixture"
# Set on a report whose failure is Attest's verdict on the test's checks.
IS_VERDICT = "attest_is_verdict"

_BROKE_OFF = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
_VERDICT_CALLS = [[f"attest._runner.{caller}", "attest._runner.outcomes"] for caller in ("outcomes", "trials")]
_MESSAGE_CHARACTERS = 10_000

Location = tuple[str, int | None, str]


def place_of(location: Location) -> tuple[str, int]:
    """A pytest location as the report's file and line."""
    return os.path.splitdrive(location[0])[1].replace("\\", "/").lstrip("/") or ".", max(location[1] or 0, 0) + 1


def option_path(config: pytest.Config, name: str | None) -> Path | None:
    return config.invocation_params.dir / os.path.expanduser(name) if name else None


def remove_old_output(option: str, path: Path) -> None:
    """Whatever becomes of this run, an older run's file must not be taken for its own."""
    from attestd.files import FileProblem, remove_old

    if path.is_dir():
        raise pytest.UsageError(f"{option}: {path} is a folder; name a file")
    try:
        remove_old(path)
    except FileProblem as problem:
        raise pytest.UsageError(f"{option}: {problem}") from None


def is_verdict(raised: pytest.ExceptionInfo[BaseException]) -> bool:
    """Whether `outcomes.fail` raised it for a verdict, and not for a mistake such as an empty chain."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(raised.tb)]
    last = [name for name in modules if not str(name).startswith("_pytest.")][-2:]
    return raised.errisinstance(pytest.fail.Exception) and last in _VERDICT_CALLS


def _message_of(report: pytest.TestReport) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return f"{crash.message[:_MESSAGE_CHARACTERS]}\nat {os.path.basename(crash.path)}:{crash.lineno}"
    return report.longreprtext[:_MESSAGE_CHARACTERS] or "failed"


class LoggedTest:
    def __init__(self, test_id: str, location: Location, outcome: str = "passed") -> None:
        self.test_id = test_id
        self.location = location
        self.outcome = outcome
        self.duration_s = 0.0
        self.messages: list[str] = []
        # Its last attempt, as JSON. None if it evaluated nothing.
        self.record: str | None = None
        self.case: dict[str, Any] | None = None


class RunLog:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._attempts: dict[tuple[object, str], LoggedTest] = {}
        # Where in `tests` each test of each worker is.
        self._places: dict[tuple[object, str], int] = {}
        self._running: dict[str, Location] = {}
        self._lost_workers: list[str] = []
        self._with_fixture: set[str] = set()
        # When the run ended. Its report and its recording share it, by which the store knows them for the same.
        self.timestamp = ""
        self.tests: list[LoggedTest] = []
        self._charges: list[str] = []
        # Each name and value that the environment has held.
        self.variables: set[tuple[str, bytes]] = set()
        self._lines: list[bytes] | None = None
        self.report_path = None if config.option.collectonly else option_path(config, config.option.attest_report)

    def add_charges(self, charges: str) -> None:
        if charges:
            self._charges.append(charges)

    def note_environment(self) -> None:
        """A fixture may set a secret, and take it away again before the run is stored."""
        named = (pair for pair in own_environment().items() if pair[0].isascii() and pair[0] != "PYTEST_CURRENT_TEST")
        self.variables.update((name, value.encode(errors="replace")) for name, value in named)

    def uses_attest(self) -> bool:
        return any(map(self._is_stored, self.tests))

    def _is_stored(self, test: LoggedTest) -> bool:
        """Also true of a test that failed before it could evaluate anything."""
        return test.record is not None or (test.outcome == "failed" and test.test_id in self._with_fixture)

    def lines(self) -> list[bytes]:
        """The finished run, as the engine reads it."""
        from attest._runner.recording import lines_of

        if self._lines is None:
            charges = [{"charges": f"[{charges}]"} for charges in self._charges]
            self._lines = lines_of([*map(self._entry_of, self.tests), *charges])
        return self._lines

    def _entry_of(self, test: LoggedTest) -> dict[str, Any]:
        file, line = place_of(test.location)
        names, bracket, parameters = test.test_id.partition("::")[2].partition("[")
        described = {
            "test_id": test.test_id,
            "name": names.rpartition("::")[2] + bracket + parameters or test.test_id,
            "file": file,
            "line": line,
            "outcome": test.outcome,
            "duration_ms": max(round(test.duration_s * 1000), 0),
        }
        if test.messages:
            described["message"] = "\n".join(test.messages).encode(errors="replace").decode()
        return {
            "test": described,
            "attempt": test.record or "{}",
            "uses_attest": self._is_stored(test),
            "case": test.case,
        }

    def pytest_sessionstart(self) -> None:
        if self.report_path is not None:
            remove_old_output("--attest-report", self.report_path)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.tests.append(LoggedTest(report.nodeid or ".", (report.fspath, None, ""), "failed"))

    def pytest_runtest_logstart(self, nodeid: str, location: Location) -> None:
        self._running[nodeid] = location

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        key = getattr(report, "node", None), report.nodeid
        if report.when == "setup" or key not in self._attempts:
            self._attempts[key] = LoggedTest(report.nodeid, report.location)
        if hasattr(report, HAS_FIXTURE):
            self._with_fixture.add(report.nodeid)
        test = self._attempts[key]
        test.case = getattr(report, CASE, test.case)
        if not hasattr(report, "context"):  # a subtest's time is part of its test's, and its skip is its own
            test.duration_s += report.duration
            if report.skipped and test.outcome == "passed":
                test.outcome = "skipped"
        if (report.failed or getattr(report, CASE, {}).get("tolerated")) and not hasattr(report, IS_VERDICT):
            test.messages.append(_message_of(report))
        if str(report.outcome) == "rerun" or (report.failed and test.outcome != "rerun"):
            test.outcome = report.outcome
        if report.when == "teardown":
            del self._attempts[key]
            if test.outcome != "rerun":
                self._running.pop(report.nodeid, None)
                test.record = getattr(report, RECORD, None)
                self._keep(key, test)

    def _keep(self, key: tuple[object, str], test: LoggedTest) -> None:
        """A test that ran again keeps its last attempt. A failure that pytest itself counted stays too."""
        place = self._places.get(key)
        if place is None or self.tests[place].outcome == "failed":
            self._places[key] = len(self.tests)
            self.tests.append(test)
        else:
            self.tests[place] = test

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if (charges := getattr(node, "workeroutput", {}).get(CHARGES)) is None:
            self._lost_workers.append(node.gateway.id)
        else:
            self.add_charges(charges)
            self.variables.update(node.workeroutput[VARIABLES])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.note_environment()
        # A test that was interrupted did not pass.
        self.tests += [LoggedTest(test_id, location, "failed") for test_id, location in self._running.items()]
        # With no failure in it, the report of a run that broke off would pass a gate.
        broke_off = session.exitstatus in _BROKE_OFF and all(test.outcome != "failed" for test in self.tests)
        if self.report_path is None or (broke_off and not self._lost_workers):
            return
        from attest._runner.recording import write_report

        if self._lost_workers:
            problem: str | None = f"xdist worker {', '.join(self._lost_workers)} ended without sending its results"
        else:
            problem = write_report(self.report_path, self, session.testscollected)
        if problem:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
            print(f"\nattest: no report was written: {problem}", file=sys.stderr)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if (
            self._charges
            or self.uses_attest()
            or any(test.case for test in self.tests)
            or self._config.option.attest_cost_report
        ):
            from attest._runner.recording import write_summary

            write_summary(terminalreporter, self.lines(), self._config.option.attest_cost_report)
