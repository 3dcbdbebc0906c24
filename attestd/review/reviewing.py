"""A whole review: write if need be, check every output at once, decide."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import get_args

import anyio
from anyio import to_thread
from msgspec.structs import asdict

from attestd.review.asking import Judge
from attestd.review.changed_file_claims import ChangedFiles
from attestd.review.evidence import Evidence, Material
from attestd.review.exclusions import Exclusions
from attestd.review.faithfulness import Faithfulness, faithfulness_result, unchecked
from attestd.review.findings import Cause, CheckResult, Omission, OutputDecision, Report, ReviewResult
from attestd.review.gate import decide
from attestd.review.github import review_of
from attestd.review.guidelines import check_guidelines
from attestd.review.injection_check import InjectionCheck
from attestd.review.inputs import EvidenceLimits, ReviewOutput, normal_path
from attestd.review.places import misplaced
from attestd.review.requests import ReviewParams, ScanParams
from attestd.review.rules import general_standard
from attestd.review.writer import write_review
from attestd.scoring.measures import together
from attestd.wire.display import clip, listing
from attestd.wire.rows import Reason

_MODEL_FAILURES = get_args(Reason)


async def scan_pull_request(judge: Judge, params: ScanParams, exclusions: Exclusions) -> CheckResult:
    material = Material(params.pr, exclusions, EvidenceLimits())
    check = InjectionCheck(material, judge if params.deep else None, params.budget_chars)
    return await check.run([material.filled(output) for output in params.outputs or ()])


class Review:
    def __init__(self, judge: Judge, params: ReviewParams, exclusions: Exclusions) -> None:
        self._judge, self._params = judge, params
        self._material = Material(params.pr, exclusions, params.limits)
        self._guidelines = params.guidelines or general_standard()
        # The general standard only steers the writer.
        self._rules = [] if self._guidelines.builtin else self._guidelines.rules
        self._warnings = list(self._self_edits())
        self._not_written: Cause | None = None
        # For each output that went to a model: why it was not checked in full, or None if it was.
        self._failures: dict[int, Cause | None] = {}
        self._checked: dict[int, tuple[Report, list[Omission]]] = {}

    async def run(self) -> ReviewResult:
        params = self._params
        written = await self._write() if params.outputs is None else []
        outputs = [self._material.filled(output) for output in params.outputs or written]
        queue = iter(enumerate(outputs))
        async with anyio.create_task_group() as workers:
            # Few enough that only the evidence in use is in memory.
            for _ in range(min(len(outputs), self._judge.concurrency)):
                workers.start_soon(self._work, queue)
            check = InjectionCheck(self._material, self._judge if params.deep else None, params.budget_chars)
            injection = await check.run(outputs)
        decisions = await to_thread.run_sync(lambda: [self._decide(*each, injection) for each in enumerate(outputs)])
        not_checked = self._note_failures()
        kept = [outputs[decision.index] for decision in decisions if decision.keep]
        return ReviewResult(
            decisions=decisions,
            injection=injection,
            guidelines=self._guidelines,
            written=params.outputs is None,
            warnings=self._warnings + injection.metadata["warnings"],
            reports=[self._checked[index][0] for index in range(len(outputs))],
            outputs=written,
            not_written=self._not_written,
            not_checked=not_checked,
            github_review=review_of(kept, sum(cause is not None for cause in self._failures.values())),
            usage=asdict(await self._judge.usage()),
        )

    def _note_failures(self) -> Cause | None:
        """Warns of outputs that no model checked. Returns the cause if that is all that needed one."""
        if not (causes := [cause for _, cause in sorted(self._failures.items()) if cause]):
            return None
        count, first = len(causes), causes[0]
        extent = f"{count} output{'s were' if count > 1 else ' was'}"
        self._warnings.append(f"{extent} dropped unchecked, and may be right ({first.reason}): {first.explanation}")
        return first if count == len(self._failures) else None

    async def _write(self) -> list[ReviewOutput]:
        outputs, failures, unseen = await write_review(self._judge, self._material, self._guidelines)
        if failures:
            self._not_written = Cause(reason=failures[0].reason, explanation=str(failures[0]))
            extent = "Part of the review was not" if outputs else "No review was"
            self._warnings.append(f"{extent} written ({failures[0].reason}): {failures[0]}")
        if unseen:
            self._warnings.append(f"The built-in reviewer did not see all of {listing(unseen)}.")
        return outputs

    async def _work(self, queue: Iterator[tuple[int, ReviewOutput]]) -> None:
        for index, output in queue:
            if findings := await to_thread.run_sync(misplaced, output, self._material):
                self._checked[index] = Report(results=[faithfulness_result(findings)]), []
                continue
            evidence, faithfulness = await to_thread.run_sync(self._prepare, output)
            if self._material.is_all_excluded(output):
                finding = unchecked(clip(output.text), "excluded", "it is about excluded files only")
                results = [faithfulness_result([finding])]
            elif not output.text.strip():
                results = [faithfulness_result([unchecked("", "empty", "it has no text")])]
            else:
                checks: list[Callable[[], Awaitable[CheckResult]]] = [faithfulness.check]
                rules = [rule for rule in self._rules if rule.binds(output.output_type)]
                if rules and self._params.follow_guidelines:
                    checks.append(partial(check_guidelines, self._judge, output, evidence, rules))
                results = [result for result in await together(checks) if isinstance(result, CheckResult)]
                if faithfulness.needs_model or len(checks) > 1:
                    self._failures[index] = _model_failure(results)
            self._checked[index] = Report(results=results), evidence.omissions

    def _prepare(self, output: ReviewOutput) -> tuple[Evidence, Faithfulness]:
        material = self._material
        evidence = material.evidence(output, self._rules)
        diffs = {path: material.diff(text) for path, text in (output.diffs | material.pr.diffs).items()}
        changed = ChangedFiles([*(output.changed_files or ()), *material.pr.paths()], diffs)
        return evidence, Faithfulness(self._judge, output, evidence, changed, self._params.max_claims)

    def _decide(self, index: int, output: ReviewOutput, injection: CheckResult) -> OutputDecision:
        (report, omissions), kind, paths = self._checked[index], output.output_type, output.paths()
        return OutputDecision(
            **dict(decide(report, kind, self._params.modes.get(kind), injection, paths, index)),
            index=index,
            output_type=kind,
            text=output.text,
            question=output.question,
            id=output.id,
            path=output.path,
            line=output.line,
            paths=paths,
            score=report.results[0].score,
            summary=report.results[0].summary,
            omissions=omissions,
        )

    def _self_edits(self) -> Iterator[str]:
        """By base name, since a client may have read the file by any path."""
        sources = {
            "review rules": {_base_name(rule.source) for rule in self._rules if rule.source},
            "exclusions": set(map(_base_name, self._params.exclude_sources)),
        }
        pr = self._params.pr
        former = [self._material.diff(text).renamed_from for text in pr.diffs.values()] if any(sources.values()) else []
        for path in [*pr.paths(), *filter(None, former)]:
            for use in (use for use, names in sources.items() if names and _base_name(path) in names):
                yield f"This pull request changes {path}, which its {use} come from. Check that change by hand."


def _model_failure(results: list[CheckResult]) -> Cause | None:
    for finding in (finding for result in results for finding in result.findings):
        if (cause := finding.metadata.get("cause")) in _MODEL_FAILURES:
            return Cause(reason=str(cause), explanation=finding.reason.partition("): ")[2])
    return None


def _base_name(path: str) -> str:
    return PurePosixPath(normal_path(path)).name.casefold()
