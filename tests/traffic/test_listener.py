import gzip
import threading
from contextlib import closing

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from attestd.settings import Settings
from attestd.traffic import listener as listening
from attestd.traffic.watch import UnusableRecording, Watch
from tests.traffic.scripted import ModelServer, ask, chat, recorded, replaying, sse


@pytest.fixture(scope="module")
def listener():
    with closing(listening.Listener()) as started:
        yield started


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=30) as opened:
        yield opened


@pytest.fixture
def model():
    with ModelServer(lambda *_: chat("hello")) as server:
        yield server


def chat_url(variables):
    return variables["OPENAI_BASE_URL"] + "/chat/completions"


def test_only_a_local_program_with_the_token_gets_in(listener, client, model):
    with listener.serving(watch := Watch(), model.variables) as variables:
        url = chat_url(variables)
        assert client.post(f"{listener.url}/{'0' * 32}/openai/v1/chat/completions", json={}).status_code == 404
        assert client.post(url, json={}, headers={"host": "evil.test"}).status_code == 403
        assert client.post(url, json={}, headers={"origin": "null"}).status_code == 403
    assert client.post(url, json={}).status_code == 404
    assert (model.requests, watch.summary().records) == ([], [])


def test_each_watch_sees_its_own_calls_and_headers_pass_on(listener, client, model):
    first, second = Watch(record="all"), Watch()
    with listener.serving(first, model.variables) as variables, listener.serving(second, model.variables) as others:
        client.post(chat_url(variables), json=ask("my own-key-123"), headers={"authorization": "Bearer own-key-123"})
        client.post(others["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/g:generateContent?alt=json", json={})
    assert variables["OPENAI_BASE_URL_BEFORE_ATTEST"] == model.variables["OPENAI_BASE_URL"]
    assert [path for path, *_ in model.requests] == [
        "/v1/chat/completions",
        "/v1beta/models/g:generateContent?alt=json",
    ]
    assert model.requests[0][1]["authorization"] == "Bearer own-key-123"
    assert [each.request for each in first.new_fixture().exchanges] == [ask("my [redacted]")]
    assert [record.provider for record in second.summary().records] == ["gemini"]


def test_judges_do_not_use_the_listener(listener, model):
    environment = model.variables | {"OPENAI_API_KEY": "key"}
    with listener.serving(Watch(), environment) as outer, listener.serving(Watch(), environment | outer) as inner:
        access = Settings.from_environment(environment | outer | inner).judge_access
    assert access.base_url == model.variables["OPENAI_BASE_URL"]


def test_the_gemini_sdk_is_recorded_and_replayed(listener, model, monkeypatch):
    from google import genai

    def run(watch, address):
        with listener.serving(watch, model.variables) as variables:
            monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", variables["GOOGLE_GEMINI_BASE_URL"])
            with genai.Client(api_key="gemini-key", vertexai=False) as sdk:
                return "".join(chunk.text for chunk in sdk.models.generate_content_stream(model="g", contents=address))

    parts = [{"content": {"role": "model", "parts": [{"text": text}]}} for text in ("to a@a", ".test")]
    model.script = lambda *_: sse([{"candidates": [parts[0]]}, {"candidates": [parts[1] | {"finishReason": "STOP"}]}])
    assert run(watch := Watch(record="all"), "a@a.test") == "to a@a.test"
    assert run(Watch(record="none", fixture=watch.new_fixture()), "b@b.test") == "to b@b.test"
    assert len(model.requests) == 1


@pytest.mark.parametrize("reads_on", [True, False])
def test_a_stream_passes_before_it_ends(listener, client, model, reads_on):
    first, rest = chat("hello", size=2).split("\n\n", 1)
    seen = threading.Event()

    def stream(*_):
        yield first + "\n\n"
        seen.wait(30)
        yield from [rest] * reads_on

    model.script = stream
    with (
        listener.serving(watch := Watch(record="all"), model.variables) as variables,
        client.stream("POST", chat_url(variables), json=ask("a")) as response,
    ):
        lines = response.iter_lines()
        assert next(lines) == first
        if reads_on:
            seen.set()
            assert "data: [DONE]" in list(lines)
    seen.set()
    if reads_on:
        assert watch.new_fixture().trace["output"] == {"message": "hello"}
    else:
        with pytest.raises(UnusableRecording, match="did not finish"):
            watch.new_fixture()


def test_a_live_call_after_replayed_ones_has_no_placeholder_ids(listener, client, model):
    watch = replaying(recorded((ask("a"), chat("1"))), live_keys=["real"])
    with listener.serving(watch, model.variables) as variables:
        replayed = client.post(chat_url(variables), json=ask("a"))
        client.post(chat_url(variables), json=ask(replayed.json()["id"]), headers={"authorization": "Bearer real"})
    assert replayed.headers["x-attest-replay"] == "replayed"
    assert [request for *_, request in model.requests] == [ask("chatcmpl-replayed1")]
    assert watch.summary().live_cost_usd == 0.00035


def test_spans_alone_make_a_fixture_that_cannot_be_replayed(listener, client, model):
    export = ExportTraceServiceRequest()
    span = export.resource_spans.add().scope_spans.add().spans.add(trace_id=b"\xab" * 16, span_id=b"\xcd" * 8)
    for key, value in [("gen_ai.operation.name", "execute_tool"), ("gen_ai.tool.name", "pay")]:
        span.attributes.add(key=key).value.string_value = value
    headers = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
    with listener.serving(watch := Watch(record="all"), model.variables) as variables:
        url = variables["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        assert client.post(url, content=gzip.compress(export.SerializeToString()), headers=headers).status_code == 200
        fixture = watch.new_fixture()
        assert client.post(url, json={"resourceSpans": 1}).status_code == 400
    assert ([step["name"] for step in fixture.trace["steps"]], fixture.source.replay_capable) == (["pay"], False)
    assert int(fixture.trace["trace_id"][-32:], 16) < 3
    with pytest.raises(UnusableRecording, match="cannot be replayed"):
        Watch(record="none", fixture=fixture)
    with pytest.raises(UnusableRecording, match="rejected"):
        watch.new_fixture()


def test_a_body_over_the_limit_is_refused_and_makes_the_trace_incomplete(listener, client, model, monkeypatch):
    monkeypatch.setattr(listening, "MAX_BODY_BYTES", 1000)
    with listener.serving(watch := Watch(), model.variables) as variables:
        body, headers = gzip.compress(bytes(100_000)), {"content-encoding": "gzip"}
        assert client.post(chat_url(variables), content=body, headers=headers).status_code == 413
    assert any("over the limit" in gap.cause for gap in watch.trace().metadata.recording_gaps)


def test_a_request_past_the_limit_at_once_is_refused_and_gives_no_fixture(listener, client, model, monkeypatch):
    monkeypatch.setattr(listening, "MAX_REQUESTS_AT_ONCE", 1)
    with listener.serving(watch := Watch(record="all"), model.variables) as variables:
        # The second request is sent while the model works on the first.
        model.script = lambda *_: chat(str(client.post(chat_url(variables), json=ask("b")).status_code))
        assert client.post(chat_url(variables), json=ask("a")).json()["choices"][0]["message"]["content"] == "503"
    with pytest.raises(UnusableRecording, match="in progress at once"):
        watch.new_fixture()


def test_traffic_past_the_limit_is_refused_and_gives_no_fixture(listener, client, model, monkeypatch):
    monkeypatch.setattr("attestd.traffic.watch.MAX_FIXTURE_BYTES", 3000)
    with listener.serving(watch := Watch(record="all"), model.variables) as variables:
        assert [client.post(chat_url(variables), json=ask("a" * 2000)).status_code for _ in range(2)] == [200, 413]
    assert len(model.requests) == 1
    with pytest.raises(UnusableRecording, match="over the limit"):
        watch.new_fixture()
