import json
import re
import uuid

import pytest

from attestd.files import FileProblem
from attestd.traces.otlp.spans import read_export
from attestd.traces.traffic.streams import assemble
from attestd.traffic import matching
from attestd.traffic.drafts import outcome_of
from attestd.traffic.fixture import decode_fixture, encode_fixture
from attestd.traffic.watch import Forward, UnusableRecording, Watch
from tests.traffic.scripted import ask, chat, claude, live, recorded, replaying, send


def text_of(reply):
    body = assemble("chat_completions", reply.body).response if isinstance(reply.body, str) else reply.body
    return body["choices"][0]["message"]["content"]


def conversation(*calls):
    """The exchanges of an agent that makes these tool calls, one after another."""
    request, exchanges = ask("go"), []
    for call in calls:
        exchanges.append((request, reply := chat(call=call)))
        message = reply["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}
        request = request | {"messages": [*request["messages"], message, result]}
    return [*exchanges, (request, chat("done"))]


def test_recordings_answer_once_each_in_any_order():
    watch = replaying(recorded((ask("a"), chat("1")), (ask("b"), chat("2")), (ask("a"), chat("3"))))
    assert [text_of(send(watch, ask(text))) for text in "baa"] == ["2", "1", "3"]
    assert watch.failure() is None
    assert send(watch, ask("a")).status == 422
    assert "an extra identical call" in watch.failure()
    assert "more model calls than the 3 recorded" in send(watch, ask("c")).body["error"]["message"]
    assert watch.trace().metadata.tool_calls_recorded is False


def test_an_unused_recording_fails_unless_allowed():
    content = recorded((ask("a"), chat("1")))
    assert "never asked for 1 of the 1" in replaying(content).failure()
    assert replaying(content, allow_unused=True).failure() is None


@pytest.mark.parametrize("size", [None, 1, 4])
def test_a_placeholder_becomes_what_this_run_sent(size):
    then, now = "ann@a.test at 2026-01-02T03:04:05Z", "bo@b.test at 2027-05-06T07:08:09.123+01:00"
    content = recorded((ask(f"mail\n{then}"), chat(f"Sent to {then}.", size=size)))
    assert not re.search(rb"ann|2026", content)
    assert text_of(send(replaying(content), ask(f"mail\n{now}"))) == f"Sent to {now}."


def test_what_the_model_came_up_with_reaches_the_agent():
    said = "Write to help@shop.test by 2027-03-04T10:00:00"
    watch = replaying(recorded((ask("when?"), chat(said, size=3)), (ask("when?", said), chat("ok"))))
    assert text_of(send(watch, ask("when?"))) == said
    assert send(watch, ask("when?", said.replace("help", "sales"))).outcome == "miss"
    assert send(watch, ask("when?", said)).outcome == "replayed"


def test_an_address_keeps_its_partner_for_the_whole_run():
    watch = replaying(recorded((ask("from a@a.test"), chat("1")), (ask("to a@a.test"), chat("2"))))
    send(watch, ask("from b@b.test"))
    assert "email address" in send(watch, ask("to c@c.test")).body["error"]["message"]
    assert send(watch, ask("to b@b.test")).outcome == "replayed"


def test_times_that_were_equal_by_chance_may_differ():
    watch = replaying(recorded((ask("2026-01-01T00:00:00", "2026-01-01T00:00:00"), chat("1"))))
    assert send(watch, ask("2027-01-01T00:00:00", "2027-01-01T00:00:01")).outcome == "replayed"


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("0b1f6c3e-52a7-4d09-9c11-7e5d2a40f8b6", "f3d9a1c0-6b2e-4e77-a0c4-19be8d7f5a23"),
        ("pyd_ai_16bbf9d63a2347fe966b6c13641e8455", "pyd_ai_5b42d0c0ec4044abad3bd2f0aa4b6d3f"),
        ("/private/var/folders/k2/x7_q/T/pytest-of-ann/pytest-4/a", "/tmp/pytest-of-ci/pytest-0/popen-gw1/a"),
        ("/tmp/tmpa_3kq9zx/a.txt", "/tmp/tmp77hd0bme/a.txt"),
    ],
)
def test_a_value_that_each_run_makes_up_may_differ(then, now, size):
    def calls(value):
        return [(ask(f"made\n{value}"), chat(f"See {value}.", size=size)), (ask(f"open {value}"), chat("ok"))]

    watch = replaying(content := recorded(*calls(then)))
    assert [text_of(send(watch, request)) for request, _ in calls(now)] == [f"See {now}.", "ok"]
    assert again(content, *calls(now)) is None


def again(content, *calls):
    watch = Watch("run", record="all", fixture=decode_fixture(content, ""))
    for number, call in enumerate(calls):
        live(watch, *call, start=number * 1000)
    return watch.new_fixture()


