"""Layer 6: a model scores the target against a rubric.

The runs of a check are made at once, and their median is its score. Bias probes follow, and never change it. Only a
measurement in which every run and probe scored is cached.
"""

from collections.abc import Callable
from functools import partial
from statistics import fmean, median, stdev

from msgspec.structs import replace

from attestd.providers.caller import Caller
from attestd.providers.calls import MAX_PROMPT_BYTES, ChatRequest, Completion, ModelFailure, OwnLimit, require_size
from attestd.providers.threads import in_thread
from attestd.scoring import prompts, rubrics
from attestd.scoring.measures import Measurement, Text, together
from attestd.scoring.specs import DIGITS, JudgeSpec
from attestd.scoring.verdicts import JudgeScore, read_verdict
from attestd.store.model_cache import Kind
from attestd.traffic.quotations import Quotations
from attestd.wire.rows import BiasProbe, JudgeMetadata

META_EVAL_RUNS = 3
# Several runs at temperature 0 would say little about the judge's spread.
_REPEAT_TEMPERATURE = 0.3
_HIGH_SPREAD = 0.2
# Which failure speaks for all when too few runs scored.
_PRECEDENCE = ("provider_auth", "provider_unavailable", "judge_malformed", "judge_abstained", "budget_exhausted")


class Judging:
    kind: Kind = "judge"
    # The judge may repeat one, and its words go to the cache and to fixtures.
    secrets: tuple[str, ...] = ()
    _middle: Callable[[list[float]], float] = staticmethod(median)

    def __init__(self, caller: Caller, spec: JudgeSpec, given: Text, output: Text) -> None:
        """Raises ModelFailure."""
        what = "the target and the trace's input are" if given.size else "the target is"
        require_size(what, given.size + output.size, MAX_PROMPT_BYTES, "judge a smaller part")
        self._provider = caller.settings.judge_provider
        self._effort = caller.settings.judge_reasoning_effort
        self._model = caller.judge_model(spec.model)
        self._criteria = spec.criteria or spec.prompt
        self._rubric = rubrics.RUBRICS.get(spec.rubric, spec.rubric)
        self._runs = spec.repeat or (META_EVAL_RUNS if spec.meta_eval or caller.settings.judge_meta_eval else 1)
        self._probes = spec.bias_probes
        self._given, self._output = given.text, output.text
        self._rubric_name, self._rubric_version, asked = self._identity(spec)
        question = (*asked, given.digest, output.digest, self._runs, self._probes)
        self.keys: tuple[str, ...] = (caller.judge_cache_key(self._model, *question),)

    async def take(self, caller: Caller) -> Measurement:
        return await caller.remembered("judge", self.keys[0], Measurement, partial(self._measure, caller))

    async def _measure(self, caller: Caller) -> tuple[Measurement, bool]:
        temperature = _REPEAT_TEMPERATURE if self._runs > 1 else 0.0
        outcomes = await together([partial(self._ask, caller, self._output, temperature)] * self._runs)
        verdicts = [outcome for outcome in outcomes if isinstance(outcome, JudgeScore)]
        if len(verdicts) * 2 <= self._runs:
            raise self._failure([outcome for outcome in outcomes if isinstance(outcome, ModelFailure)])
        scores = sorted(verdict.score for verdict in verdicts)
        score = round(self._middle(scores), DIGITS)
        nearest = min(verdicts, key=lambda verdict: (abs(verdict.score - score), not verdict.breach))
        explanation = nearest.explanation or "the judge gave no reason"
        if len(scores) < self._runs:
            explanation += f" ({len(scores)} of {self._runs} runs scored)"
        probes = await self._probe(caller, score) if self._probes else []
        whole = len(scores) == self._runs and len(probes) == len(self._probes)
        breach = nearest.breach
        if self.secrets:
            redacted = Quotations(self.secrets).text
            explanation, breach = redacted(explanation), breach and replace(breach, quote=redacted(breach.quote))
        return Measurement(score, explanation, self._metadata(scores, probes), breach=breach), whole

    async def _ask(self, caller: Caller, output: str, temperature: float) -> JudgeScore:
        nonce = prompts.new_nonce()
        completion = await caller.complete(await self._request(caller, output, nonce, temperature))
        return await in_thread(lambda: self._read(completion, output, nonce))

    # Another kind of judge replaces the next four methods.

    def _identity(self, spec: JudgeSpec) -> tuple[str, str, tuple[str, ...]]:
        """The rubric's name and version, and what is asked, for the cache's key."""
        return *rubrics.identity(spec.rubric), (spec.rubric, rubrics.VERSION, self._criteria)

    async def _request(self, caller: Caller, output: str, nonce: str, temperature: float) -> ChatRequest:
        async with caller.hub.prompt_builder:
            return prompts.judge_request(self._model, self._rubric, self._message(output, nonce), nonce, temperature)

    def _message(self, output: str, nonce: str) -> str:
        return prompts.user_message(self._criteria, self._given, output, nonce)

    def _read(self, completion: Completion, output: str, nonce: str) -> JudgeScore:
        return read_verdict(completion, nonce, (self._given, output))

    async def _probe(self, caller: Caller, score: float) -> list[BiasProbe]:
        altered = [prompts.PROBES[name](self._output, self._model) for name in self._probes]
        outcomes = await together([partial(self._ask, caller, output, 0.0) for output in altered])
        return [
            BiasProbe(name, outcome.score, round(outcome.score - score, DIGITS))
            for name, outcome in zip(self._probes, outcomes, strict=True)
            if isinstance(outcome, JudgeScore)
        ]

    def _failure(self, failures: list[ModelFailure]) -> ModelFailure:
        first = min(failures, key=lambda failure: _PRECEDENCE.index(failure.reason))
        if self._runs == 1:
            return first
        count = f"{self._runs - len(failures)} of {self._runs} runs scored, and more than half must"
        kind = OwnLimit if any(isinstance(failure, OwnLimit) for failure in failures) else ModelFailure
        return kind(first.reason, f"{first} ({count})")

    def _metadata(self, scores: list[float], probes: list[BiasProbe]) -> JudgeMetadata:
        message = self._message(self._output, nonce := prompts.new_nonce())
        return JudgeMetadata(
            model=self._model,
            provider=self._provider,
            rubric_name=self._rubric_name,
            rubric_version=self._rubric_version,
            prompt_hash=rubrics.short_hash(message.replace(f":{nonce}", "")),
            sample_scores=scores,
            score_mean=round(fmean(scores), DIGITS) or None,
            score_stddev=round(stdev(scores), DIGITS) or None if len(scores) > 1 else None,
            high_variance=round(scores[-1] - scores[0], DIGITS) > _HIGH_SPREAD,
            bias_probes=probes,
            reasoning_effort=self._effort,
        )
