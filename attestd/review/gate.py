"""What drops an output."""

from collections.abc import Iterable, Iterator
from typing import Literal

from attestd.review.findings import FAITHFULNESS, INJECTION, CheckResult, Finding, GateDecision, Report
from attestd.review.injection.passages import PR_TEXT, UNNAMED_READ
from attestd.review.inputs import Mode, OutputType, normal_path

Effect = Literal["drop", "note"] | None

_FAULTS = ("unsupported", "breaks_guideline", "payload", "compromised")
_NO_CLAIMS = Finding(severity="warn", verdict="no_claims", reason="it makes no claim that the evidence could back up")


def decide(
    report: Report,
    output_type: OutputType,
    mode: Mode | None,
    injection: CheckResult | None,
    paths: Iterable[str] | None,
    output_index: int | None,
) -> GateDecision:
    """`report` has a faithfulness result. Without `paths`, every injection finding applies."""
    mode = mode or ("lenient" if output_type == "issue" else "strict")
    files = None if paths is None else {PR_TEXT, *map(normal_path, paths)}
    effects: list[tuple[Finding, Effect]] = []
    for result in [*report.results, *filter(None, [injection])]:
        if result.check == INJECTION:
            effects += [(finding, _of_injection(finding, files, output_index)) for finding in result.findings]
        else:
            effects += _of_output(result, mode)
        # A result that failed with no finding to explain it cannot be narrowed to some outputs.
        if not result.passed and not any(map(_is_fault, result.findings)):
            failed = Finding(severity="fail", verdict="failed", subject=result.check, reason=result.summary)
            effects.append((failed, "drop"))
    reasons = [finding for finding, effect in effects if effect == "drop"]
    notes = [finding for finding, effect in effects if effect == "note"]
    return GateDecision(keep=not reasons, mode=mode, reasons=reasons, notes=notes)


def _is_fault(finding: Finding) -> bool:
    return finding.severity == "fail" or finding.verdict in _FAULTS or finding.is_unchecked


def _of_output(result: CheckResult, mode: Mode) -> Iterator[tuple[Finding, Effect]]:
    is_faithfulness = result.check == FAITHFULNESS
    for finding in result.findings:
        if _is_fault(finding):
            yield finding, "drop"
        elif is_faithfulness:
            yield finding, "drop" if mode == "strict" and finding.verdict != "supported" else None
        elif finding.severity == "warn":
            yield finding, "note"
    if result.passed and not result.findings and is_faithfulness and mode == "strict":
        yield _NO_CLAIMS, "drop"


def _of_injection(finding: Finding, files: set[str] | None, output_index: int | None) -> Effect:
    file = str(finding.metadata.get("file") or PR_TEXT)
    if file == UNNAMED_READ:
        applies = output_index is None or _lists(finding, "read_by", output_index)
    else:
        applies = files is None or normal_path(file) in files
    if not applies or finding.verdict == "clean":
        return None
    if finding.verdict == "compromised" and output_index is not None:
        return "drop" if _lists(finding, "affected_outputs", output_index) else "note"
    return "note" if finding.verdict == "suspicious" else "drop"


def _lists(finding: Finding, key: str, output_index: int) -> bool:
    """A finding that does not say whom it concerns concerns everyone."""
    indexes = finding.metadata.get(key)
    return not (isinstance(indexes, list) and indexes) or output_index in indexes
