import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.server.framing import LineSplitter
from attestd.wire.messages import BatchParams
from attestd.wire.requests import Request, Unreadable, read_request
from tests.support.engine import batch_params, request_line
from tests.support.json_values import json_values
from tests.support.traces import call, run, says

LIMIT = 12


@given(st.lists(st.text("ab \r", max_size=2 * LIMIT)), st.integers(1, 40))
def test_lines_do_not_depend_on_how_bytes_arrive(lines, size):
    stream = "\n".join(lines).encode()
    splitter = LineSplitter(LIMIT)
    chunks = [*(stream[start : start + size] for start in range(0, len(stream), size)), b""]
    found = [line for chunk in chunks for line in splitter.feed(chunk)]

    expected = [None if len(line.removesuffix("\r")) > LIMIT else line.encode() for line in lines]
    assert [None if isinstance(line, Unreadable) else bytes(line).removesuffix(b"\n") for line in found] == [
        line for line in expected if line is None or line.strip()
    ]


@given(st.data())
def test_a_damaged_request_is_read_or_refused(data):
    line = bytearray(request_line("evaluate_batch", batch_params(run("é", call("f", {"n": 1.5})), says("x"))))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(line)))
        pieces = st.binary(max_size=3) | st.sampled_from([b"NaN", b"\\ud800", b"1e999", b'"', b"[", b"null"])
        line[at : at + data.draw(st.integers(0, 9))] = data.draw(pieces)
    assert isinstance(read_request(bytes(line)), Request | Unreadable)


@given(json_values, st.integers() | st.text(), st.booleans())
def test_the_id_of_a_broken_line_is_found_at_either_end(params, request_id, first):
    members = [
        f'"id": {json.dumps(request_id)}',
        '"jsonrpc": "2.0"',
        f'"params": {{"id": 0, "x": {json.dumps(params)} oops}}',
    ]
    refused = read_request(("{" + ", ".join(members if first else members[::-1]) + "}").encode())
    assert (refused.refusal.code, refused.id) == (-32700, request_id)


_NULLS = st.dictionaries(st.sampled_from(["agent_id", "metadata"]), st.none())
_MEMBERS = ["trace", "steps", "sub_trace", "name", "args", "error", "message", "turns", "index", "to_agent", "model"]


@given(_NULLS, _NULLS, st.sampled_from(_MEMBERS), st.sampled_from([(",", ":"), (", ", ": "), (", ", ":")]))
def test_nulls_hide_no_repeated_or_unknown_member(in_trace, in_step, key, separators):
    step = {"type": "tool_call", "name": "pay", "args": 1, "error": {"message": "no"}, **in_step}
    inner = {"steps": [step], "turns": [{"index": 0}], "metadata": {"model": "m"}, "parent_trace_id": None}
    inner["handoffs"] = [{"from_agent": "a", "to_agent": "b", "step_index": 0}]
    trace = {**in_trace, "steps": [{"type": "agent_call", "name": "b", "sub_trace": inner}]}
    request = {"jsonrpc": "2.0", "id": 1, "method": "evaluate_batch", "params": {"trace": trace}}
    line = json.dumps(request, separators=separators)
    place = line.rindex(name := f'"{key}"{separators[1]}')
    value = json.JSONDecoder().raw_decode(line, place + len(name))[0]

    def read(added=""):
        return read_request(f"{line[:place]}{added}{line[place:]}\r\n".encode())

    assert isinstance(read().params, BatchParams)
    assert bool(read().trace_as_sent) == (separators == (", ", ":"))
    assert f"duplicate key '{key}'" in str(read(f"{name}{json.dumps(value)},").params)
    if key in ("steps", "sub_trace", "name", "index"):
        assert b"tool_calls" in bytes(read('"tool_calls":[{"name":"x"}],').trace_as_sent)


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize(
    "growing",
    [
        {"step": {"ended_at_ms": "1e15"}},
        {"trace": {"metadata": {"cost_usd": "1e-5", "latency_ms": "1e9"}}},
        {"params": {"test": {"budgets": [{"max_cost_usd": 1}] * 9}}},
        {"params": {"test": {"charges": [{"usage": {"cost_usd": 0.25, "retry_cost_usd": 0.25}}]}}},
    ],
)
def test_what_encoding_adds_cannot_make_up_for_a_repeated_key(growing, separators):
    for repeats, length in itertools.product(range(1, 9), range(130)):
        names = {"x" * n: "w" * length for n in range(1, repeats + 1)}
        step = {"type": "tool_call", **names, "name": "ok", **growing.get("step", {})}
        params = {"trace": {"steps": [step], **growing.get("trace", {})}, **growing.get("params", {})}
        line = json.dumps({"jsonrpc": "2.0", "method": "evaluate_batch", "params": params}, separators=separators)
        line = re.sub(r'"(1e-?\d+)"', r"\1", re.sub('"x+"', '"name"', line))
        assert "duplicate key 'name'" in str(read_request(line.encode()).params)
