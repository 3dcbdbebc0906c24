"""A restart of the daemon, under the relay and pytest, and the caps that outlive it."""

import base64
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from attestd.server import resuming
from attestd.server.dialing import NoDaemon
from tests.daemon.support import ANA, BEN, TEAM, eventually, needs_root
from tests.support.engine import BIN, batch_params, isolated_environment, outcome, request_line
from tests.support.provider import Say
from tests.support.traces import run, says

VERDICT = '{"score": 0.9, "explanation": "scripted"}'
# A call is reserved at its longest, and then costs less.
PRICED = {"ATTEST_JUDGE_PRICE_IN": 0, "ATTEST_JUDGE_PRICE_OUT": 100}


def judge(criteria):
    return "llm_judge", {"target": "output.message", "criteria": criteria}


@pytest.fixture
def start(start_daemon, provider):
    return lambda *arguments, **variables: start_daemon(*arguments, **provider.environment() | variables)


@pytest.fixture
def start_relay(start_engine, socket_path):
    return lambda **variables: start_engine(ATTEST_SOCKET=socket_path, ATTEST_RECONNECT_S=60, **variables)


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_a_session_goes_on_with_what_it_had(start, start_relay, provider, stop):
    daemon, trace = start(), run("Lyon")
    relay = start_relay(ATTEST_MAX_JUDGE_CALLS=2, ATTEST_MAX_SOFT_FAILURES=1)
    soft = "content", {**says("paris")[1], "soft": True}
    assert relay.outcomes(trace, soft, judge("first")) == ["soft_fail", "pass"]
    verdict = {"status": "pass", "score": 1, "explanation": "fine"}
    submission = {"trace_id": trace["trace_id"], "plugin_name": "p", "assertion_id": "c0", "result": verdict}
    relay.result("submit_plugin_result", submission)
    relay.send(b'{"jsonrpc":"2.0","method":"query_drift"}\n\n')
    relay.result("query_drift", {"assertion_id": "c0"})

    getattr(daemon, stop)()
    relay.send(request_line("evaluate_batch", batch_params(trace, ("plugin", {"plugin_id": "p"}), soft)))
    start()

    batch = relay.receive()["result"]
    assert ([outcome(row) for row in batch["results"]], batch["budget_exceeded"]) == (["soft_fail", "pass"], True)
    assert [relay.outcomes(trace, judge(name)) for name in ("second", "third")] == [["pass"], ["budget_exhausted"]]
    assert len(provider.requests) == 2


@pytest.mark.parametrize(("stop", "expected"), [("stop", "pass"), ("kill", "provider_unavailable")])
def test_a_call_under_way_is_never_paid_twice(start, start_relay, provider, stop, expected):
    daemon, relay = start(), start_relay()
    provider.play(Say(VERDICT, delay=0.5 if stop == "stop" else 30))
    relay.send(request_line("evaluate_batch", batch_params(run("Lyon"), says("lyon"), judge("slow"))))
    eventually(lambda: provider.requests)
    getattr(daemon, stop)()
    start()
    assert [outcome(row) for row in relay.receive()["result"]["results"]] == ["pass", expected]
    assert (relay.outcomes(run("Lyon"), says("lyon")), len(provider.requests)) == (["pass"], 1)


def test_a_run_that_is_cut_between_its_parts_is_stored_once(start, start_relay, attestd):
    daemon, relay = start(), start_relay()
    entries = [{"test": {"test_id": name, "name": name, "file": "t", "line": 1, "outcome": "failed"}} for name in "ab"]
    lines = [json.dumps([entry | {"uses_attest": True}]).encode() + b"\n" for entry in entries]
    tests = [{"test_id": name, "outcome": "passed", "assertion_ids": ["x"]} for name in "ab"]
    parts = [{"report_version": 2, "results": [], "tests": [test]} for test in tests]
    relay.result("record_run", {"report": parts[0], "more": True})
    daemon.kill()
    daemon = start()
    assert relay.result("record_run", {"report": parts[1], "part": 1})["added"] == 2
    ending = {"report": True, "store": True, "timestamp": "2026-01-01T00:00:00Z"}
    relay.result("finish_run", {"data": base64.b64encode(b"".join(lines)).decode(), **ending})
    daemon.kill()
    start()
    assert len(json.loads(base64.b64decode(relay.result("read_report")["data"]))["tests"]) == 2
    assert len(json.loads(attestd("results", "list", "--json").stdout)) == 4


def test_running_pytest_tests_outlive_two_restarts(start, provider, tmp_path, cache_dir, socket_path):
    (tmp_path / "test_many.py").write_text(
        "import pytest\nfrom attest import TraceBuilder, expect\n"
        "@pytest.mark.parametrize('n', range(12))\ndef test_one(attest, n):\n"
        "    trace = TraceBuilder('a').set_output(message=f'answer {n}').build()\n"
        "    assert attest.evaluate(expect(trace).passes_judge('is polite')).passed\n"
    )
    provider.play(Say(VERDICT, delay=0.1))
    daemon, env = start(), isolated_environment(cache_dir, ATTEST_SOCKET=socket_path, ATTEST_RECONNECT_S=60)
    command = [BIN / "pytest", "-q", "--attest-strict"]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(subprocess.run, command, cwd=tmp_path, env=env, capture_output=True, text=True)
        for calls in (2, 7):
            eventually(lambda: len(provider.requests) >= calls or running.done())  # noqa: B023
            daemon.stop()
            daemon = start()
    assert ("12 passed" in running.result().stdout, len(provider.requests)) == (True, 12), running.result().stdout


def test_a_missing_daemon_is_waited_for_in_full_and_only_once(monkeypatch, socket_path):
    tries, dial = [], resuming.dial
    monkeypatch.setattr(resuming, "dial", lambda path: tries.append(path) or dial(path))
    monkeypatch.setattr(threading.Event, "wait", lambda *_: False)
    for expected in (200, 201):
        with pytest.raises(NoDaemon, match="no daemon answers"):
            resuming.DaemonSession(str(socket_path), 9.99)
        assert len(tries) == expected


@needs_root
def test_the_team_cap_holds_across_users_and_restarts(start, provider, attestd):
    daemon = start("--group", TEAM, **PRICED, ATTEST_TEAM_DAILY_BUDGET_USD=100)
    assert daemon.client(user=ANA).outcomes(run(), judge("a")) == ["pass"]
    assert daemon.client(user=BEN).outcomes(run(), judge("b"), judge("c")) == ["pass"] * 2
    today, own = daemon.status()["today"], daemon.status(ANA)["today"]
    each = today["users"]["uid:61001"]["usd"]
    assert today["team"] == pytest.approx({"usd": 3 * each, "cap_usd": 100, "left_usd": 100 - 3 * each})
    assert (each > 0, today["users"]["uid:61002"]["usd"]) == (True, pytest.approx(2 * each))
    assert (own["team"], list(own["users"])) == (today["team"], ["uid:61001"])
    assert "today     the team: $" in attestd("status", "--socket", daemon.path).stdout

    daemon.stop()
    daemon = start("--group", TEAM, **PRICED, ATTEST_TEAM_DAILY_BUDGET_USD=round(3 * each, 9))
    [row] = daemon.client().result("evaluate_batch", batch_params(run(), judge("d")))["results"]
    assert (row["reason"], len(provider.requests)) == ("budget_exhausted", 3)
    assert "raise ATTEST_TEAM_DAILY_BUDGET_USD" in row["explanation"]
