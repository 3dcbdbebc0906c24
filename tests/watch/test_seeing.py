"""What `watch()` sees, through each library and from each thread, task and process."""

import asyncio
import gzip
import json
import multiprocessing
import os
import shlex
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import anthropic
import grpc
import httpx
import openai
import pytest
import requests
import websockets.sync.client
import websockets.sync.server
from google import genai

from attest import CaptureError, ReplayError, ReplayMissError, watch
from tests.support.agent_model import Reply
from tests.support.provider import Cut, Fail, Request, Verbatim
from tests.watch.agents import KEY, agent, ask, async_agent, gaps, orders

pytestmark = pytest.mark.usefixtures("unguarded")


@pytest.fixture
def client(model):
    with openai.OpenAI(base_url=f"{model.url}/v1", api_key=KEY) as built:
        yield built


@pytest.fixture
def fixture(tmp_path):
    return tmp_path / "run.attest.json"


def chat_url(model):
    return f"{model.url}/v1/chat/completions"


def test_a_client_that_was_built_before_is_seen_and_left_as_it_was(client):
    environment, send = dict(os.environ), httpx.HTTPTransport.handle_request
    with watch() as run:
        assert agent(client) == "Refunded A-17."
        assert dict(os.environ) == environment
    agent(client, "B-2")
    assert (orders(run), gaps(run), run.trace.output["message"]) == (["A-17"], "", "Refunded A-17.")
    assert run.trace.metadata.cost_usd == pytest.approx(2 * (100 * 2 + 10 * 8) / 1e6)
    assert httpx.HTTPTransport.handle_request is send


def _httpx(url, stream):
    with httpx.stream("POST", f"{url}/v1/chat/completions", json=ask("x", stream=stream)) as response:
        return "".join(response.iter_text())


def _requests(url, stream):
    with requests.post(f"{url}/v1/chat/completions", json=ask("x", stream=stream), stream=stream) as response:
        return b"".join(response.iter_lines()).decode()


def _aiohttp(url, stream):
    async def call():
        async with (
            aiohttp.ClientSession(url, raise_for_status=True) as session,
            session.post("/v1/chat/completions", json=ask("x", stream=stream)) as response,
        ):
            return b"".join([line async for line in response.content]).decode() if stream else await response.text()

    return asyncio.run(call())


def _anthropic(url, stream):
    request = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": ask("x")["messages"]}
    with anthropic.Anthropic(base_url=url, api_key=KEY) as client:
        if not stream:
            return client.messages.create(**request).content[0].text
        with client.messages.stream(**request) as events:
            return "".join(events.text_stream)


def _gemini_on_aiohttp(url, stream):
    async def call():
        async with genai.Client(api_key=KEY, http_options={"base_url": url}).aio as client:
            request = {"model": "gemini-2.5-flash", "contents": "x"}
            if not stream:
                return (await client.models.generate_content(**request)).text
            return "".join([part.text or "" async for part in await client.models.generate_content_stream(**request)])

    return asyncio.run(call())


def _openai_on_aiohttp(url, stream):
    async def call():
        async with openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=openai.DefaultAioHttpClient()) as client:
            reply = await client.responses.create(model="gpt-4.1", input="x", stream=stream)
            return [event async for event in reply][-1].response.output_text if stream else reply.output_text

    return asyncio.run(call())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("call", [_httpx, _requests, _aiohttp, _anthropic, _gemini_on_aiohttp, _openai_on_aiohttp])
def test_each_library_is_recorded_once_and_replayed(call, stream, model, fixture):
    model.play(Reply("aaabbbccc"))
    for _ in ("records", "replays"):
        with watch(replay=fixture) as run:
            assert "bbb" in call(model.url, stream)
        assert (run.trace.output["message"], gaps(run), len(run.trace.steps)) == ("aaabbbccc", "", 1)
        assert len(model.requests) == 1
    assert KEY not in fixture.read_text()


