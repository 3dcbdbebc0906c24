"""`explain_result`, `judge_trials` and `judge_faults`: the texts and verdicts that a test runner shows."""

from msgspec import Raw, Struct

from attestd.engine.session import Session
from attestd.runs import diagnostics, fault_runs, trials
from attestd.traces.deferred import read_deferred
from attestd.wire.requests import read_params
from attestd.wire.rows import Row
from attestd.wire.trace import Trace
from attestd.wire.values import raw


class ExplainParams(Struct, omit_defaults=True):
    rows: list[Row]
    trace: Trace | None = None
    # To keep out of the text: the values of the test's secret variables.
    secrets: list[str] = []


class Explanation(Struct):
    text: str
    # To follow the reasons of a skip: what was not recorded, and how to record it.
    skip_cause: str


async def explain_result(session: Session, sent: Raw) -> Raw:
    return await session.work(_explain, sent)


async def judge_trials(session: Session, sent: Raw) -> Raw:
    return await session.work(_judge, sent)


async def judge_faults(session: Session, sent: Raw) -> Raw:
    return await session.work(_judge_faults, sent)


def _explain(sent: Raw) -> Raw:
    params = read_params("explain_result", sent, ExplainParams)
    text = diagnostics.explain(params.rows, params.trace and read_deferred(params.trace), secrets=params.secrets)
    return raw(Explanation(text, diagnostics.skip_cause(params.rows)))


def _judge(sent: Raw) -> Raw:
    return raw(trials.judge(read_params("judge_trials", sent, trials.TrialsParams)))


def _judge_faults(sent: Raw) -> Raw:
    return raw(fault_runs.judge_faults(read_params("judge_faults", sent, fault_runs.FaultRunsParams)))
