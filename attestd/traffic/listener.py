"""A loopback port through which other processes' model calls reach their watches.

    listener = Listener()
    with listener.serving(watch, os.environ) as variables:
        subprocess.run(command, env=os.environ | variables)
    listener.close()

It runs in a thread of its own, so its caller needs no event loop. Each watch has its own token in the path.
"""

import secrets
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
from msgspec import Struct

from attestd.loopback import LoopbackServer, Receive, Send, is_from_a_program, proxy_exemption
from attestd.traces.otlp.spans import Span, read_export
from attestd.traffic.fixture import MAX_BODY_BYTES
from attestd.traffic.placeholders import without_id_placeholders
from attestd.traffic.redaction import credentials_in
from attestd.traffic.rewriting import is_stream, split_events
from attestd.traffic.watch import Forward, Reply, body_of
from attestd.wire.exchange import Exchange
from attestd.wire.limits import MIB
from attestd.wire.listener_url import BEFORE_LISTENER, is_listener_url
from attestd.wire.values import encode

if TYPE_CHECKING:
    import httpx

MAX_REQUESTS_AT_ONCE = 64
_SECONDS_TO_FINISH = 5
_TOO_LARGE = f"a body is over the limit of {MAX_BODY_BYTES // MIB} MiB"
# These describe one connection, or an encoding that is undone here.
_NOT_PASSED_ON = frozenset(
    {"host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
    | {"proxy-authorization", "content-length", "content-encoding", "accept-encoding"}
)


class _Provider(NamedTuple):
    variable: str
    # What the vendor's SDK expects at the end of its base URL.
    version: str
    default_url: str


_PROVIDERS = {
    "openai": _Provider("OPENAI_BASE_URL", "/v1", "https://api.openai.com/v1"),
    "anthropic": _Provider("ANTHROPIC_BASE_URL", "", "https://api.anthropic.com"),
    "gemini": _Provider("GOOGLE_GEMINI_BASE_URL", "", "https://generativelanguage.googleapis.com"),
}


class Watcher(Protocol):
    """What the listener needs of a `Watch`. `before` and `after` may block."""

    def before(self, exchange: Exchange, credentials: list[str], /) -> Forward | Reply: ...
    def after(self, call: Forward, /) -> None: ...
    def add_spans(self, spans: list[Span], /) -> None: ...
    def note_problem(self, cause: str, /) -> None: ...
    def has_room_for(self, size: int, /) -> bool: ...


class _Served(Struct):
    watch: Watcher
    # Base URLs, by provider.
    upstreams: dict[str, str]
    requests_in_progress: int = 0


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Listener:
    def __init__(self) -> None:
        """Raises OSError if no port can be had."""
        self._served: dict[str, _Served] = {}
        self._changed = threading.Condition()
        self._client: httpx.AsyncClient | None = None
        self._server = LoopbackServer(self._handle, "attest listener")
        self.url = self._server.url

    def close(self) -> None:
        """Returns at once. The port closes a moment later."""
        self._server.close()

    @contextmanager
    def serving(self, watch: Watcher, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Gives the variables that send a process's calls and spans to `watch`, until the block ends.

        Live calls go on to the base URLs in `environment`, or else to the vendors.
        """
        token = secrets.token_hex(16)
        served = self._served[token] = _Served(watch, {})
        variables = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{self.url}/{token}/v1/traces"}
        for name, provider in _PROVIDERS.items():
            earlier = environment.get(provider.variable, "").strip()
            served.upstreams[name] = (earlier or provider.default_url).rstrip("/")
            variables[provider.variable] = f"{self.url}/{token}/{name}{provider.version}"
            # A judge in that process goes on using the earlier address.
            if earlier and not is_listener_url(earlier):
                variables[provider.variable + BEFORE_LISTENER] = earlier
        try:
            yield variables | proxy_exemption(environment)
        finally:
            with self._changed:
                del self._served[token]
                self._changed.wait_for(lambda: not served.requests_in_progress, _SECONDS_TO_FINISH)

    async def _handle(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        token, _, path = scope["raw_path"].decode("latin-1").removeprefix("/").partition("/")
        if not is_from_a_program(headers):
            return await _refuse(send, 403, "only programs on this machine may use this address")
        with self._changed:
            if served := self._served.get(token):
                served.requests_in_progress += 1
        if served is None:
            return await _refuse(send, 404, "not found")
        try:
            if served.requests_in_progress > MAX_REQUESTS_AT_ONCE:
                raise _Refused(503, f"over {MAX_REQUESTS_AT_ONCE} requests were in progress at once")
            await self._route(served, scope, path, headers, receive, send)
        except _Refused as refusal:
            served.watch.note_problem(str(refusal))
            await _refuse(send, refusal.status, str(refusal))
        except Exception as crash:
            served.watch.note_problem(f"the listener failed on a request ({type(crash).__name__})")
            raise
        finally:
            with self._changed:
                served.requests_in_progress -= 1
                self._changed.notify_all()

    async def _route(
        self,
        served: _Served,
        scope: Mapping[str, Any],
        path: str,
        headers: dict[str, str],
        receive: Receive,
        send: Send,
    ) -> None:
        name, _, rest = path.partition("/")
        provider, rest = _PROVIDERS.get(name), f"/{rest}"
        if path != "v1/traces" and not (provider and rest.startswith(f"{provider.version}/")):
            return await _refuse(send, 404, "not found")
        content = await _read_body(receive, headers)
        if not served.watch.has_room_for(len(content)):
            raise _Refused(413, "the watch holds too much traffic")
        if provider is None:
            is_json = "json" in headers.get("content-type", "")
            served.watch.add_spans(_spans(content, is_json))
            content_type = "application/json" if is_json else "application/x-protobuf"
            return await _respond(send, 200, {"content-type": content_type}, [b"{}" if is_json else b""])
        rest += f"?{query}" if (query := scope["query_string"].decode("latin-1")) else ""
        upstream = urlsplit(served.upstreams[name])
        # Without the upstream's base path, so that a fixture replays whatever that is.
        url = f"{upstream.scheme}://{upstream.netloc.rpartition('@')[2]}{rest}"
        exchange = Exchange(url, body_of(content), method=scope["method"], started_ms=_now())
        credentials = [*credentials_in(headers, rest), *filter(None, [upstream.password])]
        decision = await anyio.to_thread.run_sync(served.watch.before, exchange, credentials)
        if isinstance(decision, Reply):
            events = split_events(decision.body) if is_stream(decision.body) else None
            chunks = [event.encode() for event in events] if events else [decision.content]
            return await _respond(send, decision.status, decision.headers, chunks)
        url = served.upstreams[name] + rest.removeprefix(provider.version)
        received = bytearray()
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_cancel_on_disconnect, receive, tasks.cancel_scope)
                await self._forward(served.watch, exchange, url, headers, content, received, send)
                tasks.cancel_scope.cancel()
        finally:
            exchange.response = body_of(bytes(received))
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(served.watch.after, decision)

    async def _forward(
        self,
        watch: Watcher,
        exchange: Exchange,
        url: str,
        headers: dict[str, str],
        content: bytes,
        received: bytearray,
        send: Send,
    ) -> None:
        """Passes each chunk on as it comes. If the upstream breaks off, so does the response."""
        import httpx  # a replay never needs it

        # The agent's own timeout ends a call, by hanging up.
        if self._client is None:
            self._client = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))
            self._server.closing.push_async_callback(self._client.aclose)
        passed_on = [
            (name.encode(), value.encode("latin-1")) for name, value in headers.items() if name not in _NOT_PASSED_ON
        ]
        try:
            async with self._client.stream(
                exchange.method, url, headers=passed_on, content=without_id_placeholders(content)
            ) as response:
                exchange.status, exchange.truncated, exchange.ended_ms = response.status_code, True, _now()
                exchange.content_type = response.headers.get("content-type", "")
                kept = [pair for pair in response.headers.raw if pair[0].decode().lower() not in _NOT_PASSED_ON]
                await send({"type": "http.response.start", "status": response.status_code, "headers": kept})
                async for chunk in response.aiter_bytes():
                    exchange.ended_ms = _now()
                    if len(received) + len(chunk) > MAX_BODY_BYTES:
                        return watch.note_problem(_TOO_LARGE)
                    if not watch.has_room_for(len(chunk)):
                        return None
                    received += chunk
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                exchange.truncated = False
                await send({"type": "http.response.body"})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if not exchange.status:
                await _refuse(send, 502, f"the model's server could not be reached ({type(error).__name__})")


def _now() -> float:
    return time.time() * 1000


async def _cancel_on_disconnect(receive: Receive, scope: anyio.CancelScope) -> None:
    await receive()  # the body has been read, so only the end of the connection can come
    scope.cancel()


async def _read_body(receive: Receive, headers: Mapping[str, str]) -> bytes:
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise _Refused(400, "a request broke off before its end")
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
        if len(body) > MAX_BODY_BYTES:
            raise _Refused(413, _TOO_LARGE)
    if (encoding := headers.get("content-encoding", "identity").lower()) == "identity":
        return bytes(body)
    try:
        content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY_BYTES + 1)  # gzip or deflate
    except zlib.error:
        raise _Refused(415, f"a request in the encoding {encoding[:20]!r} could not be read; use gzip") from None
    if len(content) > MAX_BODY_BYTES:
        raise _Refused(413, _TOO_LARGE)
    return content


def _spans(content: bytes, is_json: bool) -> list[Span]:
    try:
        return read_export(content if is_json else _protobuf_as_json(content))
    except ValueError as error:
        raise _Refused(400, f"an export of spans was rejected: {error}") from None


def _protobuf_as_json(content: bytes) -> bytes:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        return encode({"resourceSpans": []} | MessageToDict(ExportTraceServiceRequest.FromString(content)))
    except DecodeError:
        raise ValueError("it is not OTLP protobuf") from None


async def _refuse(send: Send, status: int, message: str) -> None:
    body = encode({"error": {"type": "attest_listener_error", "message": message}})
    await _respond(send, status, {"content-type": "application/json"}, [body])


async def _respond(send: Send, status: int, headers: Mapping[str, str], chunks: list[bytes]) -> None:
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    for position, chunk in enumerate(chunks, 1):
        await send({"type": "http.response.body", "body": chunk, "more_body": position < len(chunks)})
