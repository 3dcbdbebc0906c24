"""Model traffic for the tests of recording and replaying."""

import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from attestd.traffic.fixture import decode_fixture, encode_fixture
from attestd.traffic.watch import Watch
from attestd.wire.exchange import Exchange

CHAT = "http://127.0.0.1:1/v1/chat/completions"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def fresh_id(prefix):
    return f"{prefix}1{secrets.token_hex(8)}"


def sse(events):
    return "".join(
        f"event: {each.get('type')}\n" * ("type" in each) + f"data: {json.dumps(each)}\n\n" for each in events
    )


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def ask(*texts, **more):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": text} for text in texts], **more}


def chat(text=None, call=None, size=None):
    """A reply of text, or of one call as (name, arguments). With `size`, a stream of deltas that long."""
    head = {"id": fresh_id("chatcmpl-"), "model": "gpt-4o", "created": int(time.time())}
    message, reason = {"role": "assistant", "content": text}, "tool_calls" if call else "stop"
    arguments = json.dumps(call[1]) if call else ""
    if call:
        function = {"name": call[0], "arguments": "" if size else arguments}
        message["tool_calls"] = [{"index": 0, "id": fresh_id("call_"), "type": "function", "function": function}]
    if not size:
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return head | {"object": "chat.completion", "choices": choices, "usage": USAGE}
    deltas = [message | {"content": ""}, *({"content": piece} for piece in pieces(text or "", size))]
    deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(arguments, size)]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": USAGE})
    return sse(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks) + "data: [DONE]\n\n"


def claude(text=None, call=None, size=None):
    block = {"type": "text", "text": text}
    if call:
        block = {"type": "tool_use", "id": fresh_id("toolu_"), "name": call[0], "input": call[1]}
    end, usage = {"stop_reason": "tool_use" if call else "end_turn"}, {"input_tokens": 100, "output_tokens": 10}
    head = {
        "id": fresh_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "usage": usage,
    }
    if not size:
        return head | end | {"content": [block]}
    kind, member = ("input_json_delta", "partial_json") if call else ("text_delta", "text")
    deltas = [{"type": kind, member: piece} for piece in pieces(json.dumps(call[1]) if call else text, size)]
    empty = block | ({"input": {}} if call else {"text": ""})
    return sse(
        [
            {"type": "message_start", "message": head | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]
    )


def live(watch, request, response, url=CHAT, start=0, duration=500, credentials=(), **outcome):
    call = watch.before(Exchange(url, request, started_ms=1.8e12 + start), credentials)
    for name, value in {"response": response, "status": 200, "ended_ms": 1.8e12 + start + duration, **outcome}.items():
        setattr(call.exchange, name, value)
    watch.after(call)


def recorded(*calls, url=CHAT, **settings):
    """The text of a fixture of these (request, response) pairs."""
    watch = Watch("run", record="all", **settings)
    for number, (request, response) in enumerate(calls):
        live(watch, request, response, url, start=number * 1000)
    return encode_fixture(watch.new_fixture())


def replaying(content, **settings):
    return Watch("run", record="none", fixture=decode_fixture(content, "run.attest.json"), **settings)


def send(watch, request, url=CHAT, credentials=()):
    return watch.before(Exchange(url, request, started_ms=1.9e12), credentials)


class ModelServer(ThreadingHTTPServer):
    """Answers with `script(path, request)`: a JSON value, a stream, or an iterator of a stream's pieces."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests = script, []
        url = f"http://127.0.0.1:{self.server_port}"
        self.variables = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers, request))
        reply = self.server.script(self.path, request)
        self.send_response(200)
        self.send_header("content-type", "application/json" if isinstance(reply, dict) else "text/event-stream")
        self.end_headers()
        for piece in [json.dumps(reply)] if isinstance(reply, dict) else [reply] if isinstance(reply, str) else reply:
            self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass
