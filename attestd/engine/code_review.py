"""`review_code`, `scan_injection` and `gate_output`. docs/code-review.md states their params and results."""

from time import perf_counter
from typing import Any, TypeVar

from anyio import to_thread
from msgspec import Raw

from attestd.engine.model_layers import model_caller
from attestd.engine.session import Session
from attestd.providers.caller import Caller
from attestd.review.exclusions import Exclusions
from attestd.review.findings import ReviewResult
from attestd.review.gate import decide
from attestd.review.inputs import Model
from attestd.review.requests import GateParams, ReviewParams, ScanParams, validated
from attestd.review.reviewing import Review, scan_pull_request
from attestd.wire.errors import InvalidParams
from attestd.wire.limits import SHARE_OF_TIMEOUT
from attestd.wire.requests import read_params

M = TypeVar("M", bound=Model)


async def review_code(session: Session, sent: Raw) -> Raw:
    started = perf_counter()
    return await _encoded(await run_review(session, await _read("review_code", sent, ReviewParams), started))


async def scan_injection(session: Session, sent: Raw) -> Raw:
    started = perf_counter()
    params = await _read("scan_injection", sent, ScanParams)
    caller = await _caller(session, params, started)
    return await _encoded(await scan_pull_request(caller, params, await _exclusions(params)))


async def gate_output(session: Session, sent: Raw) -> Raw:
    params = await _read("gate_output", sent, GateParams)
    return await _encoded(await to_thread.run_sync(lambda: decide(**dict(params))))


async def run_review(session: Session, params: ReviewParams, started: float | None = None) -> ReviewResult:
    return await Review(await _caller(session, params, started), params, await _exclusions(params)).run()


async def _read(method: str, sent: Raw, shape: type[M]) -> M:
    try:
        return await to_thread.run_sync(lambda: validated(shape, read_params(method, sent, dict[str, Any])))
    except ValueError as error:
        raise InvalidParams(f"invalid {method} params", str(error)) from None


async def _exclusions(params: ScanParams) -> Exclusions:
    try:
        return await to_thread.run_sync(Exclusions, params.exclude)
    except ValueError as error:
        raise InvalidParams("invalid exclusion", str(error)) from None


async def _caller(session: Session, params: ScanParams, started: float | None) -> Caller:
    if params.timeout_s is None:
        return await model_caller(session, started=started)
    caller = await model_caller(session, started=started, seconds=params.timeout_s * SHARE_OF_TIMEOUT)
    caller.deadline_setting = "the review's timeout"
    return caller


async def _encoded(result: Model) -> Raw:
    return Raw(await to_thread.run_sync(result.model_dump_json))
