"""Streams are put together as the vendors' SDKs do it, wherever they were cut into events."""

import json
import random

import anthropic
import httpx2
import openai
import pytest
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st

from attestd.traces.traffic import trace_of
from attestd.traces.traffic.streams import assemble, events
from attestd.wire.exchange import Exchange
from attestd.wire.values import encode, payload
from tests.support.agent_model import Reply, stream_events, stream_text

PATHS = {
    "chat_completions": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "generate_content": "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse",
}
MODELS = dict(zip(PATHS, ["gpt-4.1", "gpt-4.1", "claude-sonnet-4-5", "gemini-2.5-flash"], strict=True))
USER = [{"role": "user", "content": "hello"}]
TEXTS = st.text('ab "\\\n\r\u2028é😀{}:', max_size=12)
VALUES = st.recursive(TEXTS | st.integers(-9, 9) | st.booleans() | st.none(), lambda inner: st.lists(inner, max_size=2))
CALLS = st.lists(
    st.tuples(st.sampled_from(["lookup", "refund"]), st.dictionaries(TEXTS, VALUES, max_size=3)), max_size=3
)
REPLIES = st.builds(Reply, TEXTS, CALLS).filter(lambda reply: reply.text or reply.calls)
TWO_CALLS = Reply("Let me see", [("lookup", {"id": "A-17"}), ("refund", {"id": "A-17", "eur": 40})])


def trace(api, body):
    request = {"model": MODELS[api], "messages": USER, "input": USER, "contents": [{"parts": [{"text": "hello"}]}]}
    return trace_of([Exchange(PATHS[api], request, body)])


def calls(found):
    return [(step.name, payload(step.args)) for step in found.steps if step.type == "tool_call"]


def causes(found):
    return " ".join(gap.cause for gap in found.metadata.recording_gaps or ())


def stream_of(api, reply=TWO_CALLS):
    return stream_events(api, reply.response(api, MODELS[api]))


@pytest.fixture(scope="module")
def by_the_sdk():
    """Gives what the API's own SDK makes of a stream."""
    served = {}

    def serve(request):
        return httpx2.Response(200, text=served["text"], headers={"content-type": "text/event-stream"})

    options = {"api_key": "scripted", "base_url": "http://127.0.0.1"}
    options["http_client"] = httpx2.Client(transport=httpx2.MockTransport(serve))
    gpt, claude = openai.OpenAI(**options), anthropic.Anthropic(**options)

    def read(api, text):
        served["text"] = text
        if api == "chat_completions":
            with gpt.chat.completions.stream(model="m", messages=USER) as stream:
                return stream.get_final_completion().to_dict(warnings=False)
        if api == "responses":
            with gpt.responses.stream(model="m", input="hello") as stream:
                return stream.get_final_response().to_dict(warnings=False)
        if api == "messages":
            with claude.messages.stream(model="m", messages=USER, max_tokens=9) as stream:
                return stream.get_final_message().to_dict(warnings=False)
        # Gemini's SDK has no accumulator: its chat keeps every chunk's parts, and the last chunk has the totals.
        chunks = [genai.types.GenerateContentResponse.model_validate_json(data) for data in events(text)]
        chunks[-1].candidates[0].content.parts = [part for chunk in chunks for part in chunk.parts]
        return chunks[-1].model_dump(mode="json", by_alias=True, exclude_none=True)

    return read


@pytest.mark.parametrize("api", PATHS)
@settings(max_examples=40)
@given(reply=REPLIES, seed=st.integers(0, 999))
def test_any_chunking_reads_as_the_whole_response_and_as_the_sdk_has_it(api, by_the_sdk, reply, seed):
    def split(text):
        cuts = sorted(random.Random(seed).sample(range(1, len(text)), min(seed % 7, len(text) - 1))) if text else ()
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True) if text]

    whole = reply.response(api, MODELS[api])
    text = stream_text(api, stream_events(api, whole, split))
    streamed = trace(api, text)
    assert (calls(streamed), causes(streamed)) == (reply.calls, "")
    assert streamed.metadata.cost_usd > 0
    assert encode(streamed) == encode(trace(api, whole)) == encode(trace(api, text.replace("\n", "\r\n")))
    assert encode(streamed) == encode(trace(api, by_the_sdk(api, text)))


