"""Model calls, money and caches through the daemon."""

import select
import socket
import threading

import pytest

from tests.daemon.support import ANA, BEN, TEAM, eventually, needs_root
from tests.support.engine import batch_params, outcome, request_line
from tests.support.provider import KEY, hang, scores
from tests.support.traces import run, says

# A scripted call costs 10 output tokens, and reserves a few thousand at most.
A_CENT_A_CALL = {"ATTEST_JUDGE_PRICE_IN": 0, "ATTEST_JUDGE_PRICE_OUT": 1000}


def judge(criteria="Is it kind?", **members):
    return "llm_judge", {"target": "output.message", "criteria": criteria, **members}


def ask(client, *checks):
    client.send(request_line("evaluate_batch", batch_params(run(), *checks or [judge()])))


def answer(client):
    return outcome(client.receive()["result"]["results"][0])


@pytest.fixture
def start_judging(start_daemon, provider):
    """No deadline can end a call before the test does."""
    patient = {"ATTEST_ENGINE_TIMEOUT": 3600, "ATTEST_JUDGE_TIMEOUT_S": 3600}
    return lambda *arguments, **variables: start_daemon(*arguments, **provider.environment() | patient | variables)


def test_sessions_do_not_wait_for_each_others_calls(start_judging, provider):
    provider.play(scores(0.9, gate=(gate := threading.Event())), scores(0.9))
    daemon = start_judging()
    ask(slow := daemon.client())
    provider.wait_for_requests(1)
    assert daemon.client().outcomes(run(), says("lyon"), judge("Is it short?")) == ["pass", "pass"]
    assert not select.select([slow.socket], [], [], 0)[0]
    gate.set()
    assert answer(slow) == "pass"


def test_one_session_cannot_take_every_provider_connection(start_judging, provider):
    provider.play(lambda request: scores(0.9) if "modest" in request.prompt + request.system else hang())
    daemon = start_judging()
    ask(daemon.client(ATTEST_EVAL_CONCURRENCY=1000), *(judge(f"Point {number}?") for number in range(1000)))
    provider.wait_for_requests(64)
    assert daemon.client().outcomes(run(), judge("Is it modest?")) == ["pass"]
    assert len(provider.requests) == 65


def test_repeats_do_not_take_the_connections_of_other_sessions(start_judging, provider):
    provider.play(lambda request: scores(0.9) if "modest" in request.prompt else hang())
    daemon = start_judging()
    greedy = [daemon.client(ATTEST_EVAL_CONCURRENCY=64) for _ in range(2)]
    for name, client in enumerate(greedy):
        ask(client, *(judge(f"Point {name}.{number}?", repeat=16) for number in range(64)))
    provider.wait_for_requests(256)
    assert daemon.client(ATTEST_ENGINE_TIMEOUT=60).outcomes(run(), judge("Is it modest?")) == ["pass"]
    assert len(provider.requests) == 257


@pytest.mark.parametrize("before", ["nothing", "it stopped writing", "it sent more than is read"])
def test_a_client_that_disconnects_cancels_its_calls(start_judging, provider, before):
    provider.play(hang())
    daemon = start_judging()
    ask(client := daemon.client())
    if before == "it stopped writing":
        client.socket.shutdown(socket.SHUT_WR)
    provider.wait_for_requests(1)
    if before == "it sent more than is read":
        client.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            client.send(b"\n" * 10_000_000)
    assert daemon.open_calls() == 1
    client.close()
    eventually(lambda: not daemon.open_calls())
    assert len(provider.requests) == 1


def test_a_relay_whose_client_has_gone_cancels_its_calls(start_judging, start_engine, provider):
    provider.play(hang())
    daemon = start_judging()
    ask(relay := start_engine(ATTEST_SOCKET=daemon.path))
    provider.wait_for_requests(1)
    for pipe in (relay.process.stdin, relay.process.stdout, relay.process.stderr):
        pipe.close()
    eventually(lambda: not daemon.open_calls())


def test_sigterm_waits_for_a_call_in_progress(start_judging, provider):
    provider.play(scores(0.9, gate=(gate := threading.Event())))
    daemon = start_judging()
    ask(client := daemon.client())
    provider.wait_for_requests(1)
    daemon.process.terminate()
    eventually(lambda: not daemon.path.exists())
    gate.set()
    assert answer(client) == "pass"
    assert KEY not in daemon.finish()


@pytest.mark.parametrize("cut_by", ["a second signal", "the daemon's timeout"])
def test_a_drain_can_be_cut_short_and_still_saves(start_judging, start_engine, provider, cut_by):
    provider.play(hang())
    daemon = start_judging(ATTEST_ENGINE_TIMEOUT=3600 if cut_by == "a second signal" else 0.5)
    ask(client := daemon.client(ATTEST_ENGINE_TIMEOUT=3600))
    provider.wait_for_requests(1)
    daemon.client().rows(run(), says("lyon"))
    daemon.process.terminate()
    eventually(lambda: not daemon.path.exists())
    if cut_by == "a second signal":
        daemon.process.terminate()
    daemon.finish()
    assert client.was_closed()
    assert start_engine().result("query_drift", {"assertion_id": "c0"})["report"]["latest_score"] == 1


def test_status_shows_cache_hits_and_spend(start_judging, provider):
    daemon = start_judging(**A_CENT_A_CALL)
    for _ in range(3):
        assert daemon.client().outcomes(run(), judge()) == ["pass"]
    status = daemon.status()
    assert status["cache"] == {"hits": 2, "misses": 1}
    assert (status["usage"]["model_calls"], status["usage"]["cost_usd"]) == (1, pytest.approx(0.01))


def test_only_a_clients_own_run_id_joins_budgets(start_judging):
    daemon = start_judging(ATTEST_RUN_ID="left-over", ATTEST_MAX_JUDGE_CALLS=1)
    run_ids = ["", "", "nightly", "nightly"]
    seen = [daemon.client(ATTEST_RUN_ID=name).outcomes(run(), judge(f"{n}?"))[0] for n, name in enumerate(run_ids)]
    assert seen == ["pass", "pass", "pass", "budget_exhausted"]
    assert "ignoring the run id" in daemon.stop()


@needs_root
def test_members_share_no_cache_run_or_spend(start_judging, provider):
    daemon = start_judging("--group", TEAM, ATTEST_MAX_JUDGE_CALLS=1)
    for user in (ANA, ANA, BEN):
        assert daemon.client(user=user, ATTEST_RUN_ID="nightly").outcomes(run(), judge()) == ["pass"]
    assert len(provider.requests) == 2
    seen = [daemon.status(user) for user in (ANA, BEN, None)]
    assert [(status["usage"]["model_calls"], status["cache"]["hits"]) for status in seen] == [(1, 1), (1, 0), (2, 1)]


@needs_root
def test_the_daily_budget_caps_each_user_across_runs_and_restarts(start_judging, provider):
    provider.play(scores(0.9, output_tokens=100_000))  # the whole budget
    variables = {**A_CENT_A_CALL, "ATTEST_DAILY_BUDGET_USD": 100}
    daemon = start_judging("--group", TEAM, **variables)
    assert daemon.client(user=ANA, ATTEST_RUN_ID="first").outcomes(run(), judge("One?")) == ["pass"]
    daemon.stop()
    daemon = start_judging("--group", TEAM, **variables)
    assert daemon.client(user=ANA, ATTEST_RUN_ID="second").outcomes(run(), judge("Two?")) == ["budget_exhausted"]
    assert daemon.client(user=BEN).outcomes(run(), judge("Two?")) == ["pass"]
