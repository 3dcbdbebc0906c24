"""Limits and bad input. The engine is shared, so every test also shows that it serves on."""

import json
import math

import pytest

from attestd.wire.limits import (
    MAX_ASSERTIONS,
    MAX_LINE_BYTES,
    MAX_NESTING,
    MAX_STEPS,
    MAX_TRACE_BYTES,
    SHORT_REPLY_BYTES,
)
from tests.support.engine import batch_params, outcome, request_line
from tests.support.traces import call, handover, run, says


def refusal(engine, trace, *checks, **more):
    error = engine.error("evaluate_batch", batch_params(trace, *checks, **more))
    return error["code"], error["message"]


def nested_agents(depth):
    step = call("leaf")
    for level in range(depth):
        step = handover(f"agent-{level}", step)
    return run("ok", step)


@pytest.mark.parametrize(
    ("line", "code", "request_id"),
    [
        (b"hello", -32700, None),
        (b'{"jsonrpc":"2.0","id":"x","method":"shutdown","params":{]', -32700, "x"),
        (b'{"jsonrpc":"2.0","id":4,"method":"\xff"}', -32700, 4),
        (b'[{"jsonrpc":"2.0","id":1,"method":"shutdown"}]', -32600, None),
        (b'{"jsonrpc":"1.0","id":2.5,"method":"shutdown"}', -32600, 2.5),
        (b'{"jsonrpc":"2.0","id":true,"method":"shutdown"}', -32600, None),
        (b'{"jsonrpc":"2.0"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":3,"method":1}', -32600, 3),
        (b'{"jsonrpc":"2.0","id":null,"method":"juggle"}', -32601, None),
        (b'{"jsonrpc":"2.0","id":5,"method":"evaluate_batch"}', 1001, 5),
        (b'{"jsonrpc":"2.0","id":6,"method":"query_drift","params":[1,2,3]}', 1002, 6),
        (b'{"jsonrpc":"2.0","id":7,"method":"initialize","params":{"protocol_version":1}}', 3003, 7),
    ],
)
def test_bad_lines(shared_engine, line, code, request_id):
    reply = shared_engine.exchange(line + b"\r\n")
    assert (reply["error"]["code"], reply["id"]) == (code, request_id)
    assert reply["error"]["data"].keys() == {"error_type", "retryable", "detail"}


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (run(schema_version=3), "unsupported schema_version"),
        (run(trace_id=" "), "trace missing required field: trace_id"),
        ({"trace_id": "t"}, "trace missing required field: output"),
        (run(output={}), "trace output must be a non-empty JSON object"),
        (run(output="text"), "trace output must be a non-empty JSON object"),
        (run("ok", {"type": "tool_call"}), "trace step missing required field: name"),
        (run("ok", call(" ")), "trace step missing required field: name"),
        (run("ok", handover("a", call("x"), call("pay", type="tool"))), "trace step 'pay' has invalid type"),
        (run("ok", call("a", retry_of=0)), "trace step 0 retry_of"),
        (run(turns=[{"index": 0, "step_indices": [0]}]), "trace turn 0 references"),
        (run(handoffs=[{"from_agent": "a", "to_agent": "b", "step_index": -1}]), "trace handoff 0 references"),
        (run("ok", handover("a", output={})), "trace output must be a non-empty JSON object: in steps[0].sub_trace"),
        (run(metadata={"cost_usd": "free"}), "invalid evaluate_batch params: Expected"),
        (nested_agents(6), "trace nesting depth 6 exceeds maximum 5"),
        (run("ok", handover("a", *[call("x")] * (MAX_STEPS + 1))), "trace exceeds max steps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_traces(shared_engine, trace, message):
    code, found = refusal(shared_engine, trace)
    assert (code, found[: len(message)]) == (1001, message)


def test_the_limits_themselves_are_accepted(shared_engine):
    for trace in (nested_agents(5), run("ok", *[call("x")] * MAX_STEPS)):
        assert shared_engine.outcomes(trace, says("ok")) == ["pass"]
    assert len(shared_engine.rows(run(), *[says("lyon")] * MAX_ASSERTIONS)) == MAX_ASSERTIONS


def test_bad_batches(shared_engine):
    assert refusal(shared_engine, run(), *[says("x")] * (MAX_ASSERTIONS + 1))[0] == 1002
    assert refusal(shared_engine, run(), budget={"max_cost_usd": -0.5})[0] == 1002
    for ids in (["é" * 129], ["a", "a"]):
        assertions = [{"assertion_id": name, "type": "plugin"} for name in ids]
        assert refusal(shared_engine, run(), assertions=assertions)[0] == 1002


@pytest.mark.parametrize("extra", [None, math.nan, -math.inf])
def test_trace_size_counts_the_bytes_as_sent(shared_engine, extra):
    def padded(size):
        trace = run("ok", input=[extra, ""])
        return run("ok", input=[extra, "." * (size - len(json.dumps(trace)))])

    assert shared_engine.outcomes(padded(MAX_TRACE_BYTES), says("ok")) == ["pass"]
    assert refusal(shared_engine, padded(MAX_TRACE_BYTES + 1))[1].startswith("trace exceeds max size")


def test_line_size_is_exact_and_the_id_may_come_last(shared_engine):
    def line(size):
        return b'{"jsonrpc":"2.0","method":"juggle","params":{"id":1}'.ljust(size - 9) + b',"id":42}\r\n'

    assert shared_engine.exchange(line(MAX_LINE_BYTES))["error"]["code"] == -32601
    reply = shared_engine.exchange(line(MAX_LINE_BYTES + 1))
    assert (reply["id"], reply["error"]["data"]["error_type"]) == (42, "REQUEST_TOO_LARGE")


@pytest.mark.parametrize("depth", [MAX_NESTING - 1, MAX_NESTING, 900, 5000, 200_000])
def test_nesting(shared_engine, depth):
    recursive = "schema", {"target": "output.message", "schema": {"items": {"$ref": "#"}}}
    line = request_line("evaluate_batch", batch_params(run("@"), recursive, says("[]")), 9)
    reply = shared_engine.exchange(line.replace(b'"@"', b"[" * depth + b"]" * depth))
    assert reply["id"] == 9
    if depth < MAX_NESTING:  # the output object is the first level
        assert [row["status"] for row in reply["result"]["results"]] == ["pass", "pass"]
    else:
        assert "nested deeper" in reply["error"]["message"]


def test_a_trace_is_repaired_but_a_spec_is_not(shared_engine):
    trace = run("cut \ud83d", call("mean", {"of": math.nan}))
    null_args = "schema", {"target": "steps[?name=='mean'].args.of", "schema": {"type": "null"}}
    limit = "constraint", {"field": "steps.length", "operator": "lt", "value": math.inf}
    rows = shared_engine.rows(trace, says("cut \ufffd"), null_args, says("\ud83d"), limit, says("x", soft=math.nan))
    assert list(map(outcome, rows)) == ["pass", "hard_fail", "spec_error", "spec_error", "spec_error"]
    assert "invalid input" in rows[2]["explanation"]


def test_bytes_that_are_not_utf_8(shared_engine):
    line = request_line("evaluate_batch", batch_params(run("caf@"), says("caf\ufffd"), says("caf@")))
    rows = shared_engine.exchange(line.replace(b"@", b"\xe9"))["result"]["results"]
    assert list(map(outcome, rows)) == ["pass", "spec_error"]


def test_notifications_are_never_answered(shared_engine):
    shared_engine.send(b'\n \n{"jsonrpc":"2.0","method":"juggle"}\n{"jsonrpc":"2.0","method":"evaluate_batch"}\n')
    assert shared_engine.outcomes(run(), says("lyon")) == ["pass"]


def test_a_hundred_wordy_failures_fit_a_short_line(shared_engine):
    checks = [says(f"{number} " + "\x01語" * 400) for number in range(100)]
    shared_engine.send(request_line("evaluate_batch", batch_params(run("\x02語" * 5000), *checks)))
    line = shared_engine.reader.readline()
    assert len(line) < SHORT_REPLY_BYTES
    assert [row["status"] for row in json.loads(line)["result"]["results"]] == ["hard_fail"] * 100


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("key", ["steps", "name", "args", "cost_usd", "sub_trace", "message", "id", "trace"])
def test_a_repeated_key_in_a_trace_is_refused(shared_engine, key, separators):
    inner = run("ok", call("pay", {"id": 7}), metadata={"cost_usd": 1})
    trace = run("ok", {"type": "agent_call", "name": "billing", "sub_trace": inner})
    reads_args = "content", {"target": "steps[?name=='pay'].args", "check": "contains", "value": "7"}
    request = {"jsonrpc": "2.0", "method": "evaluate_batch", "params": batch_params(trace, says("ok"), reads_args)}
    line = json.dumps(request, separators=separators)
    once = f'"{key}"{separators[1]}'
    value = json.JSONDecoder().raw_decode(line, line.rindex(once) + len(once))[0]
    place = line.index(once) if key == "message" else line.rindex(once)
    twice = f"{line[:place]}{once}{json.dumps(value, separators=separators)},{line[place:]}"
    sound, refused = (shared_engine.exchange(f'{text[:-1]},"id":1}}\n'.encode()) for text in (line, twice))
    assert "result" in sound
    assert (refused["error"]["code"], f"duplicate key '{key}'" in refused["error"]["message"]) == (1001, True)


@pytest.mark.parametrize("number", [math.nan, -math.inf, {"$nonfinite": "Infinity"}])
def test_a_non_finite_number_stays_in_a_payload_and_is_no_figure(shared_engine, number):
    trace = run({"cost_usd": number}, metadata={"cost_usd": number, "latency_ms": 5})
    anything = "schema", {"target": "output.message", "schema": True}
    limits = [("constraint", {"field": f"metadata.{name}", "operator": "lt", "value": 9}) for name in trace["metadata"]]
    assert shared_engine.outcomes(trace, anything, *limits) == ["hard_fail", "missing_evidence", "pass"]
    assert shared_engine.outcomes(run(), ("schema", anything[1] | {"schema": {"const": number}})) == ["spec_error"]


def test_a_row_has_a_label_from_its_spec(shared_engine):
    loop = "trace", {"max_repetitions": 2, "check": "loop_detection", "tool": "pay"}
    labels = [row["label"] for row in shared_engine.rows(run(), says("lyon", soft=True), loop, says("x" * 500))]
    assert labels[:2] == ['output.message contains "lyon" (soft)', 'loop_detection "pay" max_repetitions=2']
    assert len(labels[2]) == 80


def test_drift_is_not_looked_up_for_an_id_that_no_assertion_can_have(shared_engine):
    assert shared_engine.result("query_drift", {"assertion_id": "a" * 256})["report"]["count"] == 0
    assert shared_engine.error("query_drift", {"assertion_id": "a" * 257})["code"] == 1002
