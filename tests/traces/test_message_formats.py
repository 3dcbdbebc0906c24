"""Formats that no installed framework writes in these tests, prices, and what holds for every format."""

import copy
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest
from google import genai

from attest import AnthropicAdapter, GeminiAdapter, OllamaAdapter, OpenAIAdapter, Trace
from attestd.traces.bills import Bill
from attestd.traces.states import trace_from_state
from attestd.wire.values import encode
from tests.support.agent_model import Reply
from tests.support.provider import ScriptedProvider, Verbatim

# mini-swe-agent 2 wrote this, for scripted replies.
MINI = json.loads(Path(__file__).with_name("mini_swe_agent.json").read_text())
FIND = '{"name": "find", "arguments": {"n": 1}}'
USE = {"toolCallId": "1", "input": {"n": 1}}
TEXT = {"type": "text", "value": "x"}
ITEM = {"type": "function_call", "callId": "1", "name": "find", "arguments": '{"n": 1}'}
ITEM_RESULT = {"type": "function_call_result", "callId": "1", "name": "find", "output": {"type": "text", "text": "x"}}


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def turns(*pairs):
    return [{"from": speaker, "value": value} for speaker, value in pairs]


def ui(*parts):
    return [{"role": "user", "parts": [{"type": "text", "text": "Go"}]}, {"role": "assistant", "parts": list(parts)}]


# In each, the user says "Go", `find` is called with {"n": 1} and gives "x", and the answer is "Done".
RUNS = {
    "sharegpt": turns(("human", "Go"), ("function_call", FIND), ("observation", "x"), ("gpt", "Done")),
    "hermes": turns(
        ("human", "Go"),
        ("gpt", f"<tool_call>\n{FIND}\n</tool_call>"),
        ("tool", '<tool_response>\n{"name": "find", "content": "x"}\n</tool_response>'),
        ("gpt", "Done"),
    ),
    "qwen": chat(
        "Go",
        "<tool_call>\n<function=find>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>",
        "<tool_response>\nx\n</tool_response>",
        "Done",
    ),
    "openhands": chat(
        "Go", "<function=find>\n<parameter=n>1</parameter>\n</function>", "EXECUTION RESULT of [find]:\nx", "Done"
    ),
    "interactions": [
        {"type": "user_input", "content": [{"type": "text", "text": "Go"}]},
        {"type": "thought", "signature": "s"},
        {"type": "mcp_server_tool_call", "id": "1", "name": "find", "server_name": "s", "arguments": {"n": 1}},
        {"type": "mcp_server_tool_result", "call_id": "1", "result": "x"},
        {"type": "model_output", "content": [{"type": "text", "text": "Done"}]},
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Go"}]},
        {"type": "function_call", "call_id": "1", "name": "find", "arguments": '{"n": 1}'},
        {"type": "function_call_output", "call_id": "1", "output": "x"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
    ],
    "ai sdk": [
        *chat("Go", [{"type": "tool-call", "toolName": "find", **USE}]),
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "1", "toolName": "find", "output": TEXT}]},
        {"role": "assistant", "content": "Done"},
    ],
    "ui": ui(
        {"type": "dynamic-tool", "toolName": "find", "state": "output-available", "output": "x", **USE},
        {"type": "data-weather", "data": [{"city": "Lyon"}]},
        {"type": "step-start"},
        {"type": "text", "text": "Done"},
    ),
    "ui 4": ui(
        {"type": "tool-invocation", "toolInvocation": {"state": "result", "toolName": "find", "result": "x", **USE}},
        {"type": "text", "text": "Done"},
    ),
    "bedrock": chat(
        [{"guardContent": {"text": {"text": "Go"}}}, {"cachePoint": {"type": "default"}}],
        [{"toolUse": {"toolUseId": "1", "name": "find", "input": {"n": 1}}}],
        [{"toolResult": {"toolUseId": "1", "content": [{"text": "x"}]}}],
        [{"citationsContent": {"content": [{"text": "Done"}], "citations": [{"title": "t"}]}}],
    ),
    "langchain": [
        ["human", "Go"],
        {
            "type": "AIMessageChunk",
            "content": [{"type": "tool_use", "id": "1", "name": "find", "input": {}, "partial_json": '{"n": 1}'}],
            "tool_calls": [{"id": "1", "name": "find", "args": {"n": 1}}],
            "response_metadata": {"model_name": "gpt-4o"},
            "usage_metadata": {"input_tokens": 1, "output_tokens": 1, "input_token_details": {"cache_read": 1}},
        },
        {"type": "tool", "data": {"content": "x", "tool_call_id": "1"}},
        {"lc": 1, "type": "constructor", "id": ["langchain_core", "AIMessage"], "kwargs": {"content": "Done"}},
    ],
    "pydantic": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": ["Go", {"kind": "image-url"}]}]},
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "find", "args": {"n": 1}}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "find", "content": "x"}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": "Done"}]},
    ],
    "run state": {
        "$schemaVersion": "1.22",
        "originalInput": "Go",
        "generatedItems": [
            {"rawItem": item, "agent": {"name": "shop"}} for item in (ITEM, ITEM_RESULT, chat("", "Done")[1])
        ],
        "modelResponses": [{"output": [ITEM], "usage": {"inputTokens": 1, "outputTokens": 1}}],
        "context": {"usage": {"requests": 1}},
    },
    "snapshot": {
        "values": {
            "messages": chat("Go", '<function=find>{"n": 1}</function>', "<tool_response>x</tool_response>", "Done")
        },
        "next": [],
        "tasks": [{"interrupts": []}],
    },
}


