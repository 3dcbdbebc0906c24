"""Builds result rows, for every layer alike."""

from attestd.checks.base import Finding
from attestd.checks.view import TraceView
from attestd.engine.compiling import Compiled
from attestd.wire.display import clip
from attestd.wire.messages import Assertion
from attestd.wire.rows import Reason, Row, Status

# Names in a trace can be of any length, and they end up in these texts.
_MAX_TEXT_BYTES = 2000


def finding_row(assertion: Assertion, compiled: Compiled, finding: Finding) -> Row:
    explanation, passed = finding.explanation, finding.verdict == "pass"
    row = Row(
        assertion.assertion_id,
        "pass" if passed else "hard_fail",
        1.0 if passed else finding.score,
        explanation if len(explanation) <= _MAX_TEXT_BYTES // 4 else clip(explanation, _MAX_TEXT_BYTES),
        0.0,
        0,
        compiled.kind,
        compiled.layer,
        compiled.spec_hash,
        assertion.scope_id,
        assertion.request_id,
        "static",
        finding.path or compiled.path,
        finding.expected,
        finding.actual,
    )
    if not passed:
        _explain_failure(row, finding, compiled.soft)
    return row


def _explain_failure(row: Row, finding: Finding, soft: bool) -> None:
    if finding.verdict == "missing_evidence":
        row.status, row.reason, row.threshold_source = "not_evaluated", "missing_evidence", None
    elif finding.verdict == "miss" and soft:
        row.status, row.failure_class = "soft_fail", "stochastic_variance"
    else:
        row.failure_class = "broken_code"
    row.expected = finding.expected and clip(finding.expected)
    row.actual = finding.actual and clip(finding.actual)
    row.suggested_action = finding.hint and clip(finding.hint)
    row.trace_node_path = row.trace_node_path and clip(row.trace_node_path)


def free_row(view: TraceView, assertion: Assertion, compiled: Compiled) -> Row:
    """For a spec that the trace alone decides, or a broken one."""
    evaluate = compiled.evaluate or compiled.heavy
    return finding_row(assertion, compiled, evaluate(view)) if evaluate else spec_error_row(assertion, compiled)


def stopped_row(assertion: Assertion, compiled: Compiled, cause: str) -> Row:
    hint = "Ask less: fewer checks, a shorter list, a simpler pattern or schema. Or raise ATTEST_ENGINE_TIMEOUT."
    return finding_row(assertion, compiled, Finding("hard_fail", f"the check cannot pass: {cause}", hint=hint))


def new_row(assertion: Assertion, compiled: Compiled, status: Status, score: float, explanation: str) -> Row:
    """For a status that no check's finding gave."""
    row = finding_row(assertion, compiled, Finding("hard_fail", explanation, score=score))
    row.status, row.threshold_source, row.failure_class = status, None, None
    return row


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
