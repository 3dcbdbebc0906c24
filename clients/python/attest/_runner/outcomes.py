"""Ends the running test as its verdict says."""

from typing import NoReturn

import pytest

from attest.result import Verdict


def fail(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)


def skip(reason: str) -> NoReturn:
    raise pytest.skip.Exception(reason, _use_item_location=True)


def enforce(verdict: Verdict, strict: bool) -> None:
    outcome = verdict.outcome()
    if outcome == "fail":
        fail(verdict.render_diagnostics())
    if outcome == "skip" and strict:
        fail(f"--attest-strict: {verdict.skip_reason()}\n{verdict.render_diagnostics()}")
    if outcome == "skip":
        skip(verdict.skip_reason())
