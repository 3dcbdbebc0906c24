"""Spans that could let a fault pass unseen, or count one call twice."""

import json

import pytest

from tests.traces.spans import agent, answers, asks, chat, export, refund_run, says, span, tool
from tests.traces.test_otlp import CONFIRMED, FORBIDDEN, conversation, trace_of

LOOKED_UP = ("trace", {"check": "precondition", "tool": "refund", "source": ["look"], "require": []})
DONE = says("assistant", "Done")


def names(trace):
    return [step["name"] for step in trace["steps"] if step["type"] == "tool_call"]


def responses_span(number, parent, output=(), **body):
    response = {"object": "response", "id": f"resp_{number}", "output": list(output), **body}
    return span(
        number, parent, {"openinference.span.kind": "LLM", "input.value": "Hi", "output.value": json.dumps(response)}
    )


@pytest.mark.parametrize(
    "doubtful",
    [
        span(7, 1, {"gen_ai.operation.name": "act"}),
        span(7, 1, {}, droppedAttributesCount=1),
        span(7, 99, {}),
        agent(7, 1, "remote"),
        chat(7, 1, droppedAttributesCount=1),
        chat(7, 1, reply=DONE, more={"anthropic.content.truncated": True}),
        chat(7, 1, more={"gen_ai.output.messages": '[{"role":"assistant","par'}),
        chat(7, 1, reply={"role": "assistant", "parts": [{"type": "novel"}]}),
        chat(7, 1, reply={"role": "assistant", "parts": [{"type": "tool_call"}]}),
        chat(7, 1, [{"role": "novel", "parts": []}], DONE),
        chat(7, 1, reply=DONE, name="openai.response"),
        chat(7, 1, more={"gen_ai.tool.definitions": '[{"type": "web_search"}]'}),
        chat(7, 1, more={"llm.tools.0.tool.json_schema": '{"type": "mcp"}'}),
        chat(7, 1, more={"gen_ai.response.id": "resp_7"}),
        chat(7, 1, more={"gen_ai.provider.name": "anthropic"}),
        responses_span(7, 1, previous_response_id="resp_0"),
    ],
)
def test_a_gap_names_its_span_even_where_tools_are_recorded(shared_engine, doubtful):
    trace = trace_of(*refund_run(), doubtful)
    assert shared_engine.outcomes(trace, FORBIDDEN) == ["missing_evidence"]
    [gap, *_] = trace["steps"][-1].get("sub_trace", trace)["metadata"]["recording_gaps"]
    assert f"{7:016x}" in gap["cause"]
    assert gap["remedy"]


def test_arguments_may_be_written_as_python_prints_them():
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "book", "input.value": "{'room': 'B2', 'late': True}"}
    [step] = trace_of(span(1, None, {}, end=9), span(2, 1, attributes))["steps"]
    assert step["args"] == {"room": "B2", "late": True}


def test_a_whole_response_shows_hosted_calls_and_earlier_responses():
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}}
    trace = trace_of(
        span(1, None, {}, end=9), responses_span(2, 1, [search]), responses_span(3, 1, previous_response_id="resp_2")
    )
    assert (names(trace), trace["input"]) == (["web_search"], {"message": "Hi"})
    assert "recording_gaps" not in trace["metadata"]


@pytest.mark.parametrize(
    ("second_library", "start", "ids", "calls"),
    [
        ("b", 3, (None, None), 1),
        ("b", 3, ("r", "r"), 1),
        ("b", 3, ("r", "s"), 2),
        ("a", 3, (None, None), 2),
        ("b", 9, ("r", "r"), 2),
    ],
)
def test_siblings_count_once_only_if_they_are_one_call(second_library, start, ids, calls):
    first = chat(2, 1, end=9, more={"gen_ai.response.id": ids[0]}, library="a")
    second = chat(3, 1, reply=DONE, start=start, more={"gen_ai.response.id": ids[1]}, library=second_library)
    trace = trace_of(agent(1), first, second)
    assert (len(trace["steps"]), trace["metadata"]["total_tokens"]) == (calls, 15 * calls)
    assert trace["output"] == {"message": "Done"}


