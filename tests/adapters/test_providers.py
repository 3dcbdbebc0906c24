"""Each provider's own client runs a tool loop against a loopback server."""

import json
import subprocess
import sys
from typing import get_args

import pytest

from attest import Trace, agent
from attest.adapters.anthropic import AnthropicAdapter
from attest.adapters.base import BaseProviderAdapter
from attest.adapters.gemini import GeminiAdapter
from attest.adapters.ollama import OllamaAdapter
from attest.adapters.openai import OpenAIAdapter
from attestd.traces.messages import read_messages
from attestd.traces.messages.form import CUT_OFF
from tests.adapters.refunds import (
    ANSWER,
    HISTORY,
    REPLIES,
    assert_refund_run,
    calls,
    chat_text,
    needs,
    refund,
    rule,
    said,
    script,
    tokens,
)
from tests.support.provider import Verbatim

RESULT = json.dumps({"eur": 12})


@pytest.fixture
def openai(openai_options):
    with needs("openai").OpenAI(**openai_options) as client:
        yield client


@pytest.fixture
def claude(server):
    with needs("anthropic").Anthropic(base_url=server.url, api_key="scripted") as client:
        yield lambda messages: client.messages.create(model="claude-test", max_tokens=9, messages=messages)


@pytest.fixture
def gemini(server):
    with needs("google.genai").Client(api_key="scripted", http_options={"base_url": server.url}) as client:
        yield client


def gemini_history():
    return [{"role": m["role"].replace("assistant", "model"), "parts": [{"text": m["content"]}]} for m in HISTORY]


@pytest.mark.parametrize("reply_is_appended", [False, True])
def test_openai_chat(server, openai, shared_engine, reply_is_appended):
    server.play(*script("chat"))
    first = openai.chat.completions.create(model="gpt-4.1", messages=HISTORY)
    messages = [*HISTORY, first.choices[0].message, {"role": "tool", "tool_call_id": "c1", "content": RESULT}]
    last = openai.chat.completions.create(model="gpt-4.1", messages=messages)
    messages += [last.choices[0].message] * reply_is_appended
    assert_refund_run(shared_engine, OpenAIAdapter().trace_from_response(last, messages, earlier_responses=[first]))


def test_one_response_has_the_contracts_shape(server, openai):
    server.play(*script("chat"))
    response = openai.chat.completions.create(model="gpt-4.1", messages=HISTORY)
    trace = OpenAIAdapter("support").trace_from_response(response, HISTORY, 1000, 1250, cost_usd=0.01).to_dict()
    assert (trace["agent_id"], trace["input"]) == ("support", {"messages": HISTORY})
    assert trace["output"] == {"message": "", "structured": {}}
    assert trace["metadata"] == {"total_tokens": 15, "cost_usd": 0.01, "latency_ms": 250, "model": "gpt-4.1"}
    assert trace["steps"] == [
        {
            "type": "llm_call",
            "name": "completion",
            "args": {"model": "gpt-4.1"},
            "result": {"completion": "", "tokens": 15, "input_tokens": 10, "output_tokens": 5},
            "started_at_ms": 1000,
            "ended_at_ms": 1250,
        },
        {"type": "tool_call", "name": "refund", "args": {"order": "A7"}, "tool_call_id": "c1"},
    ]


@pytest.mark.parametrize(
    ("history", "rounds"),
    [
        ("user answer user", 0),
        ("user call result answer user", 0),
        ("user call result", 1),
        ("user call call result result", 1),
        ("result", 1),
        ("user call result answer user call result", 1),
        ("user call result call result", 2),
        ("user call result user call result", 2),
    ],
)
def test_tokens_are_unset_unless_each_round_of_the_tool_loop_is_counted(shared_engine, history, rounds):
    first, last = REPLIES["chat"]
    kinds = {
        "user": HISTORY[0],
        "answer": HISTORY[1],
        "call": first["choices"][0]["message"],
        "result": {"role": "tool", "tool_call_id": "c1", "content": RESULT},
    }
    messages = [kinds[kind] for kind in history.split()]
    for given in range(rounds + 1):
        trace = OpenAIAdapter().trace_from_response(last, messages, earlier_responses=[first] * given).to_dict()
        verdict = "pass" if given == rounds else "missing_evidence"
        assert shared_engine.outcomes(trace, tokens("eq", 15 * (given + 1))) == [verdict]


