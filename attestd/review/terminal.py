"""A review's result, for a person to read."""

from collections.abc import Iterator

from attestd.review.findings import Finding, OutputDecision, ReviewResult
from attestd.wire.display import clip, counted, listing, printable


def result_lines(result: ReviewResult) -> Iterator[str]:
    return map(printable, _lines(result))


def _lines(result: ReviewResult) -> Iterator[str]:
    for decision in result.decisions:
        yield from _decision_lines(decision)
        yield ""
    yield f"Injection scan: {result.injection.metadata['verdict']}. {result.injection.summary}"
    for finding in result.injection.findings:
        yield f"  {_sentence(finding)}"
        yield f"    > {finding.metadata.get('decoded') or finding.evidence}"
    yield from (f"Warning: {warning}" for warning in result.warnings)
    calls, cost = result.usage["model_calls"], result.usage["cost_usd"]
    price = ", price unknown" if result.usage["unpriced_calls"] else f", ${cost:.4f}" if cost else ""
    yield f"{len(result.kept)} kept, {len(result.dropped)} dropped ({counted(calls, 'model call')}{price})"


def _decision_lines(decision: OutputDecision) -> Iterator[str]:
    verdict = "KEEP" if decision.keep else "DROP"
    place = f"{decision.path}:{decision.line}" if decision.line else decision.path or listing(decision.paths, most=3)
    name = "" if decision.id is None else f"  id {decision.id}"
    yield f"{verdict}  #{decision.index} {decision.output_type} ({decision.mode})  {place}{name}"
    yield from (f"      | {line}" for line in decision.text.expandtabs(4).splitlines())
    yield f"      {decision.summary}"
    yield from (f"      reason: {_sentence(finding)}" for finding in decision.reasons)
    yield from (f"      note: {_sentence(finding)}" for finding in decision.notes)
    if decision.omissions:
        yield f"      left out: {listing([f'{left.path} ({left.reason})' for left in decision.omissions], most=5)}"


def _sentence(finding: Finding) -> str:
    subject = clip(" ".join(finding.subject.split()), 200)
    return f"[{finding.verdict}] {f'{subject} - ' if subject else ''}{finding.reason}"
