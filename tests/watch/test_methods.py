"""The protocol's watch methods, on a private engine, and on the daemon, where any worker may answer."""

import json

import pytest

from attest._proto.codec import ProtocolError
from attestd.engine import watch_log
from tests.client.conftest import connect  # noqa: F401
from tests.daemon.conftest import socket_path, start_daemon  # noqa: F401
from tests.support.agent_model import Reply
from tests.support.provider import Request
from tests.watch.agents import KEY, ask

URL = "https://api.openai.com/v1/chat/completions"


def exchange(number, text="done"):
    request = ask(f"order {number}", max_tokens=100)
    response = Reply(text).reply(Request(URL, {}, request, 0, 0))[1]
    times = {"started_ms": number * 10 + 1, "ended_ms": number * 10 + 5, "content_type": "application/json"}
    return {"url": URL, "request": json.dumps(request), "response": json.dumps(response), **times}


@pytest.fixture(params=["private", "daemon"])
def call(request, connect):  # noqa: F811
    variables = {"ATTEST_SOCKET": request.getfixturevalue("start_daemon")().path} if request.param == "daemon" else {}
    client = connect(ATTEST_BUDGET_USD=0.0015, ATTEST_RUN_ID="one", **variables)[1]
    return lambda method, **params: client.send_request_sync(method, {"trace_id": "w", **params})


def recorded(call):
    call("start_watch", mode="record", name="run", secrets={"environ": {"MY_TOKEN": "t0k3n-of-mine"}})
    call("add_calls", exchanges=[exchange(1, f"{KEY} t0k3n-of-mine")], headers=[{"authorization": f"Bearer {KEY}"}])
    call("add_calls", exchanges=[exchange(0)])
    finished = call("finish_watch")
    assert (finished["replay"]["live"], finished["trace"]["input"]) == (2, {"message": "order 0"})
    assert KEY not in finished["fixture"]
    assert "t0k3n" not in finished["fixture"]
    fixture = call("finish_watch", answers={"key": {"score": 1}})["fixture"]
    call("close_watch")
    return fixture


def test_a_recording_is_replayed_with_its_answers(call):
    fixture = recorded(call)
    call("start_watch", mode="replay", name="run", rerecord="try again", fixture=fixture[:99], more=True)
    assert call("start_watch", fixture=fixture[99:]) == {"answers": {"key": {"score": 1}}}
    assert "done" in call("replay_call", url=URL, request=exchange(0)["request"])["body"]
    assert "never asked for 1 of the 2" in call("finish_watch")["problem"]
    missed = call("replay_call", url=URL, request=exchange(7)["request"])
    assert (missed["status"], "try again" in missed["miss"]) == (422, True)
    assert call("finish_watch", unfinished=True)["problem"] == missed["miss"]


def test_bad_requests_are_refused_and_lost_calls_are_a_gap(call):
    with pytest.raises(ProtocolError, match="no such watch"):
        call("finish_watch")
    with pytest.raises(ProtocolError, match="run:1: invalid JSON"):
        call("start_watch", mode="replay", name="run", fixture="{!")
    call("start_watch")
    with pytest.raises(ProtocolError, match="no replay"):
        call("replay_call", url=URL)
    call("add_calls", exchanges=[exchange(0)])
    call("add_calls", exchanges=[{"url": 1}])
    gaps = call("finish_watch", gaps=[{"cause": "mine", "remedy": "None."}])["trace"]["metadata"]["recording_gaps"]
    assert [gap["cause"][:9] for gap in gaps] == ["add_calls", "mine"]


def test_a_call_is_reserved_then_settled_at_its_cost(call):
    sent = {"url": URL, "request": exchange(0)["request"]}
    held = call("reserve_call", **sent)
    assert 100 * 8e-6 < held["usd"] < 0.0015
    assert call("reserve_call", **sent)["refusal"]["run"] is True
    settled = call("settle_call", reservation=held["reservation"], exchange=exchange(0))
    assert settled == {"usd": 0.00028, "seen": {"total_tokens": 110, "output_tokens": 10}}
    assert call("reserve_call", **sent, test={"budgets": [{"max_cost_usd": 0.001}]})["refusal"]["run"] is False
    cut_off = {"url": "", "status": 0}
    again = call("reserve_call", **sent)
    assert call("settle_call", reservation=again["reservation"], exchange=cut_off)["usd"] == held["usd"]


def test_any_worker_gives_the_same_answer_from_the_log():
    def entry(method, **params):
        return method, json.dumps({"trace_id": "w", **params}).encode()

    log = [entry("start_watch"), entry("add_calls", exchanges=[exchange(0)]), entry("finish_watch")]
    assert watch_log.play("key", 2, log[2:]) == 0
    watch_log.play("key", 0, log[:1])
    assert watch_log.play("key", 2, log[2:]) == 1
    assert watch_log.play("key", 1, log[1:]) == watch_log.play("key", 0, log)
