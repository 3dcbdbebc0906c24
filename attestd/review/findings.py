"""What the checks find, and what is decided from it. The Python client exports these."""
# pydantic copies mutable defaults.
# ruff: noqa: RUF012

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, NotRequired, TypeVar, overload

from typing_extensions import TypedDict

from attestd.review.inputs import Mode, Model, OutputType, ReviewOutput, Side
from attestd.review.rules import ReviewGuidelines
from attestd.wire.display import counted

T = TypeVar("T")

Severity = Literal["pass", "warn", "fail"]
OmissionReason = Literal["summarized", "generated", "truncated", "budget", "out_of_scope", "excluded"]

FAITHFULNESS, GUIDELINES, INJECTION = "faithfulness", "guidelines", "code_injection"


class Finding(Model):
    severity: Severity
    verdict: str
    subject: str = ""
    reason: str = ""
    # A quote.
    evidence: str | None = None
    # The evidence that holds the quote: read_diff, list_changed_files, read_file, grep or read_guidelines.
    step: str | None = None
    metadata: dict[str, Any] = {}

    @property
    def is_unchecked(self) -> bool:
        return self.verdict == "unchecked" or self.metadata.get("checked") is False


class CheckResult(Model):
    check: str
    passed: bool
    score: float | None = None
    summary: str = ""
    findings: list[Finding] = []
    metadata: dict[str, Any] = {}


class Report(Model):
    """The checks of one output."""

    results: list[CheckResult] = []
    metadata: dict[str, Any] = {}

    def by(self, check: str) -> CheckResult | None:
        return next((result for result in self.results if result.check == check), None)

    @property
    def scores(self) -> dict[str, float | None]:
        return {result.check: result.score for result in self.results}

    @property
    def overall_score(self) -> float | None:
        scores = [result.score for result in self.results if result.score is not None]
        return fmean(scores) if scores else None

    @property
    def passed(self) -> bool:
        return bool(self.results) and all(result.passed for result in self.results)

    @property
    def verdict(self) -> Literal["pass", "review", "block"]:
        severities = {finding.severity for result in self.results for finding in result.findings}
        return "block" if "fail" in severities else "pass" if self.passed and "warn" not in severities else "review"


class Omission(Model):
    """A file whose content was left out of the evidence, in whole or in part."""

    path: str
    reason: OmissionReason
    changed_lines: int = 0
    omitted_hunks: int = 0


class GateDecision(Model):
    keep: bool
    mode: Mode
    reasons: list[Finding] = []
    notes: list[Finding] = []


class OutputDecision(GateDecision):
    index: int
    output_type: OutputType
    text: str
    question: str | None = None
    id: str | int | None = None
    path: str | None = None
    line: int | None = None
    paths: list[str] = []
    score: float | None = None
    summary: str = ""
    omissions: list[Omission] = []


class Cause(Model):
    """Why a model did not answer."""

    reason: str
    explanation: str


class GitHubComment(TypedDict):
    path: str
    body: str
    line: int
    side: Side
    start_line: NotRequired[int]
    start_side: NotRequired[Side]


class GitHubReview(TypedDict):
    """The body of GitHub's "create a review" request. It never approves."""

    event: Literal["COMMENT"]
    body: str
    comments: list[GitHubComment]


class ReviewResult(Model):
    decisions: list[OutputDecision]
    injection: CheckResult
    guidelines: ReviewGuidelines
    written: bool = False
    warnings: list[str] = []
    # One for each output, for `gate`.
    reports: list[Report] = []
    # The engine sends only those that it wrote. The Python client puts the caller's here.
    outputs: list[ReviewOutput] = []
    # Set if the built-in reviewer's outputs are missing, or some of them.
    not_written: Cause | None = None
    # Set if outputs needed a model and it checked none, so that their being dropped says nothing about them.
    not_checked: Cause | None = None
    github_review: GitHubReview | None = None
    usage: dict[str, int | float] = {}

    @property
    def kept(self) -> list[int]:
        return [decision.index for decision in self.decisions if decision.keep]

    @property
    def dropped(self) -> list[int]:
        return [decision.index for decision in self.decisions if not decision.keep]

    @overload
    def filter(self, outputs: None = None) -> list[ReviewOutput]: ...
    @overload
    def filter(self, outputs: Sequence[T]) -> list[T]: ...
    def filter(self, outputs: Sequence[Any] | None = None) -> list[Any]:
        """The kept ones of `outputs`, or of the outputs that were checked, in their order."""
        outputs = self.outputs if outputs is None else outputs
        if len(outputs) != len(self.decisions):
            raise ValueError(f"filter() got {counted(len(outputs), 'output')}, but {len(self.decisions)} were reviewed")
        return [outputs[index] for index in self.kept]
