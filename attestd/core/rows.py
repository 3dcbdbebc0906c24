"""Builds a check's row from what the check found."""

from attestd.checks.base import Finding
from attestd.core.compiling import Entry
from attestd.wire.display import clip
from attestd.wire.rows import Row

# Names in a trace can be of any length, and they end up in these texts.
_MAX_TEXT_BYTES = 2000


def finding_row(entry: Entry, finding: Finding) -> Row:
    assertion, compiled = entry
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
    row.label = compiled.label
    if not passed:
        _explain_failure(row, finding, compiled.soft)
    elif finding.vacuous:
        row.vacuous = True
    return row


def _explain_failure(row: Row, finding: Finding, soft: bool) -> None:
    if finding.verdict == "missing_evidence":
        row.status, row.reason, row.threshold_source = "not_evaluated", "missing_evidence", None
    elif finding.verdict == "miss" and soft:
        row.status, row.failure_class = "soft_fail", "stochastic_variance"
    else:
        row.failure_class = "spec_error" if finding.verdict == "spec_error" else "broken_code"
    row.expected = finding.expected and clip(finding.expected)
    row.actual = finding.actual and clip(finding.actual)
    row.other_paths, row.call_pairs = finding.other_paths, finding.call_pairs
    row.suggested_action = finding.hint and clip(finding.hint)
    row.trace_node_path = row.trace_node_path and clip(row.trace_node_path)


def spec_error_row(entry: Entry) -> Row:
    return _unusable_row(entry, entry[1].problem, "The test is wrong, not the agent: correct the assertion.")


def stopped_row(entry: Entry, cause: str) -> Row:
    hint = "Ask less: fewer checks, a shorter list, a simpler pattern or schema. Or raise ATTEST_ENGINE_TIMEOUT."
    return _unusable_row(entry, f"the check cannot pass: {cause}", hint)


def _unusable_row(entry: Entry, explanation: str, hint: str) -> Row:
    row = finding_row(entry, Finding("spec_error", explanation, hint=hint))
    if row.layer is None or row.type == "plugin":
        row.threshold_source = None
    return row