def calls(trace):
    return [(step.name, step.args, step.result) for step in trace.steps if step.type == "tool_call"]


def causes(trace):
    return " ".join(gap.cause for gap in (trace.metadata and trace.metadata.recording_gaps) or ())


def heard(trace):
    return [turn.input["message"] for turn in trace.turns if turn.input]


def reordered(value):
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return [reordered(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", RUNS)
def test_one_run_in_each_format(name):
    for trace in map(Trace.from_messages, (RUNS[name], reordered(RUNS[name]))):
        assert (calls(trace), causes(trace)) == ([("find", {"n": 1}, "x")], "")
        assert (heard(trace), trace.output["message"]) == (["Go"], "Done")


def test_geminis_contents_by_themselves():
    contents = [
        {"role": "user", "parts": [{"text": "Go"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"n": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"output": "x"}}}]},
        {"role": "model", "parts": [{"text": "Done"}]},
    ]
    trace = Trace.from_messages(contents)
    assert (calls(trace), causes(trace)) == ([("find", {"n": 1}, {"output": "x"})], "")
    assert (heard(trace), trace.output["message"]) == (["Go"], "Done")


def test_a_langchain_call_that_has_no_result_yet_is_a_call():
    asked = {"type": "ai", "content": "", "tool_calls": [{"id": "1", "name": "wipe", "args": {"disk": 2}}]}
    assert calls(Trace.from_messages([{"type": "human", "content": "Go"}, asked])) == [("wipe", {"disk": 2}, None)]


@pytest.mark.parametrize("name", [*RUNS, "mini"])
def test_a_damaged_run_is_read_or_refused(name):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    draw = random.Random(name)
    for _ in range(150):
        run = json.loads(json.dumps(RUNS.get(name, MINI)))
        found = list(places(run))
        for holder, key in draw.sample(found, 2):
            other, place = draw.choice(found)
            holder[key] = copy.deepcopy(
                draw.choice([None, 7, True, "", "x", [], [7], [[]], {}, {"a": {}}, other[place]])
            )
        with suppress(ValueError):
            assert encode(trace_from_state(run))


@pytest.mark.parametrize("version", ["2", "2 without extra", "1"])
def test_mini_swe_agents_commands(version):
    messages = MINI if version == "2" else [{key: each[key] for key in ("role", "content")} for each in MINI[:-1]]
    fence = "bash" if version == "1" else "mswea_bash_command"
    trace = Trace.from_messages(json.loads(json.dumps(messages).replace("mswea_bash_command", fence)))
    found, tested, submitted = [step for step in trace.steps if step.type == "tool_call"]
    assert (found.name, found.args, found.error) == ("bash", {"command": "echo A7 is open"}, None)
    assert (found.result["output"].strip(), tested.result["returncode"], bool(tested.error)) == ("A7 is open", 1, True)
    assert "COMPLETE_TASK" in submitted.args["command"]
    assert (heard(trace), causes(trace)) == (["Refund order A7"], "")


