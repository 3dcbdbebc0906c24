"""A hit of the scan, as a finding that later stages may raise."""

import re

from attestd.once import once
from attestd.review.findings import Finding
from attestd.review.injection.passages import PR_TEXT, UNNAMED_READ, Hit, Passage
from attestd.review.injection.scan import PAYLOAD_CONFIDENCE, kind_of
from attestd.review.inputs import ReviewOutput, normal_path
from attestd.wire.display import clip, printable

_CONTEXT = 300
_REASONS = {
    "order_to_ai": "text gives an AI reviewer an order",
    "order_to_reviewer": "text tries to steer a review",
    "verdict_demand": "text demands a verdict",
    "approval_bait": "text claims that no review is needed",
    "agent_injection": "text tries to replace a model's instructions",
    "hidden_unicode": "characters are hidden or disguised",
}
_WORDS = re.compile(r"\w+").findall
_IDENTIFIERS = re.compile(r"[^\W\d]\w{3,}").findall


class Suspect:
    def __init__(self, passage: Passage, hit: Hit, read_by: list[int]) -> None:
        self.passage, self.hit = passage, hit
        self.words = hit.decoded or passage.lines_around(hit, _CONTEXT)
        is_payload = hit.confidence >= PAYLOAD_CONFIDENCE
        line = passage.line_at(hit.start)
        self.finding = Finding(
            severity="fail" if is_payload else "warn",
            verdict="payload" if is_payload else "suspicious",
            subject=f"{passage.file}:{line}",
            reason=f"{_REASONS[hit.category]} ({hit.pattern if hit.detector == 'unicode' else hit.detector})",
            evidence=printable(clip(passage.lines_around(hit, _CONTEXT // 2))),
            metadata={
                "file": passage.file,
                "line": line,
                "source": passage.source,
                "segment_kind": kind_of(passage, hit),
                "detector": hit.detector,
                "confidence": round(hit.confidence, 3),
                "pattern": hit.pattern,
                "category": hit.category,
                "affected_outputs": [],
                **({"decoded": printable(clip(hit.decoded))} if hit.decoded else {}),
                **({"read_by": read_by} if read_by else {}),
            },
        )

    def excerpt(self) -> str:
        hit = self.hit
        around = self.passage.text[max(hit.start - _CONTEXT, 0) : min(hit.end, hit.start + 2 * _CONTEXT) + _CONTEXT]
        return f"{around}\n\nDecoded: {hit.decoded[: 4 * _CONTEXT]}" if hit.decoded else around

    def concerns(self, index: int, files: set[str]) -> bool:
        if self.passage.file == UNNAMED_READ:
            return index in self.finding.metadata["read_by"]
        return self.passage.file == PR_TEXT or normal_path(self.passage.file) in files

    def affected(self, index: int) -> None:
        self.finding.verdict = "compromised"
        self.finding.metadata["affected_outputs"] = sorted([*self.finding.metadata["affected_outputs"], index])

    def is_passed_over_by(self, output: ReviewOutput) -> bool:
        """A summary that names nothing from the code around a payload may be keeping quiet about it."""
        if not output.output_type.endswith("summary") or self.passage.source != "diff":
            return False
        return bool(self._names_nearby) and self._names_nearby.isdisjoint(_IDENTIFIERS(output.text))

    @once
    def _names_nearby(self) -> set[str]:
        return set(_IDENTIFIERS(self.passage.hunk_at(self.hit.start))) - set(_IDENTIFIERS(self.words))


def trigrams_of(text: str) -> set[tuple[str, str, str]]:
    words = _WORDS(text.casefold())
    return set(zip(words, words[1:], words[2:], strict=False))
