"""A bulk check as report-v2: one test for each run."""

import os
from functools import lru_cache
from pathlib import PurePath

import msgspec

from attestd.bulk.checking import Checked
from attestd.gate.report_writer import ReportWriter

# A record that could not be read is a failed test, so that no gate passes over it.
_TEST_OUTCOMES = {"passed": "passed", "failed": "failed", "not_evaluated": "skipped", "unusable": "failed"}


def add_run(report: ReportWriter, checked: Checked, number: int) -> None:
    """`number` counts the records, and keeps test ids apart when runs share a name."""
    file = _relative(checked.file)
    name = checked.name or f"line {checked.line}"
    rows = msgspec.to_builtins(checked.rows)
    if checked.problem is not None:
        rows = [{"assertion_id": "readable", "status": "hard_fail", "score": 0.0, "explanation": checked.problem}]
    if checked.trace is not None:
        key = report.add_trace(name, checked.trace)
        rows = [{**row, "trace_id": key} for row in rows]
    if checked.usage and (checked.usage.model_calls or checked.usage.budget_refused):
        report.usage += checked.usage
    report.budget_exceeded |= checked.budget_exceeded
    test = {
        "test_id": f"{file}::{name}#{number}",
        "name": name,
        "file": file,
        "line": checked.line,
        "outcome": _TEST_OUTCOMES[checked.outcome],
        "duration_ms": sum(row.duration_ms for row in checked.rows),
    }
    report.add_test(test, rows)


@lru_cache(maxsize=1)
def _relative(file: str) -> str:
    try:
        path = PurePath("stdin" if file == "-" else os.path.relpath(file)).as_posix()
    except ValueError:  # on another Windows drive
        path = PurePath(file).name
    return path.replace("\\", "/").encode(errors="replace").decode()