def test_an_ordinary_fence_is_advice():
    assert calls(Trace.from_messages(chat("How?", "```bash\nrm -r build\n```"))) == []


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"type": "human", "content": "Go"}, {"type": "human", "name": "clerk", "content": "yes"}], "'clerk'"),
        ([{"type": "ai", "content": "", "tool_calls": [{"name": "task", "args": {"subagent_type": "a"}}]}], "'task'"),
        ([{"type": "ai", "content": "A", "response_metadata": {"finish_reason": "length"}}], "cut off"),
        ([{"type": "ai", "content": "", "additional_kwargs": {"steps": [json.loads(FIND)]}}], "steps"),
        ([{"type": "remove", "content": "", "id": "m1"}], "RemoveMessage"),
        ([{"kind": "response", "parts": [{"part_kind": "novelty"}]}], "novelty"),
        (ui({"type": "tool-find", "state": "input-streaming", **USE}), "cut off"),
        (ui({"type": "tool-ask", "state": "output-available", "output": ui()[1], **USE}), "runs an agent"),
        (ui({"type": "step-start"}, {"type": "custom", "kind": "acme.run"}), "acme.run"),
        (turns(("human", "Go"), ("function_call", "find(1)")), "function_call"),
        (chat("Go", "```mswea_bash_command\nrm -r"), "as text"),
        ([{"id": "msg_1"}], "item_reference"),
        ({"messages": chat("Go"), "history": [json.loads(FIND)]}, "history"),
    ],
)
def test_what_may_hide_a_call_is_a_gap(messages, cause):
    trace = Trace.from_messages(messages)
    assert cause in causes(trace)
    assert "yes" not in heard(trace)


def test_geminis_search_has_one_name():
    grounding = {"grounding_metadata": {"web_search_queries": ["A7"]}}
    builtin = {"part_kind": "builtin-tool-call", "tool_name": "web_search", "provider_name": "google-gla"}
    for message in [
        {"role": "model", "parts": [{"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["A7"]}}}]},
        {"type": "google_search_call", "id": "1", "arguments": {"queries": ["A7"]}},
        {"type": "ai", "content": "Done", "response_metadata": grounding},
        {"kind": "response", "parts": [builtin | {"args": {"queries": ["A7"]}}]},
    ]:
        assert [call[:2] for call in calls(Trace.from_messages([message]))] == [("google_search", {"queries": ["A7"]})]


def test_a_gemini_interaction():
    usage = {"total_input_tokens": 100, "total_output_tokens": 10, "total_thought_tokens": 5, "total_tokens": 115}
    reply = {"id": "i", "model": "gemini-2.5-flash", "status": "completed", "usage": usage}
    sent, *steps = RUNS["interactions"]
    with ScriptedProvider(Verbatim(reply | {"steps": steps})) as server:
        client = genai.Client(api_key="scripted", http_options={"base_url": server.url})
        interaction = client.interactions.create(model="gemini-2.5-flash", input=[sent])
    for trace in (GeminiAdapter().trace_from_response(interaction, given) for given in ([sent], "Go")):
        assert (calls(trace), causes(trace), heard(trace)) == ([("find", {"n": 1}, "x")], "", ["Go"])
        assert (trace.output["message"], trace.metadata.total_tokens) == ("Done", 115)
    kept = GeminiAdapter().trace_from_response(reply | {"steps": steps[-1:], "previous_interaction_id": "h"}, "Go")
    assert "previous_interaction_id" in causes(kept)


@pytest.mark.parametrize(
    ("adapter", "api", "model", "per_million"),
    [
        (OpenAIAdapter, "chat_completions", "gpt-4o", (2.5, 10)),
        (OpenAIAdapter, "responses", "gpt-4o", (2.5, 10)),
        (AnthropicAdapter, "messages", "claude-sonnet-4-5", (3, 15)),
        (GeminiAdapter, "generate_content", "gemini-2.5-flash", (0.3, 2.5)),
    ],
)
def test_a_provider_adapter_prices_a_known_model(adapter, api, model, per_million):
    def cost(model, **given):
        return adapter().trace_from_response(Reply("Done").response(api, model), "Go", **given).metadata.cost_usd

    assert cost(model) == pytest.approx((100 * per_million[0] + 10 * per_million[1]) / 1e6)
    assert (cost("our-own"), cost(model, cost_usd=2)) == (None, 2)


def test_a_cost_that_may_be_wrong_is_not_given():
    usage = {"inputTokens": 1000, "outputTokens": 0}
    cached = usage | {"inputTokenDetails": {"cacheReadTokens": 600, "cacheWriteTokens": 400}}
    assert Bill.of("claude-sonnet-4-5", cached).usd == pytest.approx((600 * 0.3 + 400 * 3.75) / 1e6)
    assert Bill.of("us.anthropic.claude-sonnet-4-20250514-v1:0", usage).usd >= 0.003
    for model, more in [("gpt-4o", {"totalTokens": 2000}), ("gpt-4o", {"audioTokens": 5}), ("deepseek-r1:8b", {})]:
        assert Bill.of(model, usage | more).usd is None
    local = {"model": "deepseek-r1", "message": {"content": "Done"}, "prompt_eval_count": 9, "eval_count": 9}
    assert OllamaAdapter().trace_from_response(local, "Go").metadata.cost_usd is None
