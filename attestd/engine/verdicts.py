"""`explain_result` and `judge_trials`: the texts and the verdict that a test runner shows."""

from msgspec import Raw, Struct

from attestd.engine.session import Session
from attestd.runs import diagnostics, trials
from attestd.traces.deferred import read_deferred
from attestd.wire.requests import read_params
from attestd.wire.rows import Row
from attestd.wire.trace import Trace
from attestd.wire.values import encode


class ExplainParams(Struct, omit_defaults=True):
    rows: list[Row]
    trace: Trace | None = None


class Explanation(Struct):
    text: str


async def explain_result(session: Session, sent: Raw) -> Raw:
    return Raw(await session.work(_explain, bytes(sent)))


async def judge_trials(session: Session, sent: Raw) -> Raw:
    return Raw(await session.work(_judge, bytes(sent)))


def _explain(sent: bytes) -> bytes:
    params = read_params("explain_result", Raw(sent), ExplainParams)
    return encode(Explanation(diagnostics.explain(params.rows, params.trace and read_deferred(params.trace))))


def _judge(sent: bytes) -> bytes:
    return encode(trials.judge(read_params("judge_trials", Raw(sent), trials.TrialsParams)))
