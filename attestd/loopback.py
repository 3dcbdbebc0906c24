"""An HTTP server on a loopback port, in a thread of its own, so that its caller needs no event loop."""

import asyncio
import re
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any

import anyio
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

_LOOPBACK = "127.0.0.1"
_IS_OUR_HOST = re.compile(r"(?i)(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?").fullmatch

Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]


class LoopbackServer:
    def __init__(self, handle: Callable[[Scope, Receive, Send], Awaitable[None]], name: str) -> None:
        """`handle` is an ASGI application. Raises OSError if no port can be had."""
        # What is to be closed in the server's thread when it ends.
        self.closing = AsyncExitStack()
        self._connections: dict[object, asyncio.Transport] = {}
        # Connections wait in this socket's queue, so nobody has to wait for the thread to start.
        self._socket = socket.create_server((_LOOPBACK, 0))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            handle,
            interface="asgi3",
            lifespan="off",
            ws="none",
            http=_noting_connections(self._connections),
            # The process may be the user's, with logging of its own. A URL holds the token, and can hold a key.
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=600,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        threading.Thread(target=anyio.run, args=[self._run], name=name, daemon=True).start()

    def close(self) -> None:
        """Returns at once. The port closes a moment later."""
        self._server.should_exit = True

    async def hang_up(self, scope: Scope, receive: Receive) -> None:
        """Closes a request's connection with no reply, for which ASGI has no message."""
        if connection := self._connections.get(tuple(scope["client"])):
            connection.close()
        while (await receive())["type"] != "http.disconnect":
            pass

    async def _run(self) -> None:
        async with self.closing:
            await self._server.serve([self._socket])


def _noting_connections(connections: dict[object, asyncio.Transport]) -> type[asyncio.Protocol]:
    class Protocol(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            self._peer = transport.get_extra_info("peername")
            connections[self._peer] = transport
            super().connection_made(transport)

        def connection_lost(self, exc: Exception | None) -> None:
            connections.pop(self._peer, None)
            super().connection_lost(exc)

    return Protocol


def is_from_a_program(headers: Mapping[str, str]) -> bool:
    """False for a request that a web page may have made a browser send."""
    return "origin" not in headers and bool(_IS_OUR_HOST(headers.get("host", "")))


def proxy_exemption(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a process's requests to this server away from its HTTP proxy, if it has one."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        return {}
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    if exempt != "*" and _LOOPBACK not in exempt.split(","):
        exempt = ",".join(filter(None, [exempt, _LOOPBACK]))
    return {"no_proxy": exempt, "NO_PROXY": exempt}
