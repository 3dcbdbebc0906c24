"""Reports to record, and a look at what the store then holds."""

import sqlite3
from contextlib import closing

from tests.gate.reports import case, place, report, row

STATUS_ROWS = {"Pass": "pass", "Fail": "hard_fail", "Error": "not_evaluated"}


def run_of(*statuses, prefix="test_", **members):
    """A report with one test for each status: test_0, test_1 and so on."""
    tests = [case(f"{prefix}{n}", "failed" if status == "Fail" else "passed") for n, status in enumerate(statuses)]
    rows = [row("a", STATUS_ROWS[status], **place(test)) for test, status in zip(tests, statuses, strict=True)]
    return report(rows, tests, **members)


def query(cache_dir, sql):
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as db:
        return db.execute(sql).fetchall()


def stored_runs(cache_dir):
    """Results by run id, counted from the results themselves."""
    if not (cache_dir / "attestd.db").exists():
        return {}
    return dict(query(cache_dir, "SELECT run_id, count(id) FROM result_runs LEFT JOIN results ON run = seq GROUP BY 1"))
