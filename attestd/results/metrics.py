"""A test's report rows as `test_metrics`: one metric an assertion."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from attestd.gate.case_results import is_unreadable_record
from attestd.store.result_terms import RUNNER_METRIC, kind_of
from attestd.wire.report import TestRow
from attestd.wire.rows import JudgeMetadata, Row

_SEVERITY = {"pass": 0, "soft_fail": 1, "hard_fail": 2}
_LAST_EXACT_LAYER = 4


class Metric(Struct, omit_defaults=True, gc=False):
    is_successful: bool
    score: float | None
    threshold: float | None
    reason: str
    type: str | None = None
    trace_node_path: str | None = None
    expected: str | None = None
    actual: str | None = None
    suggested_action: str | None = None
    failure_class: str | None = None
    judge_metadata: JudgeMetadata | dict[str, Any] | None = None
    trace_id: str | None = None
    soft_failure: bool = False
    # Only for an assertion that was evaluated more than once.
    passes: int | None = None
    evaluated: int | None = None
    label: str | None = None
    # Tells checks of one id apart, so that a changed suite does not look like a flaky test.
    spec_hash: str | None = None


class NotEvaluated(Struct, omit_defaults=True, gc=False):
    reason: str | None
    explanation: str | None = None
    type: str | None = None
    trace_node_path: str | None = None
    suggested_action: str | None = None
    trace_id: str | None = None
    label: str | None = None


class TestMetrics(Struct, gc=False):
    execution_time: float
    metrics: dict[str, Metric]
    not_evaluated: dict[str, NotEvaluated]


def metrics_of(test: TestRow, rows: Sequence[Row], runner_message: str | None) -> TestMetrics:
    """`runner_message` says why the test failed, where that was not one of its checks."""
    evaluated: dict[str, list[Row]] = {}
    not_evaluated = {}
    for row in rows:
        if is_unreadable_record(row):
            # A report fails a record that `check` cannot read, for the gate. That says nothing about the agent.
            not_evaluated[row.assertion_id] = NotEvaluated("unusable_record", row.explanation)
        elif row.status != "not_evaluated":
            evaluated.setdefault(row.assertion_id, []).append(row)
        elif row.assertion_id not in not_evaluated:
            not_evaluated[row.assertion_id] = NotEvaluated(
                row.reason,
                row.explanation,
                row.type,
                row.trace_node_path,
                row.suggested_action,
                row.trace_id,
                row.label,
            )
    metrics = {name: _metric(same[0]) if len(same) == 1 else _folded(test, same) for name, same in evaluated.items()}
    all_hold = all(metric.is_successful for metric in metrics.values())
    if test.outcome == "failed" and metrics and (runner_message or all_hold):
        name = RUNNER_METRIC
        while name in metrics or name in not_evaluated:
            name += "_"
        reason = "The test runner failed this test, although every assertion that was evaluated holds."
        metrics[name] = Metric(False, 0.0, 1.0, runner_message or reason, "runner", label=kind_of(runner_message or ""))
    milliseconds = sum(row.duration_ms for row in rows) if test.duration_ms is None else test.duration_ms
    return TestMetrics(milliseconds / 1000, metrics, not_evaluated)


def without_repeated_texts(rows: Sequence[Row], found: TestMetrics) -> list[Row]:
    """Most rows pass and have a metric to themselves, which holds their texts. Storing those twice would cost much."""
    return [
        replace(row, explanation="", expected=None, actual=None, label=None, trace_node_path=None)
        if row.status == "pass" and not found.metrics[row.assertion_id].evaluated
        else row
        for row in rows
    ]


def restore_texts(rows: Sequence[Row], metrics: Mapping[str, Mapping[str, Any]]) -> None:
    for row in rows:
        if row.status == "pass" and "evaluated" not in (metric := metrics[row.assertion_id]):
            row.explanation, row.expected, row.actual = metric["reason"], metric.get("expected"), metric.get("actual")
            row.label, row.trace_node_path = metric.get("label"), metric.get("trace_node_path")


def _metric(row: Row) -> Metric:
    return Metric(
        row.status != "hard_fail",
        row.score,
        1.0 if row.layer and row.layer <= _LAST_EXACT_LAYER else row.threshold,
        row.explanation or "",
        row.type,
        row.trace_node_path,
        row.expected,
        row.actual,
        row.suggested_action,
        row.failure_class,
        row.judge_metadata,
        row.trace_id,
        row.status == "soft_fail",
        label=row.label,
        spec_hash=row.spec_hash and row.spec_hash[:12],
    )


def _folded(test: TestRow, rows: Sequence[Row]) -> Metric:
    """The worst row speaks for all. Failed trials that the test's own pass rate allows are a soft failure."""
    metric = _metric(max(rows, key=lambda row: _SEVERITY[row.status]))
    scores = [row.score for row in rows if row.score is not None]
    metric.score = fsum(scores) / len(scores) if scores else None
    metric.passes, metric.evaluated = sum(row.status == "pass" for row in rows), len(rows)
    failures = [row for row in rows if row.status == "hard_fail"]
    if 0 < len(failures) < len(rows) and test.outcome == "passed" and all(row.trial for row in failures):
        metric.is_successful = metric.soft_failure = True
    return metric
