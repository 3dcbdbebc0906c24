"""Reads report-v2. What a verdict rests on is required; the format's other members may be absent."""

from collections import Counter
from collections.abc import Container, Sequence
from math import fsum
from os.path import realpath
from pathlib import Path
from typing import Annotated, Any, Final, Literal, get_args

from msgspec import Meta, Raw, Struct, field

from attestd.files import FileProblem, read_bytes
from attestd.gate.ci_log import log_excerpt
from attestd.gate.json_input import parse_json
from attestd.wire.rows import Status, Usage

OUTCOMES: Final = ("passed", "failed", "skipped")
_STATUSES: Final = frozenset(get_args(Status))
_NOT_PASSED: Final = ("hard_fail", "soft_fail", "not_evaluated")
# Far above any real figure, and low enough for the sum of a whole report to fit a database column.
_LARGEST = 10**12

Count = Annotated[int, Meta(ge=0, le=_LARGEST)]
Amount = Annotated[float, Meta(ge=0, le=_LARGEST)]
Score = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
AssertionId = Annotated[str, Meta(min_length=1)]


class ResultRow(Struct, omit_defaults=True, gc=False):
    """Once read, `status` is one of the four statuses, and a `not_evaluated` row has a `reason`."""

    assertion_id: AssertionId
    status: str
    reason: str | None = None
    failure_class: str | None = None
    score: Score | None = None
    cost: Amount = 0.0
    duration_ms: Count = 0
    layer: Annotated[int, Meta(ge=0, le=8)] | None = None
    explanation: str | None = None
    type: str | None = None
    request_id: str | None = None
    threshold_source: str | None = None
    trace_node_path: str | None = None
    expected: str | None = None
    actual: str | None = None
    suggested_action: str | None = None
    judge_metadata: dict[str, Any] | None = None
    drift: dict[str, Any] | None = None
    scope_id: str | None = None
    spec_hash: str | None = None
    trial: Count | None = None
    trace_id: str | None = None
    test_id: str | None = None
    file: str | None = None
    line: Count | None = None


class TestReplay(Struct, omit_defaults=True, gc=False):
    fixtures: tuple[str, ...] = ()
    mode: str | None = None
    replayed: Count = 0
    live: Count = 0
    misses: Count = 0
    miss: str | None = None


class TestRow(Struct, omit_defaults=True, gc=False):
    """Once read, `outcome` is one of OUTCOMES."""

    outcome: str
    test_id: str = ""
    name: str = ""
    file: str = ""
    line: Count = 0
    assertion_ids: tuple[str, ...] = ()
    not_evaluated_reasons: tuple[str, ...] = ()
    duration_ms: Count | None = None
    trials: Count | None = None
    replay: TestReplay | None = None


class ReplayTotals(Struct, gc=False):
    replayed: Count = 0
    live: Count = 0
    misses: Count = 0
    live_cost_usd: Amount = 0.0
    unpriced_live_calls: Count = 0

    def __add__(self, other: "ReplayTotals") -> "ReplayTotals":
        return ReplayTotals(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Summary(Struct):
    """No rule reads the row counts. They only show whether rows were lost."""

    total: Count = 0
    passed: Count = 0
    soft_fail: Count = 0
    hard_fail: Count = 0
    not_evaluated: Count = 0
    usage: Usage | None = None
    replay: ReplayTotals | None = None


class Report(Struct):
    report_version: int
    results: list[ResultRow]
    tests: list[TestRow]
    timestamp: str | None = None
    id_scheme: Literal[1, 2] = 1
    effect_world_excluded: bool = False
    budget_exceeded: bool = False
    simulated: bool = False
    summary: Summary = field(default_factory=Summary)
    tests_collected: Count = 0
    total_cost: Amount = 0.0
    total_duration_ms: Count = 0
    # Each trace's JSON, by the key in its rows' `trace_id`.
    traces: dict[str, Raw] = {}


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
                f"{source}: test {log_excerpt(test.test_id or test.name)} has the unknown outcome "
                f'"{log_excerpt(test.outcome)}" (known: {", ".join(OUTCOMES)})'
            )
    _refuse_lost_rows(report, source)
    for row in report.results:
        if row.status not in _STATUSES:
            row.status, row.reason = "not_evaluated", "unknown_status"
        elif row.status == "not_evaluated" and not row.reason:
            row.reason = "unknown"
    # An absent total must not read as a free run.
    report.total_cost = report.total_cost or fsum(row.cost for row in report.results)
    return report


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


def read_reports(paths: Sequence[Path]) -> Report:
    """Shards, or the reports of several runners, as one. Traces are dropped: their keys hold only within a file."""
    for path, count in Counter(map(realpath, paths)).items():
        if count > 1:
            raise FileProblem(f"{path}: is given more than once, which would count each of its runs again")
    merged = Report(2, [], [], id_scheme=2, effect_world_excluded=True)
    for report in map(read_report, paths):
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
