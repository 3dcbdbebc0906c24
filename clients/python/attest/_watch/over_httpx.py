"""httpx and httpx2, which the OpenAI, Anthropic and Google SDKs use."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from attest._context import using
from attest._watch.calls import Call, admitted, admitted_async, intercept, note_unseen, seen_calls, should_intercept
from attest._watch.compression import decompressed
from attest._watch.patching import Hook
from attest._watch.unseen import note_websocket
from attestd.traffic.model_calls import is_surely_model_call
from attestd.traffic.watch import Reply
from attestd.wire.trace import Gap

_OWN_TRANSPORT = Gap(
    "a model call went through an httpx transport that cannot be watched, such as a mock",
    "Use httpx's own transport, or one that wraps it.",
)


def _library(request: object) -> Any:
    names = (kind.__module__.partition(".")[0] for kind in type(request).__mro__)
    return sys.modules[next(name for name in names if name in ("httpx", "httpx2"))]


@cache
def _copying_stream(httpx: Any) -> Any:
    class CopyingStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, call: Call) -> None:
            self._stream, self._call = stream, call

        def __iter__(self) -> Iterator[bytes]:
            for chunk in self._stream:
                self._call.add(chunk)
                yield chunk
            self._call.end(True)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            async for chunk in self._stream:
                self._call.add(chunk)
                yield chunk
            self._call.end(True)

        def close(self) -> None:
            self._call.end(False)
            self._stream.close()

        async def aclose(self) -> None:
            self._call.end(False)
            await self._stream.aclose()

    return CopyingStream


def _copied(request: Any, response: Any, call: Call) -> Any:
    httpx, encoding = _library(request), response.headers.get("content-encoding")
    decode = partial(decompressed, httpx.__name__, encoding) if encoding and not response.is_closed else bytes
    call.respond(response.status_code, response.headers.get("content-type", ""), decode)
    if response.is_closed:  # another library's stand-in for the transport made it
        call.add(response.content)
        call.end(True)
    else:
        response.stream = _copying_stream(httpx)(response.stream, call)
    return response


def _response(request: Any, reply: Reply) -> Any:
    httpx = _library(request)
    return httpx.Response(reply.status, headers=reply.headers, stream=httpx.ByteStream(reply.content))


def _is_candidate(request: Any) -> bool:
    if "upgrade" in request.headers:
        note_websocket(request.url.host, request.url.path)
        return False
    return should_intercept(request.method, str(request.url))


def _handle(handle: Callable[..., Any], transport: object, request: Any) -> Any:
    if not _is_candidate(request):
        return handle(transport, request)
    call = admitted(intercept(request.method, str(request.url), request.headers, request.read()))
    if not isinstance(call, Call):
        return _response(request, call) if call else handle(transport, request)
    with call.sending():
        return _copied(request, handle(transport, request), call)


async def _handle_async(handle: Callable[..., Any], transport: object, request: Any) -> Any:
    if not _is_candidate(request):
        return await handle(transport, request)
    call = await admitted_async(intercept(request.method, str(request.url), request.headers, await request.aread()))
    if not isinstance(call, Call):
        return _response(request, call) if call else await handle(transport, request)
    with call.sending():
        return _copied(request, await handle(transport, request), call)


@contextmanager
def _expecting_a_call(request: Any) -> Iterator[None]:
    """A client's transport may be any object. If none of ours met the request on its way, it went unseen."""
    if not is_surely_model_call(request.method, request.url.path):
        yield
        return
    seen: list[str] = []
    with using(seen_calls, seen):
        yield
    if not seen:
        note_unseen(_OWN_TRANSPORT)
    elif (outer := seen_calls.get()) is not None:
        outer += seen


def _send(send: Callable[..., Any], client: object, request: Any, **options: Any) -> Any:
    with _expecting_a_call(request):
        return send(client, request, **options)


async def _send_async(send: Callable[..., Any], client: object, request: Any, **options: Any) -> Any:
    with _expecting_a_call(request):
        return await send(client, request, **options)


HOOKS = [
    Hook(library, name, function)
    for library in ("httpx", "httpx2")
    for name, function in (
        ("HTTPTransport.handle_request", _handle),
        ("AsyncHTTPTransport.handle_async_request", _handle_async),
        ("Client.send", _send),
        ("AsyncClient.send", _send_async),
    )
]