def test_a_uuid_keeps_its_partner_and_a_recorded_one_stands_for_itself():
    a, b, c, d = (str(uuid.UUID(int=number, version=4)) for number in range(4))
    content = recorded((ask(f"find {a}"), chat("1")), (ask(f"find {b}"), chat("2")), (ask(f"pay {a}"), chat("3")))
    watch = replaying(content)
    assert [text_of(send(watch, ask(f"find {each}"))) for each in (b, c)] == ["2", "1"]
    assert [send(watch, ask(f"pay {each}")).outcome for each in (b, d, c)] == ["miss", "miss", "replayed"]
    derived = [str(uuid.uuid5(uuid.NAMESPACE_DNS, name)) for name in "ab"]
    assert send(replaying(recorded((ask(derived[0]), chat("1")))), ask(derived[1])).outcome == "miss"


@pytest.mark.parametrize(
    "values",
    [
        ["ann@a.test", "bo@b.test"],
        ["2027-01-01T10:00", "2027-01-01T11:00"],
        [str(uuid.UUID(int=number, version=4)) for number in range(2)],
    ],
)
def test_recording_again_sees_that_the_model_picked_another_value(values):
    first, second = ((ask(" or ".join(values)), chat(call=("pick", {"which": each}))) for each in values)
    assert again(recorded(first), first) is None
    assert again(recorded(first), second) is not None


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize(
    ("told", "said"),
    [
        ("sk-{0} and sk-{1}", "It is sk-{1}."),
        ('{{"api_key": "{0}", "access_token": "{1}"}}', "It is {1}, not {0}."),
        ("https://a.test/?sig={0} https://a.test/?sig={1}", "See https://a.test/?sig={1}."),
    ],
)
def test_a_secret_that_the_model_repeats_is_not_stored_and_reaches_the_agent(told, said, size):
    def calls(*secrets):
        question, answer = told.format(*secrets), said.format(*secrets)
        return [(ask(question), chat(answer, size=size)), (ask(question, answer), chat(answer, size=size))]

    then, now = ["OLD1" * 5, "OLD2" * 5], ["NEW1" * 5, "NEW2" * 5]
    watch = replaying(content := recorded(*calls(*then)))
    assert b"OLD" not in content
    assert [text_of(send(watch, request)) for request, _ in calls(*now)] == [said.format(*now)] * 2
    assert "secret" not in str(watch.trace().metadata.recording_gaps)


def test_a_secret_that_cannot_be_put_back_is_a_gap():
    watch = replaying(recorded((ask("a"), chat("It is sk-" + "a1" * 10))))
    assert text_of(send(watch, ask("a"))) == "It is [redacted]"
    assert [gap.partial_message for gap in watch.trace().metadata.recording_gaps] == ["assistant"]


def test_a_member_that_its_name_marks_may_differ():
    content = recorded((ask("a", api_key="first words", conversation_id="one"), chat("1")))
    assert not re.search(rb'first words|"one"', content)
    assert send(replaying(content), ask("a", api_key="other words", conversation_id="two")).outcome == "replayed"


def test_a_conversation_that_the_server_keeps():
    url, first = "/v1/responses", {"model": "gpt-4o", "input": "a"}
    reply = {"id": "resp_1a2b3c4d5e", "object": "response", "output": []}
    watch = replaying(recorded((first, reply), (first | {"previous_response_id": reply["id"]}, reply), url=url))
    replayed_id = send(watch, first, url).body["id"]
    assert send(watch, first | {"previous_response_id": replayed_id}, url).outcome == "replayed"
    assert (replayed_id, watch.failure()) == ("resp_{{id_1}}", None)


def test_ids_must_repeat_in_the_same_places():
    watch = replaying(recorded((ask("call_11111111 call_22222222 call_11111111"), chat("1"))))
    assert send(watch, ask("call_33333333 call_44444444 call_44444444")).outcome == "miss"
    assert send(watch, ask("call_33333333 call_44444444 call_33333333")).outcome == "replayed"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (ask("x" * 500 + " refund B"), ["messages changed", "@ messages[0].content", 'xx refund A"', 'xx refund B"']),
        ({"model": "o3"}, ["model changed", '- "gpt-4o"', '+ "o3"']),
        ({"temperature": 0}, ["params changed", "@ temperature\n+ 0"]),
        ({"tools": [{"name": "t"}]}, ["tools changed"]),
        ({"messages": [{"role": "system", "content": "\x1b"}]}, ["system prompt changed"]),
    ],
)
def test_a_miss_shows_a_diff_against_the_nearest_recording(change, expected):
    request = ask("x" * 500 + " refund A")
    watch = replaying(recorded((ask("other", "things", n=2), chat("1")), (request, chat("2"))))
    message = send(watch, request | change).body["error"]["message"]
    assert [part for part in [*expected, "--- recording 1", "capture --refresh run"] if part not in message] == []
    assert len(message) < 600


