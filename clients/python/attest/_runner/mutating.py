"""`--attest-mutate`: keeps what each test evaluated, and hands it all to `attestd mutate` when the run ends."""

import os
import subprocess
import sys
from collections.abc import Generator
from typing import Any

import pytest
from msgspec import Raw
from msgspec.json import encode

from attest._engine.discovery import resolve_engine
from attest._proto.codec import ENGINE_ERRORS, encode_params
from attest._proto.types import Assertion, Trace
from attest._runner.fixture import AttestEngineFixture
from attest._runner.run_log import RunLog, option_path, remove_old_output

# A test's batches ride on its teardown report, which xdist carries to the controller.
_BATCHES = "attest_batches"


class Mutating:
    def __init__(self, config: pytest.Config, log: RunLog) -> None:
        self._config, self._log = config, log
        self._is_controller = not (hasattr(config, "workerinput") or config.option.collectonly)
        self._out = option_path(config, config.option.attest_mutation_report)
        # By test id: those of the running attempts, and those of each test's last attempt.
        self._running: dict[str, list[Raw]] = {}
        self._finished: dict[str, str] = {}
        self._text = ""
        AttestEngineFixture.observers.append(self._note)
        config.add_cleanup(lambda: AttestEngineFixture.observers.remove(self._note))

    def _note(self, test_id: str, trace: Trace, assertions: list[Assertion]) -> None:
        batch = encode_params({"trace": trace, "assertions": [assertion.to_dict() for assertion in assertions]})
        self._running.setdefault(test_id, []).append(Raw(encode(batch)))

    def pytest_sessionstart(self) -> None:
        if self._out and self._is_controller:
            remove_old_output("--attest-mutation-report", self._out)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown":
            setattr(report, _BATCHES, encode(self._running.pop(item.nodeid, [])).decode())
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._is_controller and hasattr(report, _BATCHES):
            self._finished[report.nodeid] = getattr(report, _BATCHES)

    @pytest.hookimpl(trylast=True)  # after the report is written
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._is_controller or session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            return
        if problem := self._measure():
            if self._out:
                session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR
            print(f"\nattest: there is no mutation score: {problem}", file=sys.stderr)

    def _measure(self) -> str | None:
        """Returns why it could not, if so."""
        not_passed = {test.test_id for test in self._log.tests if test.outcome != "passed"}
        tests = [
            encode({"test_id": test_id, "passed": test_id not in not_passed, "batches": Raw(batches)})
            for test_id, batches in self._finished.items()
        ]
        paths = {"--out": self._out, "--tests-report": self._log.report_path}
        arguments = ["mutate", "-", "--tests-in=python", *(f"{flag}={path}" for flag, path in paths.items() if path)]
        try:
            ended = subprocess.run(
                [
                    resolve_engine(self._config.option.attest_engine),
                    *arguments,
                    *["-v"] * (self._config.get_verbosity() > 0),
                ],
                input=b"\n".join(tests),
                capture_output=True,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            )
        except ENGINE_ERRORS as error:
            return str(error)
        self._text = ended.stdout.decode(errors="replace").strip()
        return (ended.stderr.decode(errors="replace").strip() or "the engine stopped") if ended.returncode else None

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._text:
            terminalreporter.write_sep("=", "Attest mutation score")
            terminalreporter.write_line(self._text)