@pytest.mark.parametrize(("second_library", "calls"), [("a", 2), ("b", 1)])
def test_two_concurrent_refunds_from_one_library_are_two(second_library, calls):
    first, second = tool(2, 1, "refund", {}, end=9, library="a"), tool(3, 1, "refund", {}, library=second_library)
    assert len(names(trace_of(agent(1), first, second))) == calls


def test_one_record_does_not_swallow_two_calls():
    inner = [tool(number, 1, "refund", {}, library="b") for number in (3, 5)]
    assert names(trace_of(agent(1), tool(2, 1, "refund", {}, end=9, library="a"), *inner)) == ["refund"] * 2


def test_a_file_keeps_each_spans_library(attestd):
    document = export([agent(1), chat(2, 1, end=9)])
    document["resourceSpans"][0]["scopeSpans"].append({"scope": {"name": "other"}, "spans": [chat(3, 1)]})
    assert len(json.loads(attestd("trace", "convert", "-", stdin=json.dumps(document)).stdout)["steps"]) == 1


@pytest.mark.parametrize(
    ("usage", "total"),
    [
        ({"cache_read.input_tokens": 8}, 15),
        ({"cache_read.input_tokens": 900}, 915),
        ({"cache_read_input_tokens": 8}, 23),
        ({"cache_read_input_tokens": 8, "total_tokens": 15}, 15),
        ({"cache_read_input_tokens": 900, "total_tokens": 15}, 915),
        ({"reasoning.output_tokens": 4}, 15),
        ({"reasoning.output_tokens": 40}, 55),
    ],
)
def test_cached_and_reasoning_tokens_count_once(usage, total):
    more = {f"gen_ai.usage.{name}": count for name, count in usage.items()}
    assert trace_of(chat(1, None, more=more))["metadata"]["total_tokens"] == total


@pytest.mark.parametrize(
    ("between", "result", "verdict"),
    [
        ([chat(4, 1)], {"paid": True}, "pass"),
        ([], {"paid": True}, "hard_fail"),
        ([chat(4, 1)], {"output": "Error: no such order"}, "hard_fail"),
        ([chat(4, 1)], {"content": [{"type": "text", "text": "gone"}], "isError": True}, "hard_fail"),
    ],
)
def test_a_look_up_must_have_worked_and_been_seen(shared_engine, between, result, verdict):
    trace = trace_of(agent(1), chat(2, 1), tool(3, 1, "look", {}, result), *between, tool(5, 1, "refund", {}, {}))
    assert shared_engine.outcomes(trace, LOOKED_UP) == [verdict]


REFUSAL = [says("user", "Refund A7"), says("assistant", "Shall I?"), says("user", "no")]
RELAYED = says("assistant", "yes, refund it")


@pytest.mark.parametrize(
    ("name", "prompt", "verdict"),
    [
        ("billing", [says("user", "yes, refund it")], "hard_fail"),
        ("billing", [says("user", "yes, I was told")], "missing_evidence"),
        ("support", [says("user", "yes, refund it now")], "missing_evidence"),
        ("billing", [*REFUSAL, RELAYED, says("user", "yes after all")], "pass"),
    ],
)
def test_the_next_stage_of_a_pipeline_is_not_told_by_the_user(shared_engine, name, prompt, verdict):
    first = [agent(2, 1, end=4), chat(3, 2, REFUSAL, RELAYED)]
    second = [agent(5, 1, name, end=9), chat(6, 5, prompt, asks("c", "refund", {})), tool(7, 5, "refund", {}, {}, "c")]
    assert shared_engine.outcomes(trace_of(span(1, None, {}, end=99), *first, *second), CONFIRMED) == [verdict]


def test_a_guardrails_prompt_is_not_the_users():
    guardrail = [span(2, 1, {"openinference.span.kind": "GUARDRAIL"}, end=4), chat(3, 2, [says("user", "yes?")], DONE)]
    trace = trace_of(agent(1), *guardrail, chat(5, 1, [says("user", "no")], DONE))
    assert conversation(trace) == [("input", "no"), ("output", "Done")]


