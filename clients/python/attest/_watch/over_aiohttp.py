"""aiohttp, which Google's async client uses where it is installed, and the other SDKs if asked to.

It has no public point that every request of an existing session passes, so this wraps `ClientSession._request`.
"""

import asyncio
import json
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from attest._watch.calls import Call, admitted_async, intercept, note_unseen, should_intercept
from attest._watch.compression import decompressed
from attest._watch.context import unwatched
from attest._watch.patching import Hook
from attest._watch.unseen import note_websocket
from attestd.traffic.model_calls import is_surely_model_call
from attestd.traffic.watch import Reply
from attestd.wire.trace import Gap

_STREAMED_BODY = Gap("a model's request was streamed to aiohttp, and could not be copied", "Give it the body whole.")


class _CopyingReader:
    """Stands in for a response's `content`."""

    def __init__(self, reader: Any, call: Call) -> None:
        self._reader, self._call = reader, call

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._reader, name)
        if name == "read_nowait":
            return lambda *args: self._note(member(*args))
        return partial(self._read, member) if name.startswith("read") else member

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._each(self._reader)

    def iter_any(self) -> AsyncIterator[bytes]:
        return self._each(self._reader.iter_any())

    def iter_chunked(self, n: int) -> AsyncIterator[bytes]:
        return self._each(self._reader.iter_chunked(n))

    def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        return self._each(self._reader.iter_chunks())

    def set_exception(self, *args: Any) -> None:
        """aiohttp calls this when the response is closed."""
        self._call.end(self._reader.at_eof())
        self._reader.set_exception(*args)

    async def _read(self, read: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        return self._note(await read(*args, **kwargs))

    async def _each(self, pieces: Any) -> AsyncIterator[Any]:
        async for piece in pieces:
            yield self._note(piece)
        self._call.end(True)

    def _note(self, piece: Any) -> Any:
        self._call.add(piece[0] if isinstance(piece, tuple) else piece)
        if self._reader.at_eof():
            self._call.end(True)
        return piece


async def _response(reply: Reply) -> Any:
    """aiohttp makes a response only from a connection, so the reply is served once, on loopback."""
    token, content = secrets.token_hex(16), reply.content
    headers = reply.headers | {"content-length": str(len(content)), "connection": "close"}
    head = "".join([f"HTTP/1.1 {reply.status} \r\n", *(f"{name}: {value}\r\n" for name, value in headers.items())])

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if token.encode() in await reader.readuntil(b"\r\n\r\n"):
            writer.write(f"{head}\r\n".encode() + content)
        writer.close()

    async with (
        await asyncio.start_server(serve, "127.0.0.1", 0) as server,
        sys.modules["aiohttp"].ClientSession(read_bufsize=len(content) + 1024) as session,
    ):
        port = server.sockets[0].getsockname()[1]
        response = await session.get(f"http://127.0.0.1:{port}/{token}", allow_redirects=False)
        await response.content.wait_eof()
    return response


def _body(options: dict[str, Any]) -> bytes | None:
    if options.get("json") is not None:
        return json.dumps(options["json"], default=str).encode()
    data = options.get("data") or b""
    return data.encode() if isinstance(data, str) else bytes(data) if isinstance(data, bytes | bytearray) else None


async def _request(request: Callable[..., Any], session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
    url = session._build_url(str_or_url).extend_query(options.get("params") or {})
    headers = session.headers.copy()
    headers.update(options.get("headers") or {})
    found = None
    if "upgrade" in headers:
        note_websocket(url.host or "", url.path)
    elif should_intercept(method.upper(), str(url)):
        if (body := _body(options)) is not None:
            found = await admitted_async(intercept(method.upper(), str(url), headers, body))
        elif is_surely_model_call(method.upper(), url.path) and (error := note_unseen(_STREAMED_BODY)):
            raise error
    if found is None:
        return await request(session, method, str_or_url, **options)
    if isinstance(found, Call):
        with found.sending():
            response = await request(session, method, str_or_url, **options | {"raise_for_status": False})
        # The httpx transports that are built on aiohttp leave decompression to httpx.
        is_raw = not (session.auto_decompress if options.get("auto_decompress") is None else options["auto_decompress"])
        encoding, library = response.headers.get("content-encoding"), "httpx2" if "httpx2" in sys.modules else "httpx"
        decode = partial(decompressed, library, encoding) if encoding and is_raw else bytes
        found.respond(response.status, response.headers.get("content-type", ""), decode)
        response.content = _CopyingReader(response.content, found)
    else:
        with unwatched():
            response = await _response(found)
    check = session.raise_for_status if options.get("raise_for_status") is None else options["raise_for_status"]
    if callable(check):
        await check(response)
    elif check:
        response.raise_for_status()
    return response


HOOKS = [Hook("aiohttp", "ClientSession._request", _request)]