@pytest.mark.parametrize("call", [_httpx, _requests, _aiohttp, _anthropic, _gemini_on_aiohttp, _openai_on_aiohttp])
def test_a_compressed_response_is_read(call, model):
    def packed(request):
        body = json.dumps(Reply("packed").reply(request)[1]).encode()
        return Verbatim(gzip.compress(body), headers={"Content-Encoding": "gzip"})

    model.play(packed)
    with watch() as run:
        assert "packed" in call(model.url, False)
    assert run.trace.output["message"] == "packed"


@pytest.fixture
def held_stream():
    """A server that sends a stream's first event, and the rest only once `go_on` is set."""
    go_on = threading.Event()
    text = Reply("aaabbbccc").reply(Request("/v1/chat/completions", {}, ask("x", stream=True), 0, 0))[1]
    cut = text.index(b"\n\n") + 2

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + text[:cut])
            if go_on.wait(20):
                self.wfile.write(text[cut:])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with openai.OpenAI(base_url=f"http://127.0.0.1:{server.server_port}", api_key=KEY) as client:
            yield lambda: client.chat.completions.create(**ask("x"), stream=True), go_on
        go_on.set()
        server.shutdown()


def test_a_stream_reaches_the_agent_before_its_end(held_stream):
    open_stream, go_on = held_stream
    with watch() as run:
        next(stream := open_stream())
        go_on.set()
        list(stream)
    assert (run.trace.output["message"], gaps(run)) == ("aaabbbccc", "")


@pytest.mark.parametrize("is_closed", [True, False])
def test_an_abandoned_stream_is_a_gap_and_is_not_recorded(held_stream, fixture, is_closed):
    def abandon():
        next(stream := held_stream[0]())
        return stream.close() if is_closed else stream

    with pytest.raises(CaptureError, match=r"did not finish|had not ended"), watch(replay=fixture) as run:
        _ = abandon()
    assert "broke off" in gaps(run)
    assert not fixture.exists()


def test_an_agent_that_raises_keeps_its_error_its_trace_and_the_old_fixture(client, fixture, monkeypatch):
    with watch(replay=fixture):
        agent(client)
    recorded = fixture.read_bytes()
    monkeypatch.setenv("ATTEST_RECORD", "all")
    with pytest.raises(ZeroDivisionError), watch(replay=fixture) as run:
        _ = agent(client, "B-2"), 1 / 0
    assert (orders(run), fixture.read_bytes()) == (["B-2"], recorded)


def test_a_secret_that_the_agent_loads_is_kept_out_and_still_shows_in_a_replay(client, fixture, monkeypatch):
    for secret in ("first-crm-secret", "other-crm-secret"):
        with watch(replay=fixture) as run:
            monkeypatch.setenv("CRM_TOKEN", secret)
            agent(client, secret)
        assert (run.trace.output["message"], gaps(run)) == (f"Refunded {secret}.", "")
        assert "crm-secret" not in fixture.read_text()


def test_retries_are_seen_and_replayed(client, model, fixture):
    model.play(Fail(503, headers={"retry-after-ms": "1"}), Cut(), Reply("at last"))
    for _ in ("records", "replays"):
        with watch(replay=fixture) as run:
            assert agent(client) == "at last"
        assert (run.trace.steps[0].error.type, len(model.requests)) == ("http_503", 3)


def test_a_tools_own_requests_are_untouched_even_in_a_replay(client, model, fixture):
    with watch(replay=fixture):
        agent(client)
    model.play(Verbatim({"ok": True}))
    with watch(replay=fixture) as run:
        agent(client)
        for path in ("/orders", "/surveys/responses", "/conversations", "/api/chat", "/v1/messages"):
            assert httpx.post(model.url + path, json={"text": "hi"}).json() == {"ok": True}
            assert requests.post(model.url + path, json={"text": "hi"}).json() == {"ok": True}
    assert (orders(run), gaps(run)) == (["A-17"], "")


def test_no_traffic_is_a_gap(fixture):
    with watch() as run:
        pass
    assert "no conversation with a model was seen" in gaps(run)
    with pytest.raises(CaptureError, match="is not a mock"), watch(replay=fixture):
        pass


