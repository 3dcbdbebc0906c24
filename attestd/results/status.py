"""The one rule that gives a result its status."""

from collections.abc import Iterable
from typing import Final, Literal

from attestd.store.result_runs import Counts
from attestd.wire.display import clip, did_you_mean

Status = Literal["Pass", "Fail", "Error"]
# The order in which a run shows its results.
STATUSES: Final[tuple[Status, ...]] = ("Fail", "Error", "Pass")

_SPELLINGS: Final[dict[Status, str]] = {
    "Pass": "pass passed complete completed success successful finished done",
    "Fail": "fail failed",
    "Error": "error errors aborted cancelled review pending",
}
_BY_NAME = {name: status for status, names in _SPELLINGS.items() for name in names.split()}


class Refused(Exception):
    """A write or a question that makes no sense. The message is for the user."""


class NotFound(Refused):
    pass


def determine_status(successes: Iterable[bool], anything_not_evaluated: bool, http_error: bool = False) -> Status:
    """`successes` has each metric's `is_successful`."""
    verdicts = set(successes)
    if http_error:
        return "Error"
    if False in verdicts:
        return "Fail"
    return "Error" if not verdicts or anything_not_evaluated else "Pass"


def has_http_error(test_output: object) -> bool:
    """Of a conversation, only the first turn counts: after it, the endpoint had answered."""
    match test_output:
        case {"error_type": "http_error"}:
            return True
        case {"error": error, "status_code": int(code) | float(code)} if error and code >= 400:
            return True
        case {"error": error, "status_code": str(code)} if error and code.isdecimal() and float(code) >= 400:
            return True
        case {"conversation_summary": [first, *_]}:
            return has_http_error(first)
    return False


def status_named(name: str) -> Status:
    if status := _BY_NAME.get(name.strip().lower()):
        return status
    raise Refused(f"unknown status {clip(name, 60)!r}{did_you_mean(name.lower(), _BY_NAME)}: use pass, fail or error")


def counts_of(status: str, how_many: int = 1) -> Counts:
    return Counts(*(how_many * (status == counted) for counted in ("Pass", "Fail", "Error")))
