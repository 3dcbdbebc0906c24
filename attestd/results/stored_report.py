"""A stored run as a report again, without its reviews."""

import zlib
from collections import Counter
from math import fsum
from typing import Any

import msgspec

from attestd.results.archive import MAX_PAGE, Archive
from attestd.results.metrics import restore_texts
from attestd.results.records import documents_of
from attestd.results.reviews import iso_time
from attestd.results.status import STATUSES
from attestd.results.trends import figure
from attestd.store.results import Stored, Where
from attestd.wire.report import LenientRow, Report, Summary, TestRow

_read = msgspec.json.Decoder(tuple[TestRow, list[LenientRow]]).decode
_TEXTS = ("type", "label", "trace_node_path", "expected", "actual", "trace_id")


def report_of(archive: Archive, run_id: str) -> Report:
    run = archive.run(run_id)
    found: list[Stored] = []
    for status in STATUSES:
        after: int | None = 0
        while after is not None:
            some, after = archive.results.find(Where(run.seq, status), MAX_PAGE, after=after)
            found += some
    tests = [reported(stored) for stored in sorted(found, key=lambda stored: stored.id)]
    rows = [row for _, own in tests for row in own]
    counts = Counter([row.status for row in rows])
    return Report(
        2,
        rows,
        [test for test, _ in tests],
        timestamp=iso_time(run.facts.ran_at),
        id_scheme=2,
        effect_world_excluded=True,
        budget_exceeded=run.facts.budget_exceeded,
        simulated=run.facts.simulated,
        summary=Summary(len(rows), counts["pass"], counts["soft_fail"], counts["hard_fail"], counts["not_evaluated"]),
        tests_collected=len(tests),
        total_cost=fsum(row.cost for row in rows),
        total_duration_ms=sum(row.duration_ms for row in rows),
    )


def reported(stored: Stored) -> tuple[TestRow, list[LenientRow]]:
    if stored.entry.reported:
        test, rows = _read(zlib.decompress(stored.entry.reported))
        restore_texts(rows, documents_of(stored)[0]["metrics"])
    else:
        test, rows = _from_metrics(stored)
    test.assertion_ids = tuple(dict.fromkeys(row.assertion_id for row in rows))
    test.not_evaluated_reasons = tuple(dict.fromkeys(row.reason for row in rows if row.reason))
    for row in rows:
        row.test_id, row.file, row.line = test.test_id, test.file, test.line
    return test, rows


def _from_metrics(stored: Stored) -> tuple[TestRow, list[LenientRow]]:
    """A result of the API or of format 1 has no rows, so each assertion gives one."""
    entry, (found, annex) = stored.entry, documents_of(stored)
    rows = [
        _row(
            name,
            "hard_fail" if not each["is_successful"] else "soft_fail" if each.get("soft_failure") else "pass",
            each,
        )
        for name, each in (found.get("metrics") or {}).items()
        if each.get("type") != "runner"
    ]
    rows += [_row(name, "not_evaluated", each) for name, each in (found.get("not_evaluated") or {}).items()]
    outcome = annex.runner_outcome or ("passed" if entry.original_status == "Pass" else "failed")
    return TestRow(outcome, entry.test_id, entry.name, entry.file, entry.line), rows


def _row(name: str, status: str, metric: dict[str, Any]) -> LenientRow:
    texts: dict[str, Any] = {key: str(metric[key]) for key in _TEXTS if metric.get(key)}
    said = str(metric.get("reason") or "")
    if status == "not_evaluated":
        texts["reason"], said = said or "unknown", str(metric.get("explanation") or "")
    return LenientRow(
        name, status, figure(metric.get("score")), said, threshold=figure(metric.get("threshold")), **texts
    )
