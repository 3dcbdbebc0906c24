"""Many sessions on one Engine, as in the shared daemon."""

import threading

import anyio
import msgspec
import pytest
from anyio import to_thread

from attestd.engine.batch import evaluate_batch
from attestd.engine.engine import Engine
from attestd.engine.model_layers import model_caller
from attestd.engine.preparing import prepare_batch
from attestd.engine.session import Session
from attestd.providers.calls import ChatRequest, Message, ModelFailure
from attestd.settings import Settings
from attestd.wire.messages import BatchParams
from tests.models.specs import judge
from tests.support.engine import batch_params
from tests.support.provider import Fail, Say, hang, scores
from tests.support.traces import run

CHECK = judge()


@pytest.fixture
def on_engine(provider, cache_dir):
    def go(scenario, **variables):
        environment = {**provider.environment(), "ATTEST_CACHE_DIR": str(cache_dir), **variables}

        async def main():
            async with Engine(Settings.from_environment(environment)) as engine:
                await scenario(engine)

        anyio.run(main)

    return go


def session_with(engine, owner="", **variables):
    session = Session(engine, owner)
    session.settings = engine.settings.for_session(variables)
    return session


async def evaluate(session, outcomes=None, check=CHECK):
    batch = msgspec.json.decode(msgspec.json.encode(batch_params(run(), check)), type=BatchParams)
    [row] = (await evaluate_batch(session, prepare_batch(batch))).results
    if outcomes is not None:
        outcomes.append(row.reason or row.status)
    return row.reason or row.status


async def until_joined(engine):
    [flight] = engine.models.flights.values()
    while not flight.ended.statistics().tasks_waiting:  # noqa: ASYNC110
        await anyio.sleep(0.001)


@pytest.mark.parametrize(("step", "expected"), [(scores(1), "pass"), (Fail(401), "provider_auth")])
def test_sessions_share_a_call_in_flight(on_engine, provider, step, expected):
    step.gate, outcomes = threading.Event(), []
    provider.play(step)

    async def scenario(engine):
        async with anyio.create_task_group() as group:
            group.start_soon(evaluate, Session(engine), outcomes)
            await to_thread.run_sync(provider.wait_for_requests, 1)
            group.start_soon(evaluate, Session(engine), outcomes)
            await until_joined(engine)
            step.gate.set()
        assert not engine.models.flights

    on_engine(scenario)
    assert (outcomes, len(provider.requests)) == ([expected] * 2, 1)


def test_a_cancelled_session_leaves_its_call_to_one_that_shares_it(on_engine, provider):
    provider.play(hang(), scores(1))
    outcomes = []

    async def scenario(engine):
        first, second = Session(engine), Session(engine)
        async with anyio.create_task_group() as staying, anyio.create_task_group() as leaving:
            leaving.start_soon(evaluate, first, outcomes)
            await to_thread.run_sync(provider.wait_for_requests, 1)
            staying.start_soon(evaluate, second, outcomes)
            await until_joined(engine)
            leaving.cancel_scope.cancel()
        assert (first.account.used.calls, second.account.used.calls) == (1, 1)

    on_engine(scenario)
    assert outcomes == ["pass"]


def test_an_answer_that_is_paid_for_is_kept_though_its_session_is_cancelled(on_engine, provider):
    async def scenario(engine):
        async with anyio.create_task_group() as group:
            caller = await model_caller(Session(engine))
            caller.saving = group

            async def measure():
                group.cancel_scope.cancel()
                return "paid for", True

            await caller.remembered("judge", "key", str, measure)
        assert not engine.models.flights
        assert await (await model_caller(Session(engine))).remembered("judge", "key", str, None) == "paid for"

    on_engine(scenario)


def test_one_session_s_empty_budget_is_not_another_s(on_engine):
    outcomes = []

    async def scenario(engine):
        async with anyio.create_task_group() as group:
            group.start_soon(evaluate, session_with(engine, ATTEST_MAX_JUDGE_CALLS="0"), outcomes)
            group.start_soon(evaluate, Session(engine), outcomes)

    on_engine(scenario)
    assert outcomes[-1] == "pass"


def test_owners_share_no_call_cache_or_budget(on_engine, provider):
    gate, outcomes = threading.Event(), []
    provider.play(scores(1, gate=gate))

    async def scenario(engine):
        assert engine.model_totals().usage.model_calls == 0
        async with anyio.create_task_group() as group:
            for owner in ("ada", "bo"):
                group.start_soon(evaluate, Session(engine, owner), outcomes)
            await to_thread.run_sync(provider.wait_for_requests, 2)
            gate.set()
        for owner, check in [("cy", CHECK), ("ada", CHECK), ("ada", judge())]:
            await evaluate(Session(engine, owner), outcomes, check)
        ada, everyone = engine.model_totals("ada"), engine.model_totals()
        assert (ada.usage.judge_calls, ada.cache_hits, ada.cache_misses) == (1, 1, 2)
        assert (everyone.usage.cost_usd, engine.model_totals("nobody").cache_misses) == (0.00084, 0)

    on_engine(scenario, ATTEST_RUN_ID="same", ATTEST_MAX_JUDGE_CALLS="1")
    assert outcomes == ["pass"] * 4 + ["budget_exhausted"]


def test_any_chat_is_cached_once_its_reader_accepts_it(on_engine, provider):
    provider.play(Say("many"), Say("42"))

    def read(completion):
        if not completion.text.isdigit():
            raise ModelFailure("judge_malformed", "no number")
        return int(completion.text)

    async def scenario(engine):
        async def ask(nonce, session):
            request = ChatRequest(f"Count what follows {nonce}.", [Message("user", "x")], 50)
            return await (await model_caller(session)).ask(request, read, nonce)

        with pytest.raises(ModelFailure, match="no number"):
            await ask("n1", Session(engine))
        assert [await ask(nonce, Session(engine)) for nonce in ("n2", "n3")] == [42, 42]
        with pytest.raises(ModelFailure, match="simulation"):
            await ask("n4", session_with(engine, ATTEST_SIMULATION="1"))

    on_engine(scenario)
    assert [request.body["max_tokens"] for request in provider.requests] == [50, 50]


def test_a_reply_is_not_read_on_the_loop(on_engine):
    async def scenario(engine):
        request = ChatRequest("Count.", [Message("user", "x")], 50)
        reader = await (await model_caller(Session(engine))).ask(request, lambda _: threading.get_ident())
        assert reader != threading.get_ident()

    on_engine(scenario)


def test_checks_that_wait_for_nothing_let_other_sessions_take_turns(on_engine):
    outcomes, checks = [], [CHECK] * 100

    async def scenario(engine):
        batch = msgspec.json.decode(msgspec.json.encode(batch_params(run(None), *checks)), type=BatchParams)
        prepared = prepare_batch(batch)

        async def evaluate_many():
            outcomes.extend(row.reason for row in (await evaluate_batch(Session(engine), prepared)).results)

        async with anyio.create_task_group() as group:
            group.start_soon(evaluate_many)
            for _ in checks:
                await anyio.lowlevel.checkpoint()
            assert outcomes == []

    on_engine(scenario)
    assert outcomes == ["missing_evidence"] * len(checks)