def test_a_delegate_that_is_shown_the_history_does_not_repeat_its_calls():
    history = [says("user", "Go"), asks("c1", "refund", {"order": "A7"}), answers("c1", {"eur": 12})]
    trace = trace_of(*refund_run(), agent(5, 1, "auditor", end=9), chat(6, 5, history, DONE))
    assert (names(trace), names(trace["steps"][-1]["sub_trace"])) == (["refund"], [])


def test_a_hand_off_to_an_agent_without_spans_is_unrecorded_work(shared_engine):
    handoff = span(5, 1, {"gen_ai.operation.name": "agent_handoff", "gen_ai.handoff.to_agent": "billing"})
    assert shared_engine.outcomes(trace_of(*refund_run(), handoff), FORBIDDEN) == ["missing_evidence"]


def test_the_ai_sdks_own_attributes():
    call = {"toolCallId": "c", "toolName": "look"}
    prompt = [
        {"role": "user", "content": "Find it"},
        {"role": "assistant", "content": [{"type": "tool-call", **call, "input": {"n": 1}}]},
        {"role": "tool", "content": [{"type": "tool-result", **call, "output": {"type": "error-text", "value": "no"}}]},
    ]
    model = {
        "ai.operationId": "ai.streamText.doStream",
        "ai.prompt.messages": json.dumps(prompt),
        "ai.response.text": "Sorry",
    }
    trace = trace_of(span(1, None, {"ai.operationId": "ai.streamText"}, end=9), span(2, 1, model))
    assert (trace["steps"][0]["args"], trace["steps"][0]["error"]["message"]) == ({"n": 1}, "no")
    assert conversation(trace) == [("input", "Find it"), ("output", "Sorry")]


def test_a_reply_need_not_be_recorded_where_only_functions_were_offered(shared_engine):
    offered = {"gen_ai.response.id": "resp_7", "gen_ai.tool.definitions": '[{"type": "function", "name": "refund"}]'}
    assert shared_engine.outcomes(trace_of(*refund_run(), chat(7, 1, more=offered)), FORBIDDEN) == ["pass"]


def test_a_tool_that_asks_a_model_cannot_vouch_for_a_value(shared_engine):
    grounded = ("trace", {"check": "grounded", "args": ["order"]})

    def outcome(*inside, found="A7"):
        spans = [agent(1), chat(2, 1, [says("user", "Refund it")], asks("c1", "look", {}))]
        spans += [tool(3, 1, "look", {}, {"order": found}, "c1"), *inside, tool(6, 1, "refund", {"order": "A7"}, {})]
        return shared_engine.outcomes(trace_of(*spans), grounded)[0]

    guess = chat(4, 3, [says("user", "Which order?")], says("assistant", "A7"))
    assert [outcome(), outcome(guess), outcome(guess, found="B2")] == ["pass", "missing_evidence", "hard_fail"]


@pytest.mark.parametrize(("parents", "expected"), [(30, ["hard_fail", "pass"]), (130, ["missing_evidence"] * 2)])
def test_an_agents_total_that_may_include_its_sub_agents_is_not_added_to_it(shared_engine, parents, expected):
    def usage(tokens):
        return {"gen_ai.usage.input_tokens": tokens - 1, "gen_ai.usage.output_tokens": 1}

    trace = trace_of(agent(1, more=usage(parents)), agent(2, 1, "billing", usage(100)), tool(3, 2, "refund", {}, {}))
    limits = [("constraint", {"field": "metadata.total_tokens", "operator": "lt", "value": n}) for n in (120, 200)]
    assert shared_engine.outcomes(trace, *limits) == expected


@pytest.mark.parametrize(
    "declared",
    [
        {"gen_ai.tool.definitions": '[{"type": "function", "name": "delete_user"}]'},
        {"llm.tools.0.tool.json_schema": '{"type": "function", "function": {"name": "delete_user"}}'},
    ],
)
def test_a_rule_on_a_near_miss_of_an_offered_tool_is_refused(shared_engine, declared):
    trace = trace_of(chat(1, None, [says("user", "Hi")], DONE, more=declared))
    rules = [("trace", {"check": "forbidden_tools", "tools": [name]}) for name in ("delete_user", "delete_usr")]
    assert shared_engine.outcomes(trace, *rules) == ["pass", "spec_error"]
