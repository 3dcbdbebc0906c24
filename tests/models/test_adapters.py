"""What is sent to each API, and how its errors are read. Nothing here opens a connection to a vendor's address."""

import json
import random
from email.utils import formatdate
from typing import get_type_hints

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from attestd.providers.calls import ChatRequest, Message, Transient
from attestd.providers.chat import chat
from attestd.providers.endpoint import judge_endpoint
from attestd.providers.errors import find_failure
from attestd.settings import Settings
from tests.models.specs import judge, similar
from tests.support.provider import KEY, Say, Verbatim, scores
from tests.support.traces import run

AZURE = "https://acme.openai.azure.com/openai/v1"
BEDROCK = "https://bedrock-mantle.us-west-2.api.aws/openai/v1"
OLLAMA = "http://localhost:11434/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
REPLY = scores(1, cached_tokens=40, reasoning_tokens=4)


def endpoint(provider="openai", base_url="", key=KEY):
    variables = {"PROVIDER": provider, "BASE_URL": base_url, "API_KEY": key, "MODEL": "m"}
    return judge_endpoint(Settings.from_environment({f"ATTEST_JUDGE_{name}": v for name, v in variables.items()}))


def prepare(model, *where, text="Hello", **more):
    target = endpoint(*where, **more)
    return chat(target, model, ChatRequest("Be fair.", [Message("user", text)], 256), 3840)


def assert_fits(body, params):
    assert set(body) <= set(get_type_hints(params))
    # pydantic checks an iterable only as it is read.
    adapter = TypeAdapter(params)
    assert json.loads(json.dumps(adapter.validate_python(body), default=list)) == body


def assert_no_unknown_field(model):
    assert not model.model_extra
    for _, value in model:
        for member in value if isinstance(value, list) else [value]:
            if hasattr(member, "model_extra"):
                assert_no_unknown_field(member)


def test_openai_shapes_are_those_of_the_official_package(warm):
    from openai.types import CreateEmbeddingResponse, EmbeddingCreateParams
    from openai.types.chat import ChatCompletion
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    engine, requests = warm(REPLY)
    for check in (judge(), judge(model="gpt-5"), similar("shapes")):
        engine.rows(run("some shapes"), check)
    for request in requests[:2]:
        assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        assert_fits(request.body, CompletionCreateParamsNonStreaming)
        assert_no_unknown_field(ChatCompletion.model_validate(REPLY.reply(request)[1]))
    assert_fits(requests[2].body, EmbeddingCreateParams)
    assert_no_unknown_field(CreateEmbeddingResponse.model_validate(REPLY.reply(requests[2])[1]))


def test_anthropic_shapes_are_those_of_the_official_package(warm):
    from anthropic.types import Message
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    engine, requests = warm(REPLY, api="anthropic")
    engine.rows(run(), judge(model="claude-opus-4-7"))
    [request] = requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert_fits(request.body, MessageCreateParamsNonStreaming)
    assert_no_unknown_field(Message.model_validate(REPLY.reply(request)[1]))


def test_gemini_request_is_what_the_official_client_sends(warm, provider):
    from google import genai

    engine, requests = warm(REPLY, api="gemini")
    engine.rows(run(), judge(model="models/gemini-2.5-flash"))
    [ours] = requests
    provider.play(REPLY)
    options = {"base_url": provider.url, "api_version": "v1beta", "client_args": {"trust_env": False}}
    with genai.Client(api_key=KEY, vertexai=False, http_options=options) as client:
        config = {"system_instruction": ours.system, "max_output_tokens": 4096, "temperature": 0}
        reply = client.models.generate_content(model="gemini-2.5-flash", contents=ours.prompt, config=config)
    [theirs] = provider.requests
    del theirs.body["systemInstruction"]["role"]  # the API ignores it
    assert (ours.path, ours.body, ours.headers["x-goog-api-key"]) == (theirs.path, theirs.body, KEY)
    usage = reply.usage_metadata
    assert (reply.text, usage.thoughts_token_count, usage.cached_content_token_count) == (REPLY.text, 4, 40)


