"""Structured output, reasoning effort, trust and queueing. Nothing here opens a connection to a vendor's address."""

import json
import ssl
import threading
import time

import jsonschema_rs
import pytest

from attestd.providers.calls import Completion
from attestd.providers.chat import chat
from attestd.providers.endpoint import judge_endpoint
from attestd.providers.http import Connections
from attestd.scoring.prompts import judge_request
from attestd.scoring.verdicts import read_verdict
from attestd.settings import Settings, SettingsError
from attestd.wire.values import encode
from tests.models.specs import judge
from tests.models.test_adapters import AZURE, OLLAMA, assert_fits
from tests.support.provider import KEY, Say, hang, scores
from tests.support.traces import run

REQUEST = judge_request("m", "Be fair.", "Hello", "7c" * 16, 0.0)


def endpoint(provider, **more):
    variables = {"PROVIDER": provider, "API_KEY": KEY, "MODEL": "m", **more}
    return judge_endpoint(Settings.from_environment({f"ATTEST_JUDGE_{name}": v for name, v in variables.items()}))


def prepare(provider, model, **more):
    return chat(endpoint(provider, **more), model, REQUEST, 3840)


@pytest.mark.parametrize(
    ("provider", "model", "variables", "sent"),
    [
        ("openai", "gpt-6-luna", {}, True),
        ("openai", "gpt-4o-mini", {}, True),
        ("openai", "gpt-4-turbo", {}, False),
        ("openai", "gpt-4o-2024-05-13", {}, False),
        ("openai", "gpt-6-luna", {"STRUCTURED": "0"}, False),
        ("openai", "gpt-4.1", {"BASE_URL": AZURE}, True),
        ("openai", "our-judge", {"BASE_URL": AZURE}, False),
        ("openai", "gpt-4.1", {"BASE_URL": OLLAMA}, False),
        ("openai", "qwen3:8b", {"BASE_URL": OLLAMA, "STRUCTURED": "1"}, True),
        ("anthropic", "claude-haiku-4-5-20251001", {}, True),
        ("anthropic", "claude-opus-5", {}, True),
        ("anthropic", "claude-sonnet-4-20250514", {}, False),
        ("anthropic", "claude-opus-5", {"BASE_URL": OLLAMA}, False),
        ("gemini", "models/gemini-2.5-flash", {}, True),
        ("gemini", "gemma-3-27b-it", {}, False),
    ],
)
def test_a_schema_goes_only_where_it_is_known_to_work_or_asked_for(provider, model, variables, sent):
    call = prepare(provider, model, **variables)
    assert ("additionalProperties" in repr(call.body)) == sent
    assert (repr(call.body).count('the word "abstain"') == 2) == sent
    assert (call.most.input > prepare(provider, model, STRUCTURED="0").most.input) == sent


def test_the_schema_leaves_room_to_abstain(warm):
    abstention = {"explanation": "no order is shown", "score": "abstain"}
    assert jsonschema_rs.is_valid(REQUEST.schema, abstention)
    [row] = warm(Say(json.dumps(abstention)))[0].rows(run(), judge())
    assert (row["reason"], "no order is shown" in row["explanation"]) == ("judge_abstained", True)


@pytest.mark.parametrize("reply", ['{"score": "0.5"}', '{"score": " .50"}', '{"score": "0.5"} that is {"score": 0.5}'])
def test_a_quoted_number_is_a_score(reply):
    assert read_verdict(Completion(reply, "complete"), "7c" * 16, []).score == 0.5


def test_schema_and_effort_are_what_the_official_packages_take():
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    body = json.loads(encode(prepare("openai", "gpt-5.2", REASONING_EFFORT="High").body))
    assert (body["reasoning_effort"], "temperature" in body) == ("high", False)
    assert body["response_format"]["json_schema"]["strict"]
    assert_fits(body, CompletionCreateParamsNonStreaming)
    assert "reasoning_effort" not in prepare("openai", "gpt-4.1", REASONING_EFFORT="high").body
    body = json.loads(encode(prepare("anthropic", "claude-opus-5", REASONING_EFFORT="low").body))
    assert body["output_config"] == {"effort": "low", "format": {"type": "json_schema", "schema": REQUEST.schema}}
    assert_fits(body, MessageCreateParamsNonStreaming)
    with pytest.raises(SettingsError, match="ATTEST_JUDGE_REASONING_EFFORT: with anthropic, use low, medium"):
        endpoint("anthropic", REASONING_EFFORT="minimal")


@pytest.mark.parametrize("vertex", [False, True])
def test_a_newer_gemini_gets_what_the_official_client_sends(provider, vertex):
    from google import genai
    from google.genai.types import ThinkingConfig

    base = provider.url + "/v1/publishers/google" * vertex
    ours = prepare("gemini", "gemini-3-flash", BASE_URL=base, STRUCTURED="1", REASONING_EFFORT="low")
    options = {"base_url": provider.url, "api_version": "v1" if vertex else "v1beta"}
    with genai.Client(
        api_key=KEY, vertexai=vertex, http_options=options | {"client_args": {"trust_env": False}}
    ) as sdk:
        config = {
            "max_output_tokens": 4096,
            "thinking_config": {"thinking_level": "low"},
            "response_mime_type": "application/json",
            "response_json_schema": REQUEST.schema,
        }
        sdk.models.generate_content(model="gemini-3-flash", contents="Hello", config=config)
    [theirs] = provider.requests
    assert (base + ours.path, ours.headers["x-goog-api-key"]) == (provider.url + theirs.path, KEY)
    configs = [body["generationConfig"] for body in (ours.body, theirs.body)]
    # The API takes a member's name in either case, and the client sends this one as it is.
    assert len({repr(ThinkingConfig.model_validate(config.pop("thinkingConfig"))) for config in configs}) == 1
    assert configs[0] == configs[1]


def test_the_system_s_authorities_are_trusted(monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    import httpx2

    def names(context: ssl.SSLContext):
        return sorted(context.get_ca_certs(binary_form=True))

    assert names(Connections(endpoint("openai"))._trust) == names(httpx2.create_ssl_context())


def test_an_option_has_its_own_cache_entries(start, provider):
    check = judge()
    for variables in ({}, {"ATTEST_JUDGE_STRUCTURED": 1}, {}):
        engine = start(**variables)
        assert engine.outcomes(run(), check) == ["pass"]
        engine.finish()
    assert ["response_format" in request.body for request in provider.requests] == [False, True]


def test_waiting_behind_our_own_calls_is_no_timeout_but_a_stuck_call_is(start, provider):
    slot = threading.Lock()

    def one_at_a_time(request):
        if "stuck" in request.prompt:
            return hang()
        with slot:
            time.sleep(0.25)
        return scores(1)

    engine = start(ATTEST_JUDGE_TIMEOUT_S=1.5, ATTEST_ENGINE_TIMEOUT=120)
    engine.outcomes(run(), judge())  # the first call also loads the HTTP library
    provider.play(one_at_a_time)
    *queued, stuck = engine.rows(run(), *(judge() for _ in range(5)), judge(repeat=3), judge(criteria="stuck"))
    assert [row["status"] for row in queued] == ["pass"] * 6
    assert "raise ATTEST_JUDGE_TIMEOUT_S" in stuck["explanation"]