@pytest.mark.parametrize("api", PATHS)
def test_a_stream_cut_anywhere_has_a_gap_or_all_its_calls_and_never_half_of_one(api):
    text = stream_text(api, stream_of(api))
    whole = trace(api, text)
    for end in range(0, len(text), 17):
        found = trace(api, text[:end])
        assert calls(found) == TWO_CALLS.calls[: len(calls(found))]
        assert causes(found) or calls(found) == TWO_CALLS.calls
        assert found.metadata.cost_usd in (None, whole.metadata.cost_usd)
        assert found.metadata.total_tokens in (None, 110)


@pytest.mark.parametrize("api", PATHS)
def test_an_unknown_event_is_a_gap(api):
    stream = stream_of(api)
    found = trace(api, stream_text(api, [stream[0], {"type": "surprise"}, *stream[1:]]))
    assert "unknown event" in causes(found)
    assert calls(found) == TWO_CALLS.calls
    first, *rest = stream_of(api, Reply("Done"))
    assert payload(trace(api, stream_text(api, [first, {"type": "surprise"}, *rest])).output) == {"message": None}


@pytest.mark.parametrize("api", PATHS)
def test_an_error_in_a_stream_fails_the_call_and_leaves_no_answer(api):
    stream = [*stream_of(api, Reply("It is not done"))[:-1][:4], {"type": "error", "error": {"message": "overloaded"}}]
    found = trace(api, stream_text(api, stream))
    assert (found.steps[0].error.message, payload(found.output)) == ("overloaded", {"message": None})
    assert found.metadata.cost_usd is None


def test_a_chat_stream_without_usage_has_no_cost():
    found = trace("chat_completions", stream_text("chat_completions", stream_of("chat_completions")[:-1]))
    assert (found.metadata.cost_usd, found.metadata.total_tokens, causes(found)) == (None, None, "")


def piece(arguments, name=None, **members):
    return {"function": {"name": name, "arguments": arguments}, **members}


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param([piece('{"n":1}', "f", id="a"), piece('{"n":2}', "f", id="b")], id="no index"),
        pytest.param([piece('{"n":1}', "f", index=0, id=""), piece('{"n":2}', "f", index=0, id="")], id="no id"),
        pytest.param(
            [piece(text, "f", index=n, id=f"c{n}") for text, n in [('{"n":', 0), ('{"n":', 1), ("1}", 0), ("2}", 1)]],
            id="interleaved, with the name and id in every chunk",
        ),
    ],
)
def test_the_calls_of_compatible_servers(pieces):
    azure = {"id": "", "model": "", "choices": [], "prompt_filter_results": [{"prompt_index": 0}]}
    chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [each]}}]} for each in pieces]
    ending = {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}
    found = trace("chat_completions", ": keep-alive\n\n" + stream_text("chat_completions", [azure, *chunks, ending]))
    assert (calls(found), causes(found)) == ([("f", {"n": 1}), ("f", {"n": 2})], "")


def test_geminis_stream_as_one_json_list():
    assert calls(trace("generate_content", json.dumps(stream_of("generate_content")))) == TWO_CALLS.calls


def test_arguments_that_vertex_streams_in_parts():
    def part(path, **value):
        return {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}

    pieces = [
        {"name": "f", "willContinue": True},
        part("$.to.city", stringValue="Ly"),
        part("$.to.city", stringValue="on"),
    ]
    pieces += [part("$.items[0].n", numberValue=2), part("$.items[1]", boolValue=False), {}]
    chunks = [{"candidates": [{"content": {"parts": [{"functionCall": each}]}}]} for each in pieces]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    assert calls(trace("generate_content", chunks)) == [("f", {"to": {"city": "Lyon"}, "items": [{"n": 2}, False]})]
    assert not assemble("generate_content", chunks[:-1]).finished


def test_thinking_is_not_the_answer():
    whole = Reply("Done").response("messages", "claude-sonnet-4-5")
    whole["content"].insert(0, {"type": "thinking", "thinking": "the door code", "signature": "s"})
    found = trace("messages", stream_text("messages", stream_events("messages", whole)))
    assert (payload(found.output), causes(found)) == ({"message": "Done"}, "")