def test_watches_in_tasks_keep_apart(model):
    async def watched(client, order):
        async with watch() as run:
            await asyncio.create_task(async_agent(client, order))
        return orders(run), gaps(run)

    async def main():
        async with openai.AsyncOpenAI(base_url=model.url, api_key=KEY) as client:
            return await asyncio.gather(*(watched(client, f"O-{n}") for n in range(8)))

    assert asyncio.run(main()) == [([f"O-{n}"], "") for n in range(8)]


def test_watches_in_threads_keep_apart_though_they_share_a_pool(client):
    all_open = threading.Barrier(4)

    def watched(order):
        with watch() as run:
            all_open.wait()
            shared.submit(agent, client, order).result()
            all_open.wait()
        return orders(run), gaps(run)

    with ThreadPoolExecutor(1) as shared, ThreadPoolExecutor(4) as tests:
        assert list(tests.map(watched, "abcd")) == [([order], "") for order in "abcd"]


def in_thread(function, *arguments):
    (thread := threading.Thread(target=function, args=arguments)).start()
    return thread


def test_a_thread_that_the_only_watch_started_belongs_to_it(client):
    with watch() as run:
        in_thread(agent, client).join()
    assert (orders(run), gaps(run)) == (["A-17"], "")


def test_a_thread_that_could_serve_either_watch_is_a_gap_in_both(client):
    opened, done, runs = threading.Event(), threading.Event(), []

    def other():
        with watch() as run:
            runs.append(run)
            opened.set()
            done.wait()

    thread = in_thread(other)
    opened.wait()
    with watch() as run:
        in_thread(agent, client).join()
    done.set()
    thread.join()
    for each in (run, *runs):
        assert orders(each) == []
        assert gaps(each).startswith("a model was called from a thread or task")


def test_an_older_thread_cannot_go_live_during_a_replay(client, model, fixture):
    with watch(replay=fixture):
        agent(client)
    go = threading.Event()

    def older():
        go.wait()
        with pytest.raises(openai.APIStatusError):
            agent(client)

    thread = in_thread(older)
    with pytest.raises(ReplayError, match="thread or task"), watch(replay=fixture):
        _ = go.set(), thread.join()
    assert len(model.requests) == 2


def test_a_call_belongs_to_every_watch_around_it(client, fixture):
    for _ in ("records", "replays"):
        with watch() as outermost, watch(replay=fixture) as outer:
            agent(client, "first")
            with watch() as inner:
                agent(client, "second")
            with pytest.raises(ReplayError, match="inside another"), watch(replay=fixture):
                pass
        assert (orders(outermost), orders(outer), orders(inner)) == (["first", "second"],) * 2 + (["second"],)


def test_a_changed_request_is_a_miss_and_a_shorter_run_is_too(client, fixture):
    with watch(replay=fixture):
        agent(client)
    with pytest.raises(ReplayMissError, match=r"(?s)-.*A-17.*\+.*B-2"), watch(replay=fixture):
        agent(client, "B-2")
    with pytest.raises(ReplayMissError, match="never asked for 1 of the 2"), watch(replay=fixture):
        client.chat.completions.create(**ask("A-17"))
    with watch(replay=fixture, allow_unused=True):
        client.chat.completions.create(**ask("A-17"))


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.images.generate(model="gpt-image-1", prompt="a parcel"),
        lambda client: client.audio.speech.create(model="tts-1", voice="alloy", input="Hello"),
        lambda client: client.audio.transcriptions.create(model="whisper-1", file=("a.wav", b"RIFF")),
    ],
    ids=["image", "speech", "transcription"],
)
def test_a_replay_lets_no_media_call_through_a_gateway(client, model, fixture, call):
    with watch(replay=fixture):
        agent(client)
    sent = len(model.requests)
    with pytest.raises(ReplayError), watch(replay=fixture, allow_unused=True):
        call(client)
    assert len(model.requests) == sent


CHILD = """
import json, os, sys, urllib.request
for line in sys.stdin:
    body = json.dumps({"model": "gpt-4.1", "messages": [{"role": "user", "content": line.strip()}]}).encode()
    print(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).status, flush=True)
"""


