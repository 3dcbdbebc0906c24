"""The code-review gate's methods. docs/reference/review.md has their params and results.

A review goes through the whole pull request between its model calls, so all of it runs in a worker. Only its
questions to the judge come back to the engine, which holds the keys, the budgets and the cache.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

from msgspec import Raw

from attestd.engine.model_layers import model_caller
from attestd.engine.session import Session
from attestd.providers.calls import ModelFailure
from attestd.review.asking import Judge, Part, R
from attestd.review.exclusions import Exclusions
from attestd.review.findings import ReviewResult
from attestd.review.gate import decide
from attestd.review.inputs import Model
from attestd.review.requests import GateParams, GuidelinesParams, ReviewParams, ScanParams, validated
from attestd.review.reviewing import Review, scan_pull_request
from attestd.review.rules import parse_guidelines
from attestd.wire.errors import InvalidParams
from attestd.wire.limits import SHARE_OF_TIMEOUT
from attestd.wire.requests import read_params
from attestd.wire.rows import Usage
from attestd.worker.calls import Parent, serving

M = TypeVar("M", bound=Model)

_SHAPES = {"review_code": ReviewParams, "scan_injection": ScanParams}


async def review_code(session: Session, sent: Raw) -> Raw:
    return await _serve(session, "review_code", sent)


async def scan_injection(session: Session, sent: Raw) -> Raw:
    return await _serve(session, "scan_injection", sent)


async def gate_output(session: Session, sent: Raw) -> Raw:
    return await session.work(_gate, sent)


async def load_guidelines(session: Session, sent: Raw) -> Raw:
    return await session.work(_guidelines, sent)


async def run_review(session: Session, params: ReviewParams) -> ReviewResult:
    """In this process, for a command that has no other session."""
    return await Review(await _judge(session, params.model, params.timeout_s), params, _exclusions(params)).run()


async def _serve(session: Session, method: str, sent: Raw) -> Raw:
    model, timeout_s = await session.work(_model_and_timeout, method, sent)
    judge = await _judge(session, model, timeout_s)
    async with serving(partial(_answer, judge)) as on_call:
        return await session.work(_review, method, sent, judge.concurrency, timeout_s=timeout_s, on_call=on_call)


async def _judge(session: Session, model: str | None, timeout_s: float | None) -> Judge:
    seconds = timeout_s and timeout_s * SHARE_OF_TIMEOUT
    caller = await model_caller(session, started=session.request_started, seconds=seconds)
    if timeout_s:
        caller.deadline_setting = "the review's timeout"
    return Judge(caller, model)


async def _answer(judge: Judge, question: tuple[Any, ...] | None) -> object:
    try:
        return await (judge.ask(*question) if question else judge.usage())
    except ModelFailure as failure:
        return failure.reason, str(failure)


# The rest runs in the worker.


class _EnginesJudge(Judge):
    def __init__(self, engine: Parent, concurrency: int) -> None:
        self._engine, self.concurrency = engine, concurrency

    async def ask(self, task: str, parts: Iterable[Part], shape: type[R], max_output_tokens: int) -> R:
        answer = await self._engine.call((task, list(parts), shape, max_output_tokens))
        if not isinstance(answer, shape):
            raise ModelFailure(*answer)
        return answer

    async def usage(self) -> Usage:
        usage: Usage = await self._engine.call(None)
        return usage


def _model_and_timeout(method: str, sent: Raw) -> tuple[str | None, float | None]:
    params = _read(method, sent, _SHAPES[method])
    return params.model, params.timeout_s


def _review(method: str, sent: Raw, concurrency: int) -> Raw:
    params, engine = _read(method, sent, _SHAPES[method]), Parent()
    judge, exclusions = _EnginesJudge(engine, concurrency), _exclusions(params)
    if isinstance(params, ReviewParams):
        return Raw(engine.run(Review(judge, params, exclusions).run).model_dump_json())
    return Raw(engine.run(partial(scan_pull_request, judge, params, exclusions)).model_dump_json())


def _gate(sent: Raw) -> Raw:
    return Raw(decide(**dict(_read("gate_output", sent, GateParams))).model_dump_json())


def _guidelines(sent: Raw) -> Raw:
    sources = _read("load_guidelines", sent, GuidelinesParams).sources
    try:
        return Raw(parse_guidelines((source.name, source.markdown) for source in sources).model_dump_json())
    except ValueError as error:
        raise InvalidParams("invalid guidelines", str(error)) from None


def _read(method: str, sent: Raw, shape: type[M]) -> M:
    try:
        return validated(shape, read_params(method, sent, dict[str, Any]))
    except ValueError as error:
        raise InvalidParams(f"invalid {method} params", str(error)) from None


def _exclusions(params: ScanParams) -> Exclusions:
    try:
        return Exclusions(params.exclude)
    except ValueError as error:
        raise InvalidParams("invalid exclusion", str(error)) from None
