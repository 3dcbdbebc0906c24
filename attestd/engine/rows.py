"""Builds result rows, for every layer alike."""

from attestd.checks.base import Finding
from attestd.engine.compiling import Compiled
from attestd.wire.display import clip
from attestd.wire.messages import Assertion
from attestd.wire.rows import Reason, Row, Status, ThresholdSource

# Names in a trace can be of any length, and they end up in these texts.
_MAX_TEXT_BYTES = 2000


def new_row(
    assertion: Assertion,
    compiled: Compiled,
    status: Status,
    score: float,
    explanation: str,
    threshold_source: ThresholdSource | None = None,
    path: str | None = None,
    expected: str | None = None,
    actual: str | None = None,
) -> Row:
    return Row(
        assertion.assertion_id,
        status,
        score,
        explanation if len(explanation) * 4 <= _MAX_TEXT_BYTES else clip(explanation, _MAX_TEXT_BYTES),
        0.0,
        0,
        assertion.type,
        compiled.layer,
        compiled.spec_hash,
        assertion.scope_id,
        assertion.request_id,
        threshold_source,
        path or compiled.path,
        expected,
        actual,
    )


def unevaluated_row(assertion: Assertion, compiled: Compiled, reason: Reason, explanation: str) -> Row:
    row = new_row(assertion, compiled, "not_evaluated", 0.0, explanation)
    row.reason = reason
    return row


def spec_error_row(assertion: Assertion, compiled: Compiled) -> Row:
    row = new_row(assertion, compiled, "hard_fail", 0.0, compiled.problem)
    row.type = clip(assertion.type, 100)
    row.failure_class = "spec_error"
    row.suggested_action = "The test is wrong, not the agent: correct the assertion."
    if compiled.layer is not None and assertion.type != "plugin":
        row.threshold_source = "static"
    return row


def finding_row(assertion: Assertion, compiled: Compiled, finding: Finding) -> Row:
    verdict, explanation = finding.verdict, finding.explanation + compiled.remark
    if verdict == "pass":
        return new_row(
            assertion, compiled, "pass", 1.0, explanation, "static", finding.path, finding.expected, finding.actual
        )
    if verdict == "missing_evidence":
        row = unevaluated_row(assertion, compiled, "missing_evidence", explanation)
    else:
        soft = verdict == "miss" and compiled.soft
        row = new_row(assertion, compiled, "soft_fail" if soft else "hard_fail", finding.score, explanation, "static")
        row.failure_class = "stochastic_variance" if soft else "broken_code"
    row.expected = finding.expected and clip(finding.expected)
    row.actual = finding.actual and clip(finding.actual)
    row.suggested_action = finding.hint and clip(finding.hint)
    row.trace_node_path = clip(finding.path) if finding.path else compiled.path
    return row
