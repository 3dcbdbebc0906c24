"""The default models and the vendors' own variables, against the installed SDKs. Every request stays on loopback."""

import inspect
import re
from typing import get_args

import pytest

from attestd.providers.calls import Tokens
from attestd.providers.endpoint import embedding_endpoint, judge_endpoint
from attestd.providers.prices import price
from attestd.scoring.similarity import DEFAULT_MODEL
from attestd.settings import DEFAULT_JUDGE_MODEL, Settings, SettingsError
from tests.models.specs import judge, similar
from tests.support.provider import KEY, MODELS, ScriptedProvider, scores
from tests.support.traces import run


def is_ending(model, module):
    """The SDK names each deprecated model again, in the notes below its list."""
    return len(re.findall(f'"{re.escape(model)}"', inspect.getsource(module))) > 1


def test_the_default_models_are_current_and_priced():
    from openai.types import embedding_model
    from openai.types.shared import chat_model

    assert is_ending("o1-mini", chat_model), "the SDK announces a model's end in another way now"
    assert DEFAULT_JUDGE_MODEL in get_args(chat_model.ChatModel)
    assert not is_ending(DEFAULT_JUDGE_MODEL, chat_model), "choose another default judge"
    assert DEFAULT_MODEL in get_args(embedding_model.EmbeddingModel)
    assert not is_ending(DEFAULT_MODEL, embedding_model), "choose another default embedding model"
    settings = Settings.from_environment({"OPENAI_API_KEY": KEY})
    assert price(judge_endpoint(settings), DEFAULT_JUDGE_MODEL, Tokens(1, 1))
    assert price(embedding_endpoint(settings), DEFAULT_MODEL, Tokens(1))


def ask_openai():
    from openai import OpenAI

    with OpenAI() as client:
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])


def ask_anthropic():
    from anthropic import Anthropic

    with Anthropic() as client:
        client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])


def ask_gemini():
    from google import genai

    with genai.Client(http_options={"api_version": "v1beta"}) as client:
        client.models.generate_content(model=MODELS["gemini"], contents="Hi")


@pytest.mark.parametrize(
    ("api", "ask", "address", "variables"),
    [
        (
            "openai",
            ask_openai,
            "OPENAI_BASE_URL",
            {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "o", "OPENAI_PROJECT_ID": "p"},
        ),
        ("openai", ask_openai, "OPENAI_BASE_URL", {"OPENAI_API_KEY": KEY, "OPENAI_CUSTOM_HEADERS": "X-Route: a:b\nno"}),
        ("anthropic", ask_anthropic, "ANTHROPIC_BASE_URL", {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_AUTH_TOKEN": "t"}),
        ("anthropic", ask_anthropic, "ANTHROPIC_BASE_URL", {"ANTHROPIC_AUTH_TOKEN": KEY}),
        ("gemini", ask_gemini, "GOOGLE_GEMINI_BASE_URL", {"GEMINI_API_KEY": KEY}),
    ],
)
def test_a_key_goes_where_and_as_the_vendor_s_sdk_sends_it(
    start_engine, provider, monkeypatch, api, ask, address, variables
):
    variables = {address: f"{provider.url}/gateway/", "NO_PROXY": "127.0.0.1", **variables}
    # Checked first, so that a fault cannot send the request below to the vendor.
    settings = Settings.from_environment({**variables, "ATTEST_JUDGE_PROVIDER": api, "ATTEST_JUDGE_MODEL": "m"})
    assert judge_endpoint(settings).is_loopback
    engine = start_engine(**variables, ATTEST_JUDGE_PROVIDER=api, ATTEST_JUDGE_MODEL=MODELS[api])
    assert engine.outcomes(run(), judge()) == ["pass"]
    for name in ("ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    ask()
    names = ("authorization", "x-goog-api-key", "openai-organization", "openai-project", "x-route")
    ours, theirs = ((request.path, *map(request.headers.get, names)) for request in provider.requests)
    assert ours == theirs
    assert provider.requests[0].headers.get("x-api-key") == variables.get("ANTHROPIC_API_KEY")


def test_each_gateway_gets_the_default_models_and_its_own_cache_entries(start_engine, provider):
    with ScriptedProvider(scores(0.1)) as other:
        for server, verdict in (provider, "pass"), (other, "hard_fail"):
            engine = start_engine(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY, ATTEST_BUDGET_USD=1)
            [row] = engine.rows(run(), judge(criteria="The same."))
            assert (row["status"], row["cost"]) == (verdict, 0.000015)
            assert engine.outcomes(run(), similar("Your parcel left Lyon")) == ["pass"]
            assert [request.body["model"] for request in server.requests] == [DEFAULT_JUDGE_MODEL, DEFAULT_MODEL]
    assert (provider.requests[0].body["reasoning_effort"], provider.requests[0].body.get("temperature")) == (
        "low",
        None,
    )


def test_our_own_variables_outrank_the_vendor_s():
    vendor = {"OPENAI_BASE_URL": "http://127.0.0.1:1/a", "OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "o"}
    access = Settings.from_environment({**vendor, "ATTEST_JUDGE_BASE_URL": "http://127.0.0.1:1/b"}).judge_access
    assert (access.base_url, access.key, access.headers) == ("http://127.0.0.1:1/b", "", {})
    access = Settings.from_environment({**vendor, "ATTEST_JUDGE_API_KEY": "own"}).judge_access
    assert (access.base_url, access.key, access.headers) == ("http://127.0.0.1:1/a", "own", {})
    assert not Settings.from_environment({"OPENAI_BASE_URL": "http://127.0.0.1:1/a"}).has_judge
    with pytest.raises(SettingsError, match="only the daemon's own"):
        Settings.from_environment(vendor).for_session({"OPENAI_BASE_URL": "http://127.0.0.1:1/c"})


def test_a_key_for_vertex_is_not_sent_to_the_gemini_api():
    variables = {"ATTEST_JUDGE_PROVIDER": "gemini", "GOOGLE_API_KEY": KEY, "GOOGLE_GENAI_USE_VERTEXAI": "True"}
    settings = Settings.from_environment(variables)
    assert (settings.has_judge, settings.judge_access.key) == (False, "")
    assert "GOOGLE_GENAI_USE_VERTEXAI" in settings.judge_access.problem


def test_an_unusable_vendor_address_stops_only_model_checks(start_engine, attestd, provider):
    variables = {"OPENAI_BASE_URL": f"{provider.url}/?key={KEY}", "OPENAI_API_KEY": KEY}
    assert Settings.from_environment(variables).judge_access.problem
    for row in start_engine(**variables).rows(run(), judge(), similar("x")):
        assert (row["reason"], row["explanation"].split()[0]) == ("provider_not_configured", "OPENAI_BASE_URL")
    doctor = attestd("doctor", **variables)
    assert (doctor.returncode, KEY in doctor.stdout, provider.requests) == (1, False, [])
