"""A scripted model provider on loopback. It speaks OpenAI's, Anthropic's and Gemini's APIs, chosen by the path.

with ScriptedProvider(Fail(503), scores(0.9)) as provider:
    engine = start_engine(**provider.environment("anthropic"))

The script is played in order and its last entry repeats. An entry can be a function of the Request.
"""

import json
import re
import sys
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-scripted-5f1c09d2b7e84a36"
MODELS = {"openai": "gpt-4.1", "anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}
_LONGEST_WAIT_S = 120


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    arrived: float
    # The client's end of the connection.
    port: int

    @property
    def api(self):
        endings = {"/embeddings": "embeddings", "/messages": "anthropic", ":generateContent": "gemini"}
        return next((api for ending, api in endings.items() if self.path.endswith(ending)), "openai")

    @property
    def system(self):
        if self.api == "gemini":
            return self.body["systemInstruction"]["parts"][0]["text"]
        return self.body["system"] if self.api == "anthropic" else self.body["messages"][0]["content"]

    @property
    def prompt(self):
        """The text of the last message."""
        if self.api == "gemini":
            return self.body["contents"][-1]["parts"][0]["text"]
        return self.body["messages"][-1]["content"]


@dataclass(kw_only=True)
class Step:
    delay: float = 0.0
    # The reply is held until this is set.
    gate: threading.Event | None = None
    headers: dict = field(default_factory=dict)

    def reply(self, request):
        """The status and the body, or None to cut the connection."""


@dataclass
class Say(Step):
    """A sound reply. To a request for embeddings it gives vectors of word counts."""

    text: str = ""
    ending: str = "complete"
    input_tokens: int = 100
    output_tokens: int = 10
    # Parts of the two counts above, which each API reports in its own way.
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    def reply(self, request):
        return 200, getattr(self, f"_{request.api}")(request)

    def _openai(self, request):
        reason = {"complete": "stop", "truncated": "length", "refused": "content_filter"}[self.ending]
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": request.body["model"],
            "choices": [{"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": self.text}}],
            "usage": {
                "prompt_tokens": self.input_tokens,
                "completion_tokens": self.output_tokens,
                "total_tokens": self.input_tokens + self.output_tokens,
                "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
                "completion_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            },
        }

    def _anthropic(self, request):
        thinking = [{"type": "thinking", "thinking": '{"score": 0.01}', "signature": "s"}] * bool(self.reasoning_tokens)
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": [*thinking, {"type": "text", "text": self.text}],
            "stop_reason": {"complete": "end_turn", "truncated": "max_tokens", "refused": "refusal"}[self.ending],
            "stop_sequence": None,
            "usage": {
                "input_tokens": self.input_tokens - self.cached_tokens,
                "cache_read_input_tokens": self.cached_tokens,
                "cache_creation_input_tokens": None,
                "output_tokens": self.output_tokens,
            },
        }

    def _gemini(self, request):
        thinking = [{"text": '{"score": 0.01}', "thought": True}] * bool(self.reasoning_tokens)
        reason = {"complete": "STOP", "truncated": "MAX_TOKENS", "refused": "SAFETY"}[self.ending]
        return {
            "candidates": [
                {"content": {"role": "model", "parts": [*thinking, {"text": self.text}]}, "finishReason": reason}
            ],
            "usageMetadata": {
                "promptTokenCount": self.input_tokens,
                "cachedContentTokenCount": self.cached_tokens,
                "candidatesTokenCount": self.output_tokens - self.reasoning_tokens,
                "thoughtsTokenCount": self.reasoning_tokens,
            },
        }

    def _embeddings(self, request):
        texts = request.body["input"]
        tokens = sum(len(text.split()) for text in texts)
        return {
            "object": "list",
            "model": request.body["model"],
            "data": [{"object": "embedding", "index": n, "embedding": word_counts(t)} for n, t in enumerate(texts)],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }


@dataclass
class Fail(Step):
    status: int
    error: dict = field(default_factory=dict)

    def reply(self, request):
        return self.status, {"error": {"message": "scripted failure", **self.error}}


@dataclass
class Verbatim(Step):
    """Bytes as they are, or anything else as JSON."""

    body: object
    status: int = 200

    def reply(self, request):
        return self.status, self.body


@dataclass
class Cut(Step):
    """Closes the connection without a reply."""


def scores(score, explanation="scripted", **more):
    return Say(json.dumps({"explanation": explanation, "score": score}), **more)


def hang():
    return Cut(gate=threading.Event())


def word_counts(text):
    vector = [0.0] * 256
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


class ScriptedProvider(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # The most requests that were ever open at once.
        self.peak = self._open = 0
        self._changed = threading.Condition()
        self.play(*(script or [scores(0.9)]))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def play(self, *script):
        """Replaces what is left of the script."""
        with self._changed:
            self._script = list(script)

    def environment(self, provider="openai"):
        """The variables that send an engine's judge and embedding calls here."""
        return {
            "ATTEST_JUDGE_PROVIDER": provider,
            "ATTEST_JUDGE_MODEL": MODELS[provider],
            "ATTEST_JUDGE_BASE_URL": f"{self.url}/v1" if provider == "openai" else self.url,
            "ATTEST_JUDGE_API_KEY": KEY,
            "ATTEST_EMBEDDING_BASE_URL": f"{self.url}/v1",
            "ATTEST_EMBEDDING_API_KEY": KEY,
        }

    def wait_for_requests(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= count, 60), f"only {len(self.requests)} came"

    def answer(self, request):
        with self._changed:
            step = self._script.pop(0) if len(self._script) > 1 else self._script[0]
            self.requests.append(request)
            self._open += 1
            self.peak = max(self.peak, self._open)
            self._changed.notify_all()
        step = step(request) if callable(step) else step
        if step.gate:
            step.gate.wait(_LONGEST_WAIT_S)
        time.sleep(step.delay)
        with self._changed:
            self._open -= 1
        return step

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # an engine may hang up at any time
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(size)) < size:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(sent), time.monotonic(), self.client_address[1])
        step = self.server.answer(request)
        if (reply := step.reply(request)) is None:
            raise ConnectionResetError
        status, body = reply
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **step.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