def test_openai_responses(server, openai, shared_engine):
    server.play(*script("responses"))
    first = openai.responses.create(model="gpt-4.1", input=HISTORY)
    items = [*HISTORY, *first.output, {"type": "function_call_output", "call_id": "c1", "output": RESULT}]
    last = openai.responses.create(model="gpt-4.1", input=items)
    assert_refund_run(shared_engine, OpenAIAdapter().trace_from_response(last, items, earlier_responses=[first]))
    assert_refund_run(shared_engine, Trace.from_messages([*items, *last.output]), total_tokens=None)
    # With previous_response_id, the call that this result answers is kept on the server.
    partial = OpenAIAdapter().trace_from_response(last, items[-1:]).to_dict()
    assert shared_engine.outcomes(partial, rule("forbidden_tools", tools=["refund"])) == ["missing_evidence"]


def test_tools_that_openai_runs_itself(server, openai):
    hosted = [
        {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search", "query": "A7"}},
        {"type": "mcp_list_tools", "id": "ls", "server_label": "shop", "tools": []},
        {"type": "mcp_call", "id": "m", "name": "wipe", "server_label": "shop", "arguments": "{}", "error": "denied"},
    ]
    server.play(Verbatim(REPLIES["responses"][1] | {"output": hosted}))
    trace = OpenAIAdapter().trace_from_response(openai.responses.create(model="gpt-4.1", input="Hi"), "Hi")
    assert [(call.name, call.error and call.error.message) for call in calls(trace)] == [
        ("web_search", None),
        ("wipe", "denied"),
    ]


def test_openai_parsed_output_and_refusal(server, openai):
    class Refund(needs("pydantic").BaseModel):
        eur: int

    refused = chat_text(None)
    refused.body["choices"][0]["message"]["refusal"] = "I cannot"
    server.play(chat_text(RESULT), refused)
    ask = lambda: openai.chat.completions.parse(model="gpt-4.1", messages=HISTORY, response_format=Refund)  # noqa: E731
    assert OpenAIAdapter().trace_from_response(ask()).output["structured"] == {"eur": 12}
    trace = OpenAIAdapter().trace_from_response(ask())
    assert trace.output["message"] == trace.steps[0].result["refusal"] == "I cannot"


NO_REFUND = rule("forbidden_tools", tools=["refund"])


def test_a_response_without_its_messages_is_an_incomplete_record(server, openai, shared_engine):
    server.play(chat_text(ANSWER))
    response = openai.chat.completions.create(model="gpt-4.1", messages=HISTORY)
    for messages, verdict in [(None, "missing_evidence"), ([], "missing_evidence"), (HISTORY, "pass")]:
        trace = OpenAIAdapter().trace_from_response(response, messages)
        assert shared_engine.outcomes(trace.to_dict(), NO_REFUND) == [verdict]


@pytest.mark.parametrize("state", [{"previous_response_id": "resp_0"}, {"conversation": {"id": "conv_1"}}])
def test_a_conversation_on_the_server_is_an_incomplete_record(server, openai, shared_engine, state):
    server.play(Verbatim(REPLIES["responses"][1] | state))
    trace = OpenAIAdapter().trace_from_response(openai.responses.create(model="gpt-4.1", input="Yes"), "Yes")
    assert shared_engine.outcomes(trace.to_dict(), NO_REFUND) == ["missing_evidence"]
    assert next(iter(state)) in trace.metadata.recording_gaps[0].cause


@pytest.mark.parametrize("sent", [None, "history", "result", "all"])
def test_an_earlier_response_keeps_its_call_once(server, openai, sent):
    server.play(*script("responses"))
    first, last = (openai.responses.create(model="gpt-4.1", input=HISTORY) for _ in range(2))
    result = {"type": "function_call_output", "call_id": "c1", "output": RESULT}
    messages = {"history": HISTORY, "result": [result], "all": [*HISTORY, *first.output, result]}.get(sent)
    trace = OpenAIAdapter().trace_from_response(last, messages, earlier_responses=[first])
    [call] = calls(trace)
    assert (call.name, call.args, bool(call.result)) == ("refund", {"order": "A7"}, sent in ("result", "all"))
    assert (trace.metadata.tool_calls_recorded is False) == (sent != "all")


def test_every_choice_keeps_its_calls(server, openai):
    asks, answers = REPLIES["chat"]
    server.play(Verbatim(answers | {"choices": answers["choices"] + asks["choices"]}))
    response = openai.chat.completions.create(model="gpt-4.1", messages=HISTORY, n=2)
    trace = OpenAIAdapter().trace_from_response(response, [*HISTORY, response.choices[0].message])
    assert ([call.name for call in calls(trace)], said(trace).count(ANSWER)) == (["refund"], 1)


def test_every_candidate_keeps_its_calls_and_thoughts_are_counted(server, gemini):
    asks, answers = REPLIES["gemini"]
    usage = {"promptTokenCount": 10, "cachedContentTokenCount": 8, "candidatesTokenCount": 5, "thoughtsTokenCount": 70}
    body = {"candidates": answers["candidates"] + asks["candidates"], "usageMetadata": usage}
    server.play(Verbatim(body))
    # The second is spelt as the JavaScript SDK gives it.
    for response in (gemini.models.generate_content(model="gemini-test", contents="Hi"), body):
        trace = GeminiAdapter().trace_from_response(response, "Hi")
        assert ([call.name for call in calls(trace)], trace.output) == (["refund"], {"message": ANSWER})
        assert trace.metadata.to_dict() == {"total_tokens": 85}


def test_anthropics_iterations_and_cited_text(server):
    def iteration(kind, sent, received):
        return {"type": kind, "input_tokens": sent, "output_tokens": received, "cache_read_input_tokens": 100}

    iterations = [iteration("compaction", 9000, 300), iteration("advisor_message", 500, 50), iteration("message", 4, 5)]
    usage = {"input_tokens": 4, "output_tokens": 5, "cache_read_input_tokens": 100, "iterations": iterations}
    cited = {"type": "text", "text": "12 euros", "citations": [{"type": "char_location", "cited_text": "12"}]}
    content = [{"type": "compaction", "content": "So far"}, {"type": "text", "text": "Refunded "}, cited]
    server.play(Verbatim(REPLIES["anthropic"][1] | {"content": content, "usage": usage}))
    with needs("anthropic").Anthropic(base_url=server.url, api_key="scripted") as client:
        response = client.beta.messages.create(model="claude-test", max_tokens=9, messages=HISTORY)
    trace = AnthropicAdapter().trace_from_response(response, HISTORY)
    assert trace.output == {"message": ANSWER}
    assert trace.metadata.to_dict() == {"total_tokens": 9400 + 650 + 109, "model": "claude-test"}


@pytest.mark.parametrize(
    ("adapter", "reply", "change"),
    [
        (OpenAIAdapter, "chat", {"choices": [{"finish_reason": "length", "message": {"content": "I wi"}}]}),
        (OpenAIAdapter, "chat", {"choices": [{"message": {"content": "", "executed_tools": [{"type": "search"}]}}]}),
        (OpenAIAdapter, "chat", {"search_results": [{"url": "x"}]}),
        (OpenAIAdapter, "responses", {"status": "incomplete"}),
        (OpenAIAdapter, "responses", {"output": [{"type": "teleport_call", "id": "t"}]}),
        (AnthropicAdapter, "anthropic", {"stop_reason": "max_tokens"}),
        (GeminiAdapter, "gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
        (OllamaAdapter, "ollama", {"done": False}),
    ],
)
def test_a_response_that_is_cut_off_or_has_an_unknown_part_is_incomplete(shared_engine, adapter, reply, change):
    traces = [adapter().trace_from_response(REPLIES[reply][1] | more, HISTORY).to_dict() for more in ({}, change)]
    assert [shared_engine.outcomes(trace, NO_REFUND) for trace in traces] == [["pass"], ["missing_evidence"]]


def types_in(annotation):
    """The values of `type` in a union of an SDK's classes."""
    if hasattr(annotation, "model_fields"):
        return {kind for kind in get_args(annotation.model_fields["type"].annotation) if isinstance(kind, str)}
    return {kind for member in get_args(annotation) for kind in types_in(member)}


def test_every_kind_of_output_in_the_installed_sdks_is_known():
    members = {"id": "1", "call_id": "1", "tool_use_id": "1", "name": "refund", "role": None, "text": ""}
    items = types_in(needs("openai.types.responses").ResponseOutputItem) - {"message"}
    blocks = types_in(needs("anthropic.types.beta").BetaContentBlock)
    assert {"mcp_call", "server_tool_use"} < items | blocks
    messages = [members | {"type": kind} for kind in items]
    messages += [{"role": "assistant", "content": [members | {"type": kind}]} for kind in blocks]
    gaps = [gap for message in read_messages(messages, is_reply=True) for gap in message.gaps]
    assert set(gaps) <= {CUT_OFF}


def test_a_subclass_may_override_one_hook():
    class Renamed(OpenAIAdapter):
        def _extract_model(self, response, **metadata):
            return f"azure/{super()._extract_model(response)}"

    trace = Renamed().trace_from_response(REPLIES["chat"][0], HISTORY)
    assert (trace.metadata.to_dict(), len(calls(trace))) == ({"total_tokens": 15, "model": "azure/gpt-4.1"}, 1)


def test_a_stream_is_refused(server, openai):
    server.play(Verbatim(b"data: [DONE]\n\n"))
    stream = openai.chat.completions.create(model="gpt-4.1", messages=HISTORY, stream=True)
    with stream, pytest.raises(TypeError, match="needs a finished response"):
        OpenAIAdapter().trace_from_response(stream)


def test_an_agent_may_return_a_response(server, openai):
    @agent("support", adapter=OpenAIAdapter())
    def support(builder):
        return openai.chat.completions.create(model="gpt-4.1", messages=HISTORY)

    server.play(chat_text(ANSWER))
    assert (support().trace.output["message"], support().trace.metadata.total_tokens) == (ANSWER, 15)


@pytest.mark.parametrize("failed", [False, True])
def test_anthropic(server, claude, shared_engine, failed):
    server.play(*script("anthropic"))
    first = claude(HISTORY)
    result = {"type": "tool_result", "tool_use_id": "c1", "content": RESULT, "is_error": failed}
    messages = [*HISTORY, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    trace = AnthropicAdapter().trace_from_response(claude(messages), messages, earlier_responses=[first])
    if failed:
        assert (calls(trace)[0].error.message, trace.schema_version) == (RESULT, 2)
    else:
        assert_refund_run(shared_engine, trace)


def test_tools_that_anthropic_runs_itself(server, claude):
    error = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "A7"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": error},
    ]
    server.play(Verbatim(REPLIES["anthropic"][1] | {"content": blocks}))
    [call] = calls(AnthropicAdapter().trace_from_response(claude(HISTORY)))
    assert (call.name, call.args, call.result) == ("web_search", {"query": "A7"}, error)
    assert call.error


def test_gemini(server, gemini, shared_engine):
    server.play(*script("gemini"))
    first = gemini.models.generate_content(model="gemini-test", contents=gemini_history())
    answer = {"role": "user", "parts": [{"function_response": {"name": "refund", "response": {"eur": 12}}}]}
    contents = [*gemini_history(), first.candidates[0].content, answer]
    last = gemini.models.generate_content(model="gemini-test", contents=contents)
    trace = GeminiAdapter().trace_from_response(last, contents, earlier_responses=[first])
    assert_refund_run(shared_engine, trace)
    assert trace.metadata.model == "gemini-test"
    trace = GeminiAdapter().trace_from_response(last, "Hi")
    assert (trace.input, said(trace)) == ({"text": "Hi"}, ["Hi", ANSWER])


def test_calls_that_the_gemini_library_makes_itself_are_seen(server, gemini, shared_engine):
    server.play(*script("gemini"))
    last = gemini.models.generate_content(model="gemini-test", contents=gemini_history(), config={"tools": [refund]})
    assert_refund_run(shared_engine, GeminiAdapter().trace_from_response(last), total_tokens=None)


def test_tools_that_gemini_runs_itself(server, gemini):
    parts = [{"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}}]
    candidate = {"content": {"role": "model", "parts": parts}, "groundingMetadata": {"webSearchQueries": ["A7"]}}
    server.play(Verbatim({"candidates": [candidate]}))
    trace = GeminiAdapter().trace_from_response(gemini.models.generate_content(model="gemini-test", contents="Hi"))
    assert [(call.name, call.args, bool(call.error)) for call in calls(trace)] == [
        ("google_search", {"queries": ["A7"]}, False),
        ("code_execution", {"code": "1/0"}, True),
    ]


def test_a_gemini_chat(server, gemini, shared_engine):
    server.play(*script("gemini"))
    chat = gemini.chats.create(model="gemini-test", history=gemini_history()[:2], config={"tools": [refund]})
    trace = GeminiAdapter().trace_from_response(chat.send_message("yes"), chat.get_history())
    assert_refund_run(shared_engine, trace, total_tokens=None)


def test_ollama(server, shared_engine):
    client = needs("ollama").Client(host=server.url)
    server.play(*script("ollama"))
    first = client.chat("llama-test", HISTORY)
    messages = [*HISTORY, first.message, {"role": "tool", "tool_name": "refund", "content": RESULT}]
    for last in (client.chat("llama-test", messages), REPLIES["ollama"][1]):
        assert_refund_run(shared_engine, OllamaAdapter().trace_from_response(last, messages, earlier_responses=[first]))


def test_an_adapter_of_ones_own():
    class Lines(BaseProviderAdapter):
        def _extract_completion(self, response):
            return response[0]

        def _extract_model(self, response, **metadata):
            return None

        def _extract_total_tokens(self, response):
            return None

        def _extract_tool_calls(self, response):
            return [{"name": name, "args": {}} for name in response[1:]]

    trace = Lines().trace_from_response(["Done", "refund"], "Hi")
    assert (trace.output, trace.metadata.to_dict(), calls(trace)[0].name) == ({"message": "Done"}, {}, "refund")


def test_adapters_load_only_when_they_are_named():
    code = """
import sys, attest
attest.expect
assert not {"attest.continuous", "attest.adapters.base"} & set(sys.modules)
assert [name for name in sys.modules if name.startswith("attestd.traces.")] == ["attestd.traces.unread_members"]
from attest import ContinuousEvalRunner, OTelAdapter
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_adapter_imports_its_library():
    code = """
import pkgutil, sys, attest.adapters as package
for module in pkgutil.iter_modules(package.__path__):
    __import__(f"attest.adapters.{module.name}")
print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"openai", "anthropic", "ollama", "langchain_core", "llama_index", "crewai", "opentelemetry"}


@pytest.mark.parametrize("system", ["A return costs $35.", [{"type": "text", "text": "A return costs $35."}]])
def test_a_system_prompt_apart_from_the_messages_is_kept(system):
    response = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "It is $35."}]}
    trace = AnthropicAdapter().trace_from_response(response, "What does a return cost?", system=system)
    assert "A return costs $35." in trace.instructions
