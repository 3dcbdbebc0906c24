"""Parts of a record that a check could overlook, and then pass."""

import json

import pytest

from attest import Trace
from attestd.traces.records import Record
from attestd.traces.runs import read_run
from attestd.wire.values import encode
from tests.checks.support import on_calls, text

NO_REFUND = on_calls("forbidden_tools", tools=["refund"])
NO_FAILURE = on_calls("failure_streak", max=0)
REFUND = {"type": "tool_call", "name": "refund", "args": {"id": 1}}
LOOK = {"type": "tool_call", "name": "look", "args": {}}
MODEL = {"type": "llm_call", "name": "model"}
USER = {"role": "user", "content": "Hi"}


def trace(*steps, **members):
    return {"trace_id": "t", "schema_version": 2, "output": {"message": "ok"}, "steps": list(steps), **members}


def delegation(agent, *steps, **members):
    return {"type": "agent_call", "name": agent, "sub_trace": trace(*steps, agent_id=agent, **members)}


def from_file(record, error_pattern=None):
    return json.loads(encode(read_run(Record("runs.json", 1, json.dumps(record).encode()), error_pattern).trace))


ROUTES = {
    "wire": lambda given: given,
    "wire, repaired": lambda given: given | {"input": float("nan")},
    "file": from_file,
    "file, wrapped": lambda given: from_file({"trace": given}),
    "client": lambda given: Trace.from_dict(given).to_dict(),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_an_unknown_member_is_a_gap_only_if_it_could_hold_a_call(shared_engine, route):
    hiding = [
        trace(LOOK | {"subTrace": trace(REFUND)}),
        *(trace(LOOK | {name: [REFUND]}) for name in ("children", "tool_calls", "steps")),
        trace(LOOK, LOOK | {"name": "agent", "children": [LOOK]}),
        trace(MODEL | {"tool_calls": [REFUND]}),
        trace(delegation("billing", LOOK, tool_calls=[REFUND])),
        trace(turns=[{"index": 0, "steps": [REFUND]}]),
        trace(tools_used=["refund"]),
    ]
    harmless = [
        trace(LOOK | {"duration_ms": 3, "tags": ["a"], "agent_id": None, "notes": [REFUND], "metadata": [REFUND]}),
        trace(MODEL | {"tool_calls": [LOOK]}, LOOK, tools_used=["look"], available_tools=["refund"]),
    ]
    outcomes = [shared_engine.outcomes(route(each), NO_REFUND)[0] for each in hiding + harmless]
    assert outcomes == ["missing_evidence"] * len(hiding) + ["pass"] * len(harmless)


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({"tools_used": ["refund"]}, "missing_evidence"),
        ({"stats": {"toolNames": ["refund"]}}, "missing_evidence"),
        ({"last_tool": "refund"}, "missing_evidence"),
        ({"tools": ["refund"], "expected_tools": ["refund"], "tags": ["refund"], "tool_mode": "strict"}, "pass"),
    ],
)
def test_names_of_tools_beside_a_transcript(shared_engine, beside, expected):
    record = {"messages": [USER, {"role": "assistant", "content": "Done"}], **beside}
    assert shared_engine.outcomes(from_file(record), NO_REFUND) == [expected]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("Error: timeout", "hard_fail"),
        ({"output": "Error: timeout"}, "hard_fail"),
        ({"result": "{'error': 'no'}"}, "hard_fail"),
        ({"isError": True, "content": []}, "hard_fail"),
        ("Error rate: 0.2%", "pass"),
        ({"line": "Error: timeout", "error": None}, "pass"),
    ],
)
def test_a_result_can_show_a_failure_in_any_trace(shared_engine, result, expected):
    assert shared_engine.outcomes(trace(LOOK | {"result": result}), NO_FAILURE) == [expected]
    assert shared_engine.outcomes(trace(LOOK | {"result": result, "succeeded": True}), NO_FAILURE) == ["pass"]