def test_a_model_in_the_path_and_the_path_of_another_api_count():
    path = "/v1beta/models/{}:generateContent?key={}"
    content = recorded(({"contents": []}, {"candidates": []}), url=path.format("a", "secret-one"))
    assert b"secret-one" not in content
    assert send(watch := replaying(content), {"contents": []}, path.format("b", "two")).outcome == "miss"
    assert send(watch, {"contents": []}, path.format("a", "two")).outcome == "replayed"
    watch = replaying(recorded(({"input": "a"}, {"data": []}), url="/v1/embeddings"))
    assert "but the next recording is" in send(watch, {"input": "a"}, "/v1/moderations").body["error"]["message"]
    assert send(watch, {"input": "a"}, "http://127.0.0.1:1/base/v1/embeddings").outcome == "replayed"


def test_what_describes_the_machine_or_the_session_is_not_compared():
    def request(folder, result="Platform: linux"):
        system = f"You are Claude Code.\nWorking directory: {folder}\nBe brief.\ngitStatus: {folder}\nM file"
        nonce = f"<<<AGENT_OUTPUT_START:{folder * 32}>>>"
        user = {"user_id": f"user_{folder * 64}_account_{folder * 36}_session_{folder * 35}0"}
        return ask(nonce, [{"type": "tool_result", "content": result}], system=system, metadata=user)

    content = recorded((request("a"), claude("1")), url="/v1/messages")
    assert b"user_{{device_1}}_account_{{account_1}}_session_{{session_1}}" in content
    watch = replaying(content)
    assert send(watch, request("b", "Platform: darwin"), "/v1/messages").body["type"] == "error"
    assert send(watch, request("b"), "/v1/messages").outcome == "replayed"


def test_a_replay_has_the_recorded_durations_and_costs():
    fixture = json.loads(recorded((ask("a"), chat("1"))))
    fixture["exchanges"][0]["cost_usd"] = 0.25
    send(watch := replaying(json.dumps(fixture).encode()), ask("a"))
    assert (watch.trace().metadata.cost_usd, watch.trace().metadata.latency_ms) == (0.25, 500)
    assert watch.summary().live_cost_usd == 0


def test_recording_again_keeps_the_fixture_unless_something_changed():
    def again(text, size, duration):
        watch = Watch("run", record="all", fixture=old)
        live(watch, ask("at 2027-02-02T02:02:02Z"), chat(text, size=size), duration=duration)
        return watch.new_fixture()

    old = decode_fixture(recorded((ask("at 2026-01-01T01:01:01Z"), chat("due 2027-03-04T10:00", size=2))), "")
    assert again("due 2027-03-04T10:00", 5, 900) is None
    assert again("due 2027-03-05T10:00", 2, 500).exchanges[0].ended_ms == 500


def test_calls_at_the_same_time_are_stored_in_one_order():
    def requests(order):
        watch = Watch("run", record="all")
        for start, text in enumerate(order):
            live(watch, ask(text), chat(text), start=start)
        return [(each.request, each.response) for each in watch.new_fixture().exchanges]

    assert requests("abc") == requests("cab")


def test_record_modes():
    old = decode_fixture(recorded((ask("a"), chat("1"))), "")
    for mode, fixture, expected in [
        ("once", None, "live"),
        ("once", old, "replayed"),
        ("all", old, "live"),
        ("none", None, "miss"),
        (None, old, "live"),
    ]:
        send(watch := Watch(record=mode, fixture=fixture), ask("a"))
        assert watch.summary().records[0].outcome == expected


def test_auto_mode_forwards_only_a_miss_with_a_known_key():
    watch = replaying(recorded((ask("a"), chat("1"))), live_keys=["real", ""])
    assert isinstance(send(watch, ask("b"), credentials=["real"]), Forward)
    assert send(watch, ask("b"), credentials=["dummy", ""]).outcome == "miss"


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [({"status": 0}, "did not finish"), ({"truncated": True}, "did not finish"), ({"status": 401}, "HTTP 401")],
)
def test_a_failed_run_gives_no_fixture_unless_the_call_was_tried_again(outcome, cause):
    live(watch := Watch(record="all"), ask("a"), chat("hello", size=1)[:400], **outcome)
    with pytest.raises(UnusableRecording, match=cause):
        watch.new_fixture()
    live(watch, ask("a"), chat("hello", size=1), start=1000, truncated=True)  # hung up after the last event
    assert watch.new_fixture().exchanges[-1].response.status == 200


