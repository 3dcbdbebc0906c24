"""Ends the running test as its verdict says."""

from typing import NoReturn

import pytest

from attest._scope import Scope
from attest.result import Verdict, skip_cause_of
from attestd.wire.display import printable

# Where an exception's traceback ends when it only ended a thread or a task, and nobody asked for their result.
_DEAD_ENDS = frozenset({"threading", "concurrent.futures.thread", "attest._runner.fixture"})


def fail(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)


def skip(reason: str) -> NoReturn:
    raise pytest.skip.Exception(reason, _use_item_location=True)


def outcome_exception(message: str, is_skip: bool) -> BaseException:
    """What `skip` or `fail` would raise, for a message that may quote an agent."""
    text = "\n".join(map(printable, message.split("\n")))
    return pytest.skip.Exception(text, _use_item_location=True) if is_skip else pytest.fail.Exception(text, False)


def enforce(verdict: Verdict, strict: bool) -> None:
    outcome = verdict.outcome()
    if outcome == "fail":
        fail(verdict.render_diagnostics())
    if outcome == "skip" and strict:
        fail(f"--attest-strict: {verdict.skip_reason()}\n{verdict.render_diagnostics()}")
    if outcome == "skip":
        skip(verdict.skip_reason() + skip_cause_of(verdict))


def settle(scope: Scope, strict: bool) -> None:
    """Once the test's body is over, raises what never reached it. A failure goes before a skip."""
    endings = [ending for ending in scope.raised_outcomes if _went_unheard(ending)]
    for verdict_of in list(scope.pending_verdicts):
        try:
            enforce(verdict_of(), strict)
        except (pytest.fail.Exception, pytest.skip.Exception) as ending:
            endings.append(ending)
    if endings:
        raise min(endings, key=lambda ending: isinstance(ending, pytest.skip.Exception)) from None


def show_stops(scope: Scope, report: pytest.TestReport) -> None:
    """Makes the report say what stopped a watched agent, whatever the test made of it. A failure goes before a skip."""
    ending = min(scope.stops, key=lambda each: isinstance(each, pytest.skip.Exception))
    scope.stops = []
    if not isinstance(ending, pytest.skip.Exception):
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", str(ending)
    elif report.passed:
        report.outcome, report.longrepr = "skipped", (scope.file, scope.line, f"Skipped: {ending}")


def _went_unheard(ending: BaseException) -> bool:
    return ending.__traceback__ is not None and ending.__traceback__.tb_frame.f_globals.get("__name__") in _DEAD_ENDS
