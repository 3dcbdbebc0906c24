"""The code-review gate: keep only what an AI reviewer can back up."""

from attest.code_review._calls import check_code_injection, gate, load_guidelines, review
from attestd.review.findings import CheckResult, Finding, GateDecision, Omission, OutputDecision, Report, ReviewResult
from attestd.review.inputs import EvidenceLimits, FileRead, PullRequest, ReviewOutput
from attestd.review.rules import ReviewGuidelines, Rule

__all__ = [
    "CheckResult",
    "EvidenceLimits",
    "FileRead",
    "Finding",
    "GateDecision",
    "Omission",
    "OutputDecision",
    "PullRequest",
    "Report",
    "ReviewGuidelines",
    "ReviewOutput",
    "ReviewResult",
    "Rule",
    "check_code_injection",
    "gate",
    "load_guidelines",
    "review",
]