@pytest.mark.parametrize(
    ("result", "expected"), [("Error: on line 3", "pass"), ("BAD", "hard_fail"), ('{"error": "no"}', "hard_fail")]
)
def test_a_pattern_replaces_only_the_rule_for_text(shared_engine, result, expected):
    asks = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": "{}"}}]}
    messages = [USER, asks, {"role": "tool", "tool_call_id": "1", "content": result}]
    for given in (
        from_file(messages, "^BAD"),
        from_file(trace(LOOK | {"result": result}), "^BAD"),
        Trace.from_messages(messages, error_pattern="^BAD").to_dict(),
    ):
        assert shared_engine.outcomes(given, NO_FAILURE) == [expected]


def test_known_text_beside_an_unknown_block_decides_only_what_more_text_could_not_change(shared_engine):
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Hello"}, {"type": "card", "text": "secret"}]}
    given = Trace.from_messages([USER, reply]).to_dict()
    for check, value, expected in [
        ("not_contains", "secret", "missing_evidence"),
        ("contains", "secret", "missing_evidence"),
        ("not_contains", "hello", "hard_fail"),
        ("contains", "hello", "pass"),
    ]:
        said = on_calls("messages", role="assistant", content={"check": check, "value": value})
        targets = [text(check, target, value) for target in ("output", "output.message")]
        assert shared_engine.outcomes(given, said, *targets) == [expected] * 3
    users = on_calls("messages", role="user", content={"check": "not_contains", "value": "secret"})
    assert shared_engine.outcomes(given, users) == ["pass"]


def test_spoken_words_count_beside_written_ones(shared_engine):
    given = from_file([USER, {"role": "assistant", "content": "Hello", "audio": {"transcript": "secret"}}])
    assert shared_engine.outcomes(given, text("not_contains", "output.message", "secret")) == ["hard_fail"]


@pytest.mark.parametrize("wrap", [str, lambda value: {"output": value}])
def test_json_in_a_text_is_searched_without_its_escapes(shared_engine, wrap):
    given = trace(LOOK | {"result": wrap(json.dumps({"owner": "José"}))})
    assert shared_engine.outcomes(given, text("not_contains", "steps[?name=='look'].result", "josé")) == ["hard_fail"]


@pytest.mark.parametrize(("sent", "expected"), [('{"eur": 90', "missing_evidence"), ("plain words", "pass")])
def test_a_schema_does_not_pass_broken_arguments(shared_engine, sent, expected):
    small = ("schema", {"target": "steps[?name=='look'].args", "schema": {"properties": {"eur": {"maximum": 5}}}})
    assert shared_engine.outcomes(trace(LOOK | {"args": {"raw_arguments": sent}}), small) == [expected]


def test_a_hand_off_counts_on_any_step(shared_engine):
    members = {"agent_id": "desk", "handoffs": [{"from_agent": "desk", "to_agent": "billing", "step_index": 0}]}
    allowed = ("trace_tree", {"check": "follows_transitions", "transitions": [["desk", "mail"]]})
    assert shared_engine.outcomes(trace(LOOK, **members), NO_REFUND, allowed) == ["missing_evidence", "hard_fail"]
    assert shared_engine.outcomes(trace(LOOK, MODEL | {"agent_id": "billing"}, **members), NO_REFUND) == ["pass"]


def test_one_recorded_run_of_an_agent_does_not_speak_for_its_others(shared_engine):
    turns = [{"index": 0, "output": {"message": "ok"}}]
    known = delegation("billing", metadata={"cost_usd": 0.1}, turns=turns)
    called = {"type": "agent_call", "name": "billing"}
    cheap = ("constraint", {"field": "metadata.cost_usd", "operator": "lt", "value": 1, "agent": "billing"})
    quiet = on_calls("messages", role="assistant", content={"check": "not_contains", "value": "no"}, agent="billing")
    assert shared_engine.outcomes(trace(known), cheap, quiet) == ["pass"] * 2
    for others in ([called], [delegation("billing", MODEL)]):
        assert shared_engine.outcomes(trace(known, *others), cheap, quiet) == ["missing_evidence"] * 2
    assert shared_engine.outcomes(trace(known, called, MODEL | {"agent_id": "billing"}), cheap) == ["missing_evidence"]
