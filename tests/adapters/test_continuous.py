import asyncio
import logging
import threading

import pytest

from attest import Assertion, TraceBuilder
from attest.client import AttestClient
from attest.continuous import AlertDispatcher, ContinuousEvalRunner, RunnerStats, Sampler
from attest.engine_manager import EngineManager
from tests.support.engine import ENGINE, isolated_environment
from tests.support.provider import Fail, ScriptedProvider, Verbatim, scores

POLITE = Assertion("polite", "content", {"target": "output.message", "check": "contains", "value": "please"})
JUDGED = Assertion("helpful", "llm_judge", {"target": "output.message", "criteria": "Helps", "threshold": 0.5})


@pytest.fixture
def judge():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def client(cache_dir, judge, server, monkeypatch):
    monkeypatch.setattr("os.environ", isolated_environment(cache_dir, **judge.environment()))
    server.play(Verbatim({}))
    engine = EngineManager(ENGINE)
    engine.start_sync()
    yield AttestClient(engine)
    engine.stop_sync()


def trace(message, trace_id="t"):
    return TraceBuilder().set_trace_id(trace_id).set_output(message=message).build()


def drain(runner, *traces):
    async def application():
        async with runner:
            for each in traces:
                await runner.submit(each)

    asyncio.run(application())


def test_a_failure_alerts_both_targets(client, server):
    urls = {"alert_webhook": f"{server.url}/hook", "alert_slack_url": f"{server.url}/slack"}
    runner = ContinuousEvalRunner(client, [POLITE], name="shop", **urls)
    drain(runner, trace("please"), trace("no", "<!channel>"))
    bodies = {request.path: request.body for request in server.requests}
    assert bodies["/hook"] == {
        "runner": "shop",
        "assertion_id": "polite",
        "status": "hard_fail",
        "result_status": "hard_fail",
        "score": 0,
        "baseline_mean": 1,
        "baseline_count": 1,
        "static_threshold": None,
        "trace_id": "<!channel>",
    }
    assert bodies["/slack"]["text"].startswith("[attest] drift alert — runner=shop assertion=polite status=hard_fail")
    assert bodies["/slack"]["text"].endswith("trace_id=&lt;!channel&gt;")
    assert runner.stats == RunnerStats(evaluated=2, alerts=1)


def test_a_passing_score_that_drifts_alerts(client, judge, server):
    judge.play(*[scores(0.95)] * 10, scores(0.6))
    drain(ContinuousEvalRunner(client, [JUDGED], alert_webhook=server.url), *(trace(f"a{n}") for n in range(11)))
    [alert] = [request.body for request in server.requests]
    assert (alert["status"], alert["result_status"], alert["baseline_count"]) == ("drift_detected", "pass", 10)


def test_a_stuck_engine_never_holds_the_application(client, judge):
    gate = threading.Event()
    judge.play(scores(0.9, gate=gate))
    runner = ContinuousEvalRunner(client, [JUDGED], maxsize=2, drain_timeout_s=0)
    runner.start_sync()
    runner.submit_sync(trace("first"))
    judge.wait_for_requests(1)
    assert [runner.submit_sync(trace("more")) for _ in range(3)] == [True, True, False]
    runner.stop_sync()
    assert not runner.submit_sync(trace("late"))
    assert runner.stats.dropped == 4
    gate.set()


def test_errors_never_stop_the_loop(client, server, caplog):
    errors = []

    def on_error(error):
        errors.append(str(error))
        raise RuntimeError("a broken handler")

    caplog.set_level(logging.DEBUG)
    server.play(Fail(500))
    runner = ContinuousEvalRunner(client, [POLITE], alert_slack_url=f"{server.url}/SECRET", on_error=on_error)
    drain(runner, trace("x", " "), trace(object()), trace("no"), trace("please"))
    assert runner.stats == RunnerStats(evaluated=2, alerts=1, errors=3)
    assert errors[2] == "the Slack alert was not delivered: HTTP 500"
    assert "SECRET" not in caplog.text


def test_a_webhook_that_hangs_times_out(server):
    gate, errors = threading.Event(), []
    server.play(Verbatim({}, gate=gate))
    asyncio.run(AlertDispatcher(server.url, timeout_s=0.05, on_error=errors.append).dispatch({}))
    gate.set()
    assert "TimeoutError" in str(errors[0])


def test_sampling_joining_and_restarting(client):
    async def application():
        never = ContinuousEvalRunner(client, [POLITE], 0)
        assert await never.evaluate_trace(trace("no")) is None
        await never.submit(trace("no"))
        assert never.stats == RunnerStats(sampled_out=2)
        runner = ContinuousEvalRunner(client, [Assertion("", POLITE.type, POLITE.spec)])
        first, second = [await runner.evaluate_trace(trace("please", name)) for name in "ab"]
        assert first.results[0].assertion_id == second.results[0].assertion_id != ""
        for evaluated in (3, 4):
            await runner.start()
            await runner.submit(trace("please"))
            await runner._queue.join()
            assert runner.stats.evaluated == evaluated
            await runner.stop()

    asyncio.run(application())


def test_bad_settings_are_refused_at_once(client, monkeypatch):
    for rate in (-0.1, 1.1, float("nan")):
        with pytest.raises(ValueError, match="from 0 to 1"):
            Sampler(rate)
    with pytest.raises(ValueError, match="http"):
        AlertDispatcher("hooks.example")
    monkeypatch.setenv("ATTEST_CONTINUOUS_QUEUE_SIZE", "0")
    with pytest.raises(ValueError, match="ATTEST_CONTINUOUS_QUEUE_SIZE"):
        ContinuousEvalRunner(client, [POLITE])
