"""Reads the files that the caller names, and leaves the rest to the engine."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from attest._proto.codec import ProtocolError
from attest._shared_engine import call_shared_engine
from attestd.files import FileProblem
from attestd.review.findings import CheckResult, GateDecision, Report, ReviewResult
from attestd.review.inputs import EvidenceLimits, Mode, Model, OutputType, PullRequest, ReviewOutput
from attestd.review.requests import (
    DEFAULT_BUDGET_CHARS,
    DEFAULT_MAX_CLAIMS,
    DEFAULT_TIMEOUT_S,
    GateParams,
    ReviewParams,
    ScanParams,
    validated,
)
from attestd.review.rules import ReviewGuidelines, parse_guidelines
from attestd.review.sources import LOOKS_LIKE_A_PATH, FilePath, read_guidelines, read_patterns
from attestd.wire.errors import InvalidParams, RequestTooLarge

M = TypeVar("M", bound=Model)
Guidelines = ReviewGuidelines | FilePath | Sequence[FilePath]


def review(
    pr: PullRequest,
    outputs: Iterable[ReviewOutput | Mapping[str, Any]] | Mapping[str, Any] | None = None,
    *,
    guidelines: Guidelines | None = None,
    follow_guidelines: bool = True,
    modes: Mapping[OutputType, Mode] | None = None,
    max_claims: int = DEFAULT_MAX_CLAIMS,
    deep: bool = True,
    budget_chars: int = DEFAULT_BUDGET_CHARS,
    limits: EvidenceLimits | None = None,
    exclude: Sequence[str] = (),
    exclude_files: Sequence[FilePath] = (),
    model: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> ReviewResult:
    """Decides which outputs to keep. With none, it writes a review first. An output that no model judged is dropped.

    `outputs` may also be GitHub's review comments, or the body of its "create a review" request, as decoded JSON.
    """
    if isinstance(exclude_files, str | os.PathLike):
        exclude_files = [exclude_files]
    with _files():
        patterns = read_patterns(exclude_files)
    members = {
        "pr": pr,
        "outputs": outputs,
        "guidelines": None if guidelines is None else load_guidelines(guidelines),
        "follow_guidelines": follow_guidelines,
        "modes": modes or {},
        "max_claims": max_claims,
        "deep": deep,
        "budget_chars": budget_chars,
        "limits": limits or EvidenceLimits(),
        "exclude": patterns + _patterns(exclude),
        "exclude_sources": [os.fspath(path) for path in exclude_files],
        "model": model,
        "timeout_s": timeout,
    }
    params = validated(ReviewParams, members)
    result = _call("review_code", params, ReviewResult, timeout)
    if params.outputs is not None:
        result.outputs = params.outputs
    if cause := result.not_checked:
        logging.getLogger("attest").warning("attest: no output could be checked by a model: %s", cause.explanation)
    return result


def check_code_injection(
    pr: PullRequest,
    outputs: Iterable[ReviewOutput] | None = None,
    *,
    deep: bool = True,
    budget_chars: int = DEFAULT_BUDGET_CHARS,
    exclude: Sequence[str] = (),
    model: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> CheckResult:
    """Scans the pull request, and what the outputs read, for planted instructions. `deep=False` calls no model."""
    members = {"pr": pr, "outputs": outputs, "deep": deep, "budget_chars": budget_chars, "model": model}
    params = validated(ScanParams, {**members, "exclude": _patterns(exclude), "timeout_s": timeout})
    return _call("scan_injection", params, CheckResult, timeout)


def gate(
    report: Report,
    output_type: OutputType,
    *,
    mode: Mode | None = None,
    injection: CheckResult | None = None,
    paths: Iterable[str] | None = None,
    output_index: int | None = None,
) -> GateDecision:
    """Decides on one output from its report, such as one of `ReviewResult.reports`. It calls no model."""
    members = {"report": report, "output_type": output_type, "mode": mode, "injection": injection, "paths": paths}
    return _call("gate_output", validated(GateParams, {**members, "output_index": output_index}), GateDecision)


def load_guidelines(source: Guidelines) -> ReviewGuidelines:
    """Rules from a Markdown file, a list of such files, or Markdown text."""
    if isinstance(source, ReviewGuidelines):
        return source
    if isinstance(source, str) and not (LOOKS_LIKE_A_PATH.fullmatch(source) or os.path.isfile(source)):
        return parse_guidelines([(None, source)])
    with _files():
        return read_guidelines([source] if isinstance(source, str | os.PathLike) else source)


def _call(method: str, params: Model, result: type[M], timeout_s: float | None = None) -> M:
    try:
        return result.model_validate_json(bytes(call_shared_engine(method, params.model_dump(), timeout_s)))
    except ProtocolError as refusal:
        if refusal.code in (InvalidParams.code, RequestTooLarge.code):
            raise ValueError(str(refusal)) from None
        raise


def _patterns(exclude: Sequence[str]) -> list[str]:
    return [exclude] if isinstance(exclude, str) else list(exclude)


@contextmanager
def _files() -> Iterator[None]:
    try:
        yield
    except FileProblem as problem:
        raise ValueError(str(problem)) from None
