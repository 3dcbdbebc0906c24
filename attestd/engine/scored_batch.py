"""Layers 5 and 6 of a batch whose cheap checks held."""

from collections.abc import Iterator, Sequence
from functools import cache
from time import perf_counter

import anyio
from msgspec import Struct
from msgspec.structs import astuple

from attestd.checks.base import Finding, not_recorded
from attestd.checks.targets import Value
from attestd.checks.view import TraceView
from attestd.engine.compiling import Compiled
from attestd.engine.rows import finding_row, new_row, unevaluated_row
from attestd.engine.session import Session
from attestd.once import once
from attestd.providers.caller import Caller, require_judge
from attestd.providers.calls import ModelFailure
from attestd.scoring.drift import BASELINE_SCORES, Baseline
from attestd.scoring.grading import grade
from attestd.scoring.judge import Judging
from attestd.scoring.measures import Measure, Measurement, Text
from attestd.scoring.similarity import Similarity, choose_model
from attestd.scoring.specs import EmbeddingSpec, JudgeSpec
from attestd.store.history import ReusedRow
from attestd.store.model_cache import KINDS
from attestd.wire.display import clip
from attestd.wire.limits import TURN_S
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row
from attestd.wire.values import as_text, payload


class _Check(Struct):
    assertion: Assertion
    compiled: Compiled
    spec: EmbeddingSpec | JudgeSpec
    target: Value


class _Job(Struct):
    """One measurement, and the checks that want it. They may differ in their thresholds."""

    measure: Measure
    checks: list[_Check]


class ScoredBatch:
    def __init__(self, session: Session, caller: Caller, view: TraceView) -> None:
        self._session = session
        self._caller = caller
        self._view = view
        self._text = cache(Text)
        self._jobs: dict[tuple[str, ...], _Job] = {}
        self._baselines: dict[str, Baseline] = {}
        self._rows: dict[str, Row] = {}
        self._rested = perf_counter()

    async def evaluate(self, pending: Sequence[tuple[Assertion, Compiled]]) -> list[Row]:
        for assertion, compiled in pending:
            await self._give_way()
            try:
                self._plan(assertion, compiled)
            except ModelFailure as failure:
                self._rows[assertion.assertion_id] = unevaluated_row(assertion, compiled, failure.reason, str(failure))
        await self._read_store()
        waiting = []
        for keys, job in self._jobs.items():
            if all(key in self._caller.recalled for key in keys):
                await self._run(job)
            else:
                waiting.append(job)
        if waiting:
            queue = iter(waiting)
            async with anyio.create_task_group() as workers:
                self._caller.saving = workers
                for _ in range(min(len(waiting), self._caller.settings.eval_concurrency)):
                    workers.start_soon(self._work, queue)
        return [self._rows[assertion.assertion_id] for assertion, _ in pending]

    @once
    def _given(self) -> Text:
        """The trace's input, or nothing if it has none."""
        given = payload(self._view.trace.input)
        return Text("" if given in (None, {}) else as_text(given))

    async def _give_way(self) -> None:
        """Checks that are cached, refused or alike wait for nothing, and there can be thousands."""
        if perf_counter() - self._rested >= TURN_S:
            await anyio.lowlevel.checkpoint()
            self._rested = perf_counter()

    def _plan(self, assertion: Assertion, compiled: Compiled) -> None:
        spec, caller = compiled.spec, self._caller
        assert isinstance(spec, (EmbeddingSpec, JudgeSpec))
        if isinstance(spec, JudgeSpec):
            require_judge(caller.settings)
        else:
            model = choose_model(caller.settings, spec.model)
        target = self._view.first(spec)
        if isinstance(target, Finding) or target.unrecorded:
            finding = target if isinstance(target, Finding) else not_recorded(target.path)
            self._rows[assertion.assertion_id] = finding_row(assertion, compiled, finding)
            return
        text = self._text(target.text)
        measure: Measure
        if isinstance(spec, JudgeSpec):
            measure = Judging(caller, spec, self._given, text)
        else:
            measure = Similarity(caller, model, text, self._text(spec.reference))
        self._jobs.setdefault(measure.keys, _Job(measure, [])).checks.append(_Check(assertion, compiled, spec, target))

    async def _read_store(self) -> None:
        jobs = self._jobs.values()
        for kind in KINDS:
            if keys := {key for job in jobs if job.measure.kind == kind for key in job.measure.keys}:
                await self._caller.recall(kind, keys)
        checks = (check for job in jobs for check in job.checks)
        if dynamic := [check.assertion.assertion_id for check in checks if check.spec.threshold == "dynamic"]:
            self._baselines = await self._caller.use_store(lambda: self._read_baselines(dynamic)) or {}

    def _read_baselines(self, assertion_ids: list[str]) -> dict[str, Baseline]:
        history, owner = self._session.engine.history, self._session.owner
        return {name: Baseline(history.accepted_scores(owner, name, BASELINE_SCORES)) for name in assertion_ids}

    async def _work(self, queue: Iterator[_Job]) -> None:
        for job in queue:
            await self._run(job)

    async def _run(self, job: _Job) -> None:
        started = perf_counter()
        caller = self._caller.part(self._caller.settings.judge_timeout_s, "ATTEST_JUDGE_TIMEOUT_S")
        measured: Measurement | ModelFailure
        try:
            measured = await job.measure.take(caller)
        except ModelFailure as failure:
            measured = failure
        duration_ms = int((perf_counter() - started) * 1000)
        reused = caller.tally.count("cache_hits") > 0 and caller.measured.isdisjoint(job.measure.keys)
        for check in job.checks:
            if isinstance(measured, ModelFailure):
                row = unevaluated_row(check.assertion, check.compiled, measured.reason, str(measured))
            else:
                row = self._scored_row(check, measured, reused)
            if check is job.checks[0]:
                row.cost, row.duration_ms = caller.tally.usd, duration_ms
            self._rows[row.assertion_id] = row
            await self._give_way()

    def _scored_row(self, check: _Check, measured: Measurement, reused: bool) -> Row:
        row = new_row(check.assertion, check.compiled, "pass", measured.score, measured.explanation)
        grade(row, check.spec, measured, self._baselines.get(row.assertion_id))
        quoted = check.target.excerpt if row.status == "pass" else clip(check.target.text, 400)
        row.actual = f"{measured.score:g} for: {quoted}"
        return ReusedRow(*astuple(row)) if reused else row