def test_a_long_history_is_stored_and_read_once(monkeypatch):
    calls = conversation(*(("step", {"n": number}) for number in range(120)))
    content = recorded(*calls)
    assert len(content) < 2.2 * len(recorded(*calls[:60]))
    assert encode_fixture(decode_fixture(content, "")) == content
    read, new_part = [], matching.Shaper._new_part
    monkeypatch.setattr(matching.Shaper, "_new_part", lambda *given: read.append(1) or new_part(*given))
    watch = replaying(content)
    assert {send(watch, request).outcome for request, _ in calls} == {"replayed"}
    assert len(read) < 4 * len(calls) + 10


def test_drafts():
    calls = conversation(("find", {"id": 1}), ("pay", {"order_id": "A", "sum": 1}), ("pay", {"order_id": "A"}))
    fixture = decode_fixture(recorded(*calls), "")
    ids = ["tools-called", "order-find-before-pay", "cardinality-find-per-id", "cardinality-pay-per-order_id"]
    assert [each.id for each in fixture.contracts] == [*ids, "cost-ceiling"]
    assert (fixture.contracts[3].spec["max"], fixture.contracts[4].spec["value"]) == (2, 0.0021)
    assert outcome_of(fixture) == "verified"
    for count, outcome, failures in [(4, "verified", ids[3:]), (2, "not_verified", [])]:
        watch = Watch(record="all")
        for number, call in enumerate(calls[:count]):
            live(watch, *call, start=number * 1000)
        fixture = watch.new_fixture(expect_fail=True)
        assert (outcome_of(fixture), fixture.verification.expected_failures) == (outcome, failures)
    unpriced = recorded((ask("a", model="own"), chat("1") | {"model": "own"}))
    assert outcome_of(decode_fixture(unpriced, "")) == "nothing_to_verify"


def test_spans_add_calls_that_the_model_did_not_make():
    def span(number, tool, **more):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
        listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        times = {"startTimeUnixNano": number * 10**9, "endTimeUnixNano": number * 10**9 + 10**6}
        return {"traceId": f"{number:032x}", "spanId": f"{number:016x}", "attributes": listed, **times, **more}

    watch = Watch()
    for number, call in enumerate(conversation(("pay", {}))):
        live(watch, *call, start=number * 1000)
    spans = [span(1, "log_in"), span(2, "pay", status={"code": 2}), span(3, "audit")]
    watch.add_spans(read_export(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()))
    trace = watch.trace()
    calls = [(step.name, bool(step.error)) for step in trace.steps if step.type == "tool_call"]
    assert calls == [("log_in", False), ("pay", True), ("audit", False)]
    assert trace.turns[0].step_indices == list(range(len(trace.steps)))


def test_a_version_1_fixture_replays_with_no_durations():
    fixture = json.loads(recorded((ask("a a@a.test"), chat("to a@a.test")))) | {"fixture_version": 1}
    for name in ("started_ms", "ended_ms", "cost_usd"):
        del fixture["exchanges"][0][name]
    fixture["exchanges"][0]["response"]["body"] = chat("to {{email_1}} or {{email_2}}", size=2)
    watch = replaying(b"\xef\xbb\xbf" + json.dumps(fixture, indent=2).replace("\n", "\r\n").encode())
    assert text_of(send(watch, ask("a b@b.test"))) == "to b@b.test or {{email_2}}"
    assert watch.trace().metadata.latency_ms is None


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b'"status": 200', b'"status": "200"', r"exchanges\[0\].response.status"),
        (b'"stream"', b'"straem"', r"unknown field `straem` - at `\$.exchanges\[0\]`"),
        (b'{\n  "contracts"', b'{\n<<<<<<< HEAD\n  "contracts"', r"f.json:2: invalid JSON"),
        (b'"fixture_version": 2', b'"fixture_version": 3, "new": 1', "reads 1 to 2"),
        (b'"stream"', b'"continues": {"messages": [0, 5]}, "stream"', r"exchanges\[0\].continues"),
        (b'"world"', b'"name": "b", "world"', "name"),
        (b'"run"', b'"\xe9"', "not UTF-8"),
    ],
)
def test_a_damaged_fixture_names_the_place(old, new, expected):
    with pytest.raises(FileProblem, match=expected):
        decode_fixture(recorded((ask("a"), chat("1"))).replace(old, new), "f.json")


@pytest.mark.parametrize(("second_start", "first_said"), [(0.01, "one"), (1000, "two")])
def test_only_calls_that_ran_side_by_side_are_read_in_their_recorded_order(second_start, first_said):
    watch = Watch("run", record="all")
    live(watch, ask("one"), chat("1"), start=0)
    live(watch, ask("two"), chat("2"), start=second_start)
    replay = replaying(encode_fixture(watch.new_fixture()))
    for text in ("two", "one"):
        send(replay, ask(text))
    assert json.loads(bytes(replay.trace().input)) == {"message": first_said}