@pytest.mark.parametrize("has_own_environment", [False, True])
def test_a_child_process_is_recorded_and_replayed(model, fixture, monkeypatch, has_own_environment):
    address = {"OPENAI_BASE_URL": f"{model.url}/v1"}
    for name, value in () if has_own_environment else address.items():
        monkeypatch.setenv(name, value)
    for _ in ("records", "replays"):
        with watch(replay=fixture) as run:
            environment = address if has_own_environment else None
            subprocess.run([sys.executable, "-c", CHILD], input=b"C-3", env=environment, check=True)
        assert (orders(run), gaps(run), len(model.requests)) == (["C-3"], "", 1)


def _by_asyncio(order):
    async def start():
        child = await asyncio.create_subprocess_exec(sys.executable, "-c", CHILD, stdin=subprocess.PIPE)
        await child.communicate(order.encode())

    asyncio.run(start())


def _by_the_shell(order):
    os.system(f"echo {order} | {shlex.join([sys.executable, '-c', CHILD])}")


def _by_multiprocessing(order):
    script = CHILD.replace("sys.stdin", repr([order]))
    (child := multiprocessing.get_context("spawn").Process(target=exec, args=(script, {}))).start()
    child.join()


@pytest.mark.parametrize("start", [_by_asyncio, _by_the_shell, _by_multiprocessing])
def test_each_way_to_start_a_child_is_seen(model, monkeypatch, start):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    with watch() as run:
        start("C-3")
        assert (orders(run), gaps(run), os.environ["OPENAI_BASE_URL"]) == (["C-3"], "", f"{model.url}/v1")


def test_a_child_that_outlives_its_watch_still_works_and_is_a_gap_in_the_next(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    with watch():
        child = subprocess.Popen([sys.executable, "-c", CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with child, watch() as run:
        assert child.communicate(b"C-3")[0].strip() == b"200"
    assert (orders(run), gaps(run).startswith("a model was called by a child process")) == ([], True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_childs_call_is_a_gap(model):
    with watch() as run:
        (child := multiprocessing.get_context("fork").Process(target=_httpx, args=(model.url, False))).start()
        child.join()
    assert (child.exitcode, gaps(run).startswith("a model was called from a forked process")) == (0, True)


def test_a_library_that_is_first_imported_inside_the_watch_is_seen(model):
    script = f"""
import sys
from attest import watch
with watch() as run:
    assert "requests" not in sys.modules
    import requests
    requests.post({chat_url(model)!r}, json={ask("L-1")!r})
print(run.trace.steps[-1].args["order"])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "L-1\n"


def _websocket(model):
    with websockets.sync.server.serve(lambda connection: None, "127.0.0.1", 0) as server:
        in_thread(server.serve_forever)
        with websockets.sync.client.connect(f"ws://127.0.0.1:{server.socket.getsockname()[1]}/v1/realtime"):
            pass


def _grpc(model):
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary("/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent")(b"")
    finally:
        server.stop(0)


def _bedrock(model):
    urllib.request.urlopen(f"{model.url}/model/amazon.nova-lite-v1:0/converse", b"{}").close()


def _mock(model):
    httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200))).post(chat_url(model))


def _ollama(model):
    httpx.post(f"{model.url}/api/chat", json={"model": "llama3"})


@pytest.mark.parametrize(
    ("call", "cause"),
    [(_websocket, "WebSocket"), (_grpc, "gRPC"), (_bedrock, "botocore"), (_mock, "transport"), (_ollama, "/api/chat")],
)
def test_a_call_that_cannot_be_read_does_not_pass_for_none(call, cause, client, model):
    with watch() as run:
        agent(client)
        model.play(Verbatim({}))
        call(model)
    assert cause in gaps(run)


def test_a_call_that_cannot_be_replayed_is_not_sent(client, model, fixture):
    with watch(replay=fixture):
        agent(client)
    with pytest.raises(ReplayError, match="botocore"), watch(replay=fixture):
        _bedrock(model)
    assert len(model.requests) == 2
