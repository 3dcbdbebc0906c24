"""Reads report-v2 files, and refuses those that no verdict can rest on."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from math import fsum
from os.path import realpath
from pathlib import Path
from typing import Final, get_args

from attestd.files import FileProblem, read_bytes
from attestd.gate.json_input import parse_json
from attestd.wire.display import excerpt
from attestd.wire.report import ReplayTotals, Report
from attestd.wire.rows import Status, Usage

OUTCOMES: Final = ("passed", "failed", "skipped")
_STATUSES: Final = frozenset(get_args(Status))
_NOT_PASSED: Final = ("hard_fail", "soft_fail", "not_evaluated")
# Upstream's reports, and our earliest, state a threshold only in the words of `expected`.
_STATED_THRESHOLD = re.compile(r"(?:>=|≥|at least)\s*(\d{1,12}(?:\.\d+)?)")


class Joined(Report):
    # The files with no rows, which the rows of the others would hide.
    without_rows: list[str] = []  # noqa: RUF012


def read_report(path: Path) -> Report:
    return parse_report(read_bytes(path), path)


def parse_report(data: bytes, source: object = "report", opaque: Container[str] = ("traces",)) -> Report:
    """Raises FileProblem, with `source` and the cause, for anything that it does not understand."""
    report = parse_json(data, Report, source, "report-v2 report", opaque)
    if report.report_version != 2:
        raise FileProblem(f"{source}: report_version is {report.report_version}, and only 2 can be read")
    if report.tests_collected and not report.tests:
        raise FileProblem(f"{source}: tests is empty although tests_collected is {report.tests_collected}: no test ran")
    for test in report.tests:
        if test.outcome not in OUTCOMES:
            raise FileProblem(
                f"{source}: test {excerpt(test.test_id or test.name)} has the unknown outcome "
                f'"{excerpt(test.outcome)}" (known: {", ".join(OUTCOMES)})'
            )
    _refuse_lost_rows(report, source)
    _move_details_to_tests(report)
    for row in report.results:
        if row.status not in _STATUSES:
            row.status, row.reason = "not_evaluated", "unknown_status"
        elif row.status == "not_evaluated" and not row.reason:
            row.reason = "unknown"
        if row.threshold is None and row.type in ("embedding", "llm_judge"):
            stated = _STATED_THRESHOLD.search(row.expected or "")
            row.threshold = float(stated[1]) if stated else None
    # An absent total must not read as a free run.
    report.total_cost = report.total_cost or fsum(row.cost for row in report.results)
    return report


def _move_details_to_tests(report: Report) -> None:
    if report.cases or report.runner_messages:
        cases = {(case.test_id, case.outcome): case for case in report.cases}
        messages = {each.test_id: each.message for each in report.runner_messages}
        for test in report.tests:
            test.case = cases.get((test.test_id, test.outcome))  # type: ignore[arg-type]
            test.message = messages.get(test.test_id) if test.outcome == "failed" else None
        report.cases, report.runner_messages = [], []


def _refuse_lost_rows(report: Report, source: object) -> None:
    """Rows that the summary does not count are no risk, since every rule counts the rows themselves."""
    rows = Counter([row.status for row in report.results])
    # Their writer may have counted these under any status.
    unknown = rows.total() - sum(rows[status] for status in _STATUSES)
    counted = {"total": rows.total(), **{status: rows[status] for status in _NOT_PASSED}, "passed": rows["pass"]}
    for name, count in counted.items():
        if (stated := getattr(report.summary, name)) > count + (name != "total") * unknown:
            raise FileProblem(
                f"{source}: summary.{name} is {stated}, but results has {count}: rows were lost or edited"
            )


def read_reports(paths: Sequence[Path]) -> Joined:
    """Shards, or the reports of several runners, as one. Traces are dropped: their keys hold only within a file."""
    for name, count in Counter(map(realpath, paths)).items():
        if count > 1:
            raise FileProblem(f"{name}: is given more than once, which would count each of its runs again")
    merged = Joined(2, [], [], id_scheme=2, effect_world_excluded=True)
    for path in paths:
        report = read_report(path)
        merged.without_rows += [] if report.results else [str(path)]
        merged.results += report.results
        merged.tests += report.tests
        merged.id_scheme = min(merged.id_scheme, report.id_scheme)
        if not report.effect_world_excluded and any(row.type == "effect" for row in report.results):
            merged.effect_world_excluded = False
        merged.budget_exceeded |= report.budget_exceeded
        merged.simulated |= report.simulated
        merged.tests_collected += max(report.tests_collected, len(report.tests))
        merged.total_cost += report.total_cost
        merged.total_duration_ms += report.total_duration_ms
        if report.summary.usage:
            merged.summary.usage = (merged.summary.usage or Usage()) + report.summary.usage
        if report.summary.replay:
            merged.summary.replay = (merged.summary.replay or ReplayTotals()) + report.summary.replay
    return merged