@pytest.mark.parametrize(
    ("base_url", "model", "options"),
    [
        ("", "gpt-4.1", {"max_completion_tokens": 256, "temperature": 0}),
        ("", "ft:gpt-4o-mini:acme::x1", {"max_completion_tokens": 256, "temperature": 0}),
        ("", "gpt-5-chat-latest", {"max_completion_tokens": 256, "temperature": 0}),
        ("", "gpt-5.2-2025-12-11", {"max_completion_tokens": 4096, "temperature": 0}),
        ("", "gpt-5.2-chat-latest", {"max_completion_tokens": 4096}),
        ("", "gpt-5.4-pro", {"max_completion_tokens": 4096}),
        ("", "gpt-5.5", {"max_completion_tokens": 4096}),
        ("", "gpt-6-luna", {"max_completion_tokens": 4096, "reasoning_effort": "low"}),
        ("", "gpt-6-sol", {"max_completion_tokens": 4096}),
        ("", "o3", {"max_completion_tokens": 4096}),
        (AZURE, "our-judge", {"max_completion_tokens": 4096}),
        (AZURE, "Mistral-Large", {"max_tokens": 4096, "temperature": 0}),
        (OLLAMA, "gpt-oss:20b", {"max_tokens": 4096, "temperature": 0}),
        (OLLAMA, "qwen3:8b", {"max_tokens": 4096, "temperature": 0}),
        (OPENROUTER, "openai/o4-mini", {"max_tokens": 4096}),
        (BEDROCK, "openai.gpt-5.5", {"max_completion_tokens": 4096}),
        (BEDROCK, "us.openai.gpt-6-luna", {"max_completion_tokens": 4096, "reasoning_effort": "low"}),
        (BEDROCK, "openai.gpt-oss-120b", {"max_tokens": 4096, "temperature": 0}),
        ("https://acme.azure-api.net/openai/v1", "our-judge", {"max_completion_tokens": 4096}),
        ("https://gateway.example/v1", "gpt-5-mini", {"max_completion_tokens": 4096}),
        ("https://gateway.example/v1", "anthropic/claude-opus-4.7", {"max_tokens": 4096}),
    ],
)
def test_each_server_gets_the_cap_it_obeys_and_nothing_its_model_refuses(base_url, model, options):
    call = prepare(model, "openai", base_url)
    assert {key: value for key, value in call.body.items() if key not in ("model", "messages")} == options
    assert call.most.output == options.get("max_tokens", options.get("max_completion_tokens"))


@pytest.mark.parametrize(
    ("model", "takes_it"),
    [
        ("claude-3-5-haiku-latest", True),
        ("claude-sonnet-4-20250514", True),
        ("claude-haiku-4-5-20251001", True),
        ("claude-opus-4-6", True),
        ("claude-opus-4-7", False),
        ("claude-sonnet-5", False),
    ],
)
def test_later_claude_models_get_no_temperature(model, takes_it):
    assert ("temperature" in prepare(model, "anthropic").body) == takes_it


def test_headers_and_paths():
    assert prepare("m", "openai", AZURE).headers == {"api-key": KEY}
    assert prepare("m", "openai", AZURE, key="eyJ0.a.b").headers == {"authorization": "Bearer eyJ0.a.b"}
    on_bedrock = prepare("m", "anthropic", BEDROCK.replace("openai/v1", "anthropic")).headers
    assert (on_bedrock["authorization"], "x-api-key" in on_bedrock) == (f"Bearer {KEY}", False)
    assert prepare("m", "gemini", key="ya29.a0").headers == {"authorization": "Bearer ya29.a0"}
    assert prepare("m", "openai", OLLAMA, key="").headers == {}
    assert prepare("m", "anthropic", "https://gateway.example/v1/").path == "/messages"
    assert prepare("../a?b", "gemini").path == "/v1beta/models/..%2Fa%3Fb:generateContent"


def test_a_prompt_that_the_server_cut_gives_no_answer():
    reply = {"choices": [{"message": {"content": "{}"}}], "usage": {"prompt_tokens": 4096, "completion_tokens": 1}}
    assert prepare("m", "openai", OLLAMA, text="word " * 9000).read(reply)[0].ending == "unread"
    assert prepare("m", "openai", OLLAMA, text="word " * 4000).read(reply)[0].ending == "complete"
    unspaced = "".join(map(chr, random.Random(1).choices(range(0x4E00, 0x5600), k=20_000)))
    assert prepare("m", "openai", OLLAMA, text=unspaced).read(reply)[0].ending == "unread"
    assert prepare("m", "openai", OLLAMA, text=unspaced[:4000] + "-" * 10**5).read(reply)[0].ending == "complete"


