"""The params of the protocol methods."""
# pydantic copies mutable defaults.
# ruff: noqa: RUF012

from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, NonNegativeInt, ValidationError, ValidationInfo, field_validator, model_validator

from attestd.review import github
from attestd.review.findings import FAITHFULNESS, INJECTION, CheckResult, Report
from attestd.review.inputs import (
    EvidenceLimits,
    FileRead,
    Mode,
    Model,
    OutputType,
    PullRequest,
    ReviewOutput,
    normal_path,
)
from attestd.review.rules import ReviewGuidelines
from attestd.validation_messages import validation_messages
from attestd.wire.display import key_path, listing

M = TypeVar("M", bound=Model)

DEFAULT_MAX_CLAIMS = 40
DEFAULT_BUDGET_CHARS = 8000
# Each model call has its own, shorter limit, so a review ends long before this unless it is very large.
DEFAULT_TIMEOUT_S = 3600.0
MAX_OUTPUTS = 2000
MAX_PATTERNS = 1000
MAX_PATTERN_CHARACTERS = 1000


class Document(Model):
    pr: PullRequest
    outputs: Annotated[list[ReviewOutput], Field(max_length=MAX_OUTPUTS)] | None = None

    @field_validator("outputs", mode="before")
    @classmethod
    def _in_any_form(cls, listed: Any, document: ValidationInfo) -> Any:
        pr = document.data.get("pr") or PullRequest()
        listed = github.items_of([*listed] if isinstance(listed, tuple | Iterator) else listed)
        if not isinstance(listed, list) or len(listed) > MAX_OUTPUTS:
            return listed
        return [github.as_output(item, pr) if github.is_comment(item) else _with_diffs(item, pr) for item in listed]


def _with_diffs(output: Any, pr: PullRequest) -> Any:
    """A reviewer need not repeat the diffs: `diffs` may be a list of the pull request's paths."""
    if isinstance(output, dict) and isinstance(paths := output.get("diffs"), list):
        diffs = {path: pr.diffs.get(path) or pr.diffs.get(normal_path(path), "") for path in map(str, paths)}
        return output | {"diffs": diffs}
    return output


class ScanParams(Document):
    deep: bool = True
    budget_chars: NonNegativeInt = DEFAULT_BUDGET_CHARS
    # Gitignore patterns.
    exclude: Annotated[
        list[Annotated[str, Field(max_length=MAX_PATTERN_CHARACTERS)]], Field(max_length=MAX_PATTERNS)
    ] = []
    model: str | None = None
    # How long the client waits for this reply, if not for ATTEST_ENGINE_TIMEOUT.
    timeout_s: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class ReviewParams(ScanParams):
    guidelines: ReviewGuidelines | None = None
    follow_guidelines: bool = True
    modes: dict[OutputType, Mode] = {}
    max_claims: NonNegativeInt = DEFAULT_MAX_CLAIMS
    limits: EvidenceLimits = Field(default_factory=EvidenceLimits)
    # The files that `exclude` was read from, to warn if the pull request changes one.
    exclude_sources: list[str] = []

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.outputs is None and not self.pr.diffs:
            raise ValueError("the pull request has no diffs to review")
        for index, output in enumerate(self.outputs or ()):
            if output.output_type == "diff_summary" and not (output.diffs or output.path) and len(self.pr.paths()) > 1:
                raise ValueError(f"outputs[{index}] is a diff_summary, and needs the diff of its own file in `diffs`")
            if output.path is None and output.line is not None:
                raise ValueError(f"outputs[{index}] has a line, and needs its file's `path`")
        return self


class Source(Model):
    # The file's name.
    name: str | None = None
    markdown: str


class GuidelinesParams(Model):
    sources: list[Source]


class GateParams(Model):
    report: Report
    output_type: OutputType
    mode: Mode | None = None
    injection: CheckResult | None = None
    paths: list[str] | None = None
    output_index: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.report.by(FAITHFULNESS) is None:
            raise ValueError("the report has no faithfulness result, so nothing backs the output up")
        if self.injection and self.injection.check != INJECTION:
            raise ValueError(f"injection must be a {INJECTION} result, not {self.injection.check!r}")
        return self


def validated(shape: type[M], members: object) -> M:
    """Raises ValueError, in plain words."""
    try:
        return shape.model_validate(members)
    except ValidationError as error:
        known = {key for model in (shape, PullRequest, ReviewOutput, FileRead) for key in model.model_fields}
        places = [
            ([key for key in keys if key != "[key]"], message) for keys, message in validation_messages(error, known)
        ]
        problems = [f"{key_path(keys)}: {message}" if keys else message for keys, message in places]
        raise ValueError(listing(problems, "; ", 5)) from None
