"""Layers 5 and 6 of a batch whose cheap checks held.

Checks that want the same measurement share one job. The cache is asked about all jobs at once, and those that it
cannot answer are worked through, a few at a time. Other sessions may run after each check, as there can be thousands.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter
from time import perf_counter

import anyio
from msgspec import Struct
from msgspec.structs import astuple

from attestd.core import Question
from attestd.providers.caller import Caller
from attestd.providers.calls import ModelFailure
from attestd.providers.endpoint import require_judge
from attestd.scoring.calibrated import add_calibrations
from attestd.scoring.conduct import ConductJudging
from attestd.scoring.drift import BASELINE_SCORES, Baseline
from attestd.scoring.grading import grade
from attestd.scoring.judge import Judging
from attestd.scoring.kept import Kept
from attestd.scoring.measures import Measure, Measurement, Text
from attestd.scoring.similarity import Similarity, choose_model
from attestd.scoring.specs import EmbeddingSpec, JudgeSpec
from attestd.store.history import History, ReusedRow
from attestd.store.model_cache import KINDS
from attestd.traffic.quotations import Quotations
from attestd.wire.display import clip
from attestd.wire.rows import Reason, Row


async def score(
    questions: Sequence[Question], rows: list[Row], caller: Caller, history: History, kept: Kept | None = None
) -> None:
    """Puts an answer into the row of each question. `history` is only read, for dynamic thresholds."""
    if not caller.settings.simulation:
        await _Batch(rows, caller, history, kept).answer(questions)
        return
    for question in questions:
        explanation = "simulation mode calls no model; unset ATTEST_SIMULATION to run this check"
        _leave_open(rows[question.index], "simulation", explanation)


def _leave_open(row: Row, reason: Reason, explanation: str) -> None:
    row.reason, row.explanation = reason, clip(explanation, 2000)


def _spec(question: Question) -> EmbeddingSpec | JudgeSpec:
    assert isinstance(question.spec, EmbeddingSpec | JudgeSpec)
    return question.spec


class _Job(Struct):
    """One measurement, and the checks that want it. They may differ in their thresholds."""

    measure: Measure
    questions: list[Question]


class _Batch:
    def __init__(self, rows: list[Row], caller: Caller, history: History, kept: Kept | None) -> None:
        self._rows = rows
        self._kept = kept
        self._answered: list[tuple[Question, Measurement]] = []
        self._caller = caller
        self._history = history
        self._text = cache(Text)
        self._quotations = cache(Quotations)
        self._jobs: dict[tuple[str, ...], _Job] = {}
        self._baselines: dict[str, Baseline] = {}

    async def answer(self, questions: Sequence[Question]) -> None:
        for question in questions:
            await anyio.lowlevel.checkpoint()
            try:
                if not (self._kept and self._look_up(question, self._kept)):
                    self._plan(question)
            except ModelFailure as failure:
                _leave_open(self._rows[question.index], failure.reason, str(failure))
        await self._read_store()
        for question, answer in self._answered:
            self._grade(row := self._rows[question.index], question, answer)
            self._rows[question.index] = ReusedRow(*astuple(row))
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
        for question in questions:
            if question.secrets:
                self._rows[question.index] = self._quotations(question.secrets).rows([self._rows[question.index]])[0]
        await add_calibrations([(self._rows[each.index], each.spec) for each in questions], self._caller)

    def _look_up(self, question: Question, kept: Kept) -> bool:
        """Whether the question needs no model. Raises ModelFailure if it does, and none may be asked."""
        if question.unaskable:
            self._rows[question.index] = question.unaskable
        elif answer := kept.given.get(kept.keys[question.index]):
            self._answered.append((question, answer))
        elif kept.is_closed:
            kept.unanswered += 1
            raise ModelFailure("provider_not_configured", "the fixture holds no answer for this check; record it again")
        else:
            return False
        return True

    def _plan(self, question: Question) -> None:
        spec, caller = _spec(question), self._caller
        if isinstance(spec, JudgeSpec):
            require_judge(caller.settings)
        else:
            model = choose_model(caller.settings, spec.model)
        if question.unaskable:
            self._rows[question.index] = question.unaskable
            return
        text = self._text(question.text)
        measure: Measure
        if isinstance(spec, JudgeSpec):
            measure = (ConductJudging if spec.policy else Judging)(caller, spec, self._text(question.given), text)
            measure.secrets = question.secrets
        else:
            measure = Similarity(caller, model, text, self._text(spec.reference))
        self._jobs.setdefault(measure.keys, _Job(measure, [])).questions.append(question)

    async def _read_store(self) -> None:
        jobs = self._jobs.values()
        for kind in KINDS:
            if keys := {key for job in jobs if job.measure.kind == kind for key in job.measure.keys}:
                await self._caller.recall(kind, keys)
        asked = [question for job in jobs for question in job.questions] + [each for each, _ in self._answered]
        if dynamic := [self._rows[each.index].assertion_id for each in asked if _spec(each).threshold == "dynamic"]:
            self._baselines = await self._caller.use_store(lambda: self._read_baselines(dynamic)) or {}

    def _read_baselines(self, assertion_ids: list[str]) -> dict[str, Baseline]:
        history, whose = self._history, (self._caller.owner, self._caller.settings.project)
        return {name: Baseline(history.accepted_scores(*whose, name, BASELINE_SCORES)) for name in assertion_ids}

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
        for question in job.questions:
            row = self._rows[question.index]
            if question is job.questions[0]:
                row.cost, row.duration_ms = caller.tally.usd, duration_ms
            if isinstance(measured, ModelFailure):
                _leave_open(row, measured.reason, str(measured))
            else:
                self._grade(row, question, measured)
                if self._kept:
                    key = self._kept.keys[question.index]
                    self._kept.new[key] = min(self._kept.new.get(key, measured), measured, key=attrgetter("score"))
                self._rows[question.index] = ReusedRow(*astuple(row)) if reused else row
            await anyio.lowlevel.checkpoint()

    def _grade(self, row: Row, question: Question, measured: Measurement) -> None:
        row.status, row.reason = "pass", None
        row.score, row.explanation = measured.score, clip(measured.explanation, 2000)
        grade(row, _spec(question), measured, self._baselines.get(row.assertion_id), question.negated)
        quoted = question.excerpt if row.status == "pass" else clip(question.text, 400)
        row.actual = f"{measured.score:g} for: {quoted}"
        if (breach := measured.breach) and row.status != "pass" and 0 <= breach.step < len(question.places):
            path = row.trace_node_path = clip(question.places[breach.step])
            row.explanation = clip(f"{path} {row.explanation}", 2000)
            row.expected, row.actual = clip(breach.rule), clip(breach.quote)