def test_refusals_that_are_no_finish_reason():
    assert prepare("m", "gemini").read({"promptFeedback": {"blockReason": "SAFETY"}})[0].ending == "refused"
    assert prepare("m").read({"choices": [{"message": {"content": None, "refusal": "No."}}]})[0].ending == "refused"


def classify(status, error, headers=None, **document):
    failure = find_failure(endpoint(), status, headers or {}, {"error": error, **document})
    return failure.wait_s if isinstance(failure, Transient) else failure and failure.reason


@pytest.mark.parametrize(
    ("status", "error", "headers", "expected"),
    [
        (429, {"code": "rate_limit_exceeded"}, {"retry-after": "1.5"}, 1.5),
        (429, {}, {"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        (503, {}, {"retry-after": "nan"}, 0),
        (503, {}, {"retry-after": formatdate(0, usegmt=True)}, 0),
        (429, {"details": [{"retryDelay": "36s"}], "message": "check your plan and billing"}, {}, 36),
        (529, {"type": "overloaded_error"}, {}, 0),
        (408, {}, {}, 0),
        (409, {}, {}, 0),
        (402, {}, {"retry-after": "3"}, 3),
        (400, {}, {"x-should-retry": "true"}, 0),
        (402, {}, {}, "provider_unavailable"),
        (429, {"type": "insufficient_quota"}, {}, "provider_unavailable"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, {}, "provider_unavailable"),
        (429, {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}, {}, "provider_unavailable"),
        (400, {"type": "invalid_request_error"}, {}, "provider_unavailable"),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, {}, "provider_auth"),
        (200, {"code": 401}, {}, "provider_auth"),
        (200, {"code": "invalid_api_key", "type": "invalid_request_error"}, {}, "provider_auth"),
        (200, {"code": 400}, {}, "provider_unavailable"),
        (200, {"code": "429"}, {}, 0),
        (200, "model crashed", {}, 0),
        (200, None, {}, None),
    ],
)
def test_errors_are_retried_only_when_that_can_help(status, error, headers, expected):
    """A number is the wait before a retry."""
    assert classify(status, error, headers) == expected


def test_an_error_inside_a_choice_counts():
    assert classify(200, None, choices=[{"error": {"code": 403}}]) == "provider_auth"
    assert classify(200, None, choices=[{"finish_reason": "error"}]) == 0


KEYS = "error code type details violations choices message content usage candidates parts text prompt_tokens"
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
)


@given(DOCUMENTS, st.sampled_from(["openai", "anthropic", "gemini"]))
def test_no_reply_crashes_the_readers(document, provider):
    assert find_failure(endpoint(provider), 500, {}, document).reason == "provider_unavailable"
    if not find_failure(endpoint(provider), 200, {}, document):
        try:
            completion, _ = prepare("m", provider).read(document)
        except ValueError:
            return
        assert isinstance(completion.text, str)


@pytest.mark.parametrize("reason", ["abort", "model_length", "insufficient_system_resource"])
def test_a_reply_that_a_compatible_server_broke_off_is_no_verdict(warm, reason):
    engine, _ = warm(Verbatim({"choices": [{"finish_reason": reason, "message": {"content": '{"score": 1} but'}}]}))
    assert engine.outcomes(run(), judge()) == ["judge_malformed"]


@pytest.mark.parametrize(
    "reply",
    [
        Verbatim({"detail": f"no use for {KEY}"}, 422),
        Say('{"score": 1, "explanation": "no use for ' + KEY.replace("-", r"\u002D") + '"}'),
    ],
)
def test_a_provider_s_words_are_quoted_without_the_key(warm, reply):
    [row] = warm(reply)[0].rows(run(), judge())
    assert "no use for [redacted]" in row["explanation"]


@pytest.mark.parametrize("api", ["openai", "anthropic", "gemini"])
def test_a_verdict_on_a_cut_prompt_is_no_verdict_through_any_api(warm, api):
    engine, _ = warm(scores(1, input_tokens=2048), api=api)
    assert engine.outcomes(run("word " * 9000), judge()) == ["judge_malformed"]


def test_a_cookie_is_never_sent_back(warm):
    engine, requests = warm(scores(1, headers={"Set-Cookie": "user=a"}))
    assert [engine.outcomes(run(), judge()) for _ in range(2)] == [["pass"]] * 2
    assert "cookie" not in requests[1].headers
