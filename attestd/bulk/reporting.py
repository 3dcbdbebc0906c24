"""A bulk check as report-v2: one test for each run."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import PurePath

from attestd.bulk.checking import Checked
from attestd.gate.report_writer import Tests
from attestd.wire.report import TestRow
from attestd.wire.rows import Row

# A record that could not be read is a failed test, so that no gate passes over it.
_TEST_OUTCOMES = {"passed": "passed", "failed": "failed", "not_evaluated": "skipped", "unusable": "failed"}


def as_tests(runs: Sequence[Checked], first_number: int, paths: Mapping[str, str]) -> tuple[Tests, dict[str, bytes]]:
    """Also returns the traces that are kept, by the key in their rows."""
    tests, traces = [], {}
    for number, run in enumerate(runs, first_number):
        file, name = paths[run.file], run.name or f"line {run.line}"
        # The number keeps runs apart when they share a name.
        key = f"{name}#{number}"
        rows = run.rows if run.problem is None else [Row("readable", "hard_fail", 0.0, run.problem, 0.0, 0)]
        if run.trace is not None:
            traces[key] = run.trace
        for row in rows:
            row.record, row.trace_id = run.case, None if run.trace is None else key
        for row in rows[:1]:
            row.record_hash, row.agent, row.group = run.digest, run.agent, run.group
        duration_ms = sum([row.duration_ms for row in rows])
        outcome = _TEST_OUTCOMES[run.outcome]
        test = TestRow(outcome, f"{file}::{key}", name, file, run.line, duration_ms=duration_ms)
        tests.append((test, rows))
    return tests, traces


@lru_cache(maxsize=1)
def report_path(file: str) -> str:
    try:
        path = PurePath("stdin" if file == "-" else os.path.relpath(file)).as_posix()
    except ValueError:  # on another Windows drive
        path = PurePath(file).name
    return path.replace("\\", "/").encode(errors="replace").decode()
