"""Puts worlds on a loopback port. A process has one port, and each world its own token in the path.

    served = serve(World(definition))
    ...  # the agent calls served.url
    served.stop()

Starting a world only adds its token, so it takes no time. Its methods may be called from any thread.
"""

import os
import secrets
import threading
from collections.abc import Hashable
from copy import deepcopy
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import anyio
from msgspec.json import decode

from attestd.extras import install_extra
from attestd.files import FileProblem
from attestd.loopback import LoopbackServer, Receive, Scope, Send, is_from_a_program, proxy_exemption
from attestd.world.definition import MCP_PATH
from attestd.world.faults import FaultPlace, FaultReport
from attestd.world.service import MAX_BODY_BYTES, Call, Reply, Request, World, error_reply
from attestd.world.visits import Event

# How soon a withheld reply notices that its world has stopped.
_POLL_S = 0.05
_STARTING = threading.Lock()
_NEEDS_MCP = f"to serve a world as MCP tools, {install_extra('mcp')}"


class ServedWorld:
    def __init__(self, world: World, url: str, served: dict[str, "ServedWorld"]) -> None:
        self.world = world
        # Held by whoever reads or changes `world`, so that requests take effect one at a time.
        self.lock = threading.Lock()
        self.is_running = True
        self._token, self._served = secrets.token_hex(16), served
        self._trial_start: tuple[Hashable, World] | None = None
        self.url = f"{url}/{self._token}/world"
        self.env = {world.definition.base_url_env: self.url}
        if variable := world.definition.mcp_url_env:
            self.env[variable] = self.url + MCP_PATH
        # More variables for the agent's process, if this one has an HTTP proxy.
        self.proxy_exemption = proxy_exemption(os.environ)
        served[self._token] = self

    def snapshot(self, *, with_initial: bool = False) -> bytes:
        with self.lock:
            return self.world.snapshot(with_initial=with_initial)

    def perform(self, call: Call) -> Reply:
        with self.lock:
            return self.world.perform(call) if self.is_running else error_reply(404, "not_found")

    def inject(self, place: FaultPlace | None) -> None:
        with self.lock:
            self.world.inject(place)

    def end_injection(self) -> FaultReport:
        with self.lock:
            return self.world.end_injection()

    def note(self, event: Event, at: int | None = None) -> None:
        with self.lock:
            self.world.visits.note(event, at)

    def summary_line(self) -> str:
        snapshot = decode(self.snapshot())
        counts = [f"{len(records)} {name}" for name, records in snapshot["state"].items()]
        return "world: " + " · ".join([*counts, f"{snapshot['faults_fired_count']} faults fired"])

    def begin_trial(self, trials: Hashable) -> None:
        """Each trial of the same `trials` starts from the world as the first found it, at the same URL."""
        with self.lock:
            if self._trial_start and self._trial_start[0] == trials:
                self.world = deepcopy(self._trial_start[1])
            else:
                self._trial_start = trials, deepcopy(self.world)

    def stop(self) -> None:
        """No request changes the world after this. Its snapshot can still be taken."""
        with self.lock:
            self.is_running = False
            self._served.pop(self._token, None)


def serve(world: World) -> ServedWorld:
    """Raises OSError if no port can be had, and FileProblem if it asks for MCP and the SDK is missing."""
    if world.definition.mcp_url_env and not find_spec("mcp"):
        raise FileProblem(f"mcp_url_env: {_NEEDS_MCP}")
    with _STARTING:
        listener = _listener(os.getpid())
    return ServedWorld(world, listener.server.url, listener.served)


@cache
def _listener(pid: int) -> "_Listener":
    """A forked process has no copy of the thread, so it gets a listener of its own."""
    return _Listener()


class _Listener:
    def __init__(self) -> None:
        self.served: dict[str, ServedWorld] = {}
        self.server = LoopbackServer(self._handle, "attest worlds")

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Reversed, so that the first of a repeated header counts.
        headers = {name.decode(): value.decode(errors="replace") for name, value in reversed(scope["headers"])}
        token, _, path = scope["raw_path"].decode(errors="replace").removeprefix("/").partition("/")
        if not is_from_a_program(headers):
            return await _respond(send, error_reply(403, "forbidden"))
        if (served := self.served.get(token)) is None or not path.startswith("world/"):
            return await _respond(send, error_reply(404, "not_found"))
        if (body := await _read_body(receive)) is None:
            return None
        query = scope["query_string"].decode(errors="replace")
        request = Request(scope["method"], path.removeprefix("world"), query, headers, body)
        if request.path.removesuffix("/") == MCP_PATH:
            reply = await _answer_mcp(served, scope, body)
        else:
            with served.lock:
                reply = served.world.answer(request) if served.is_running else error_reply(404, "not_found")
        if reply.delay_ms:
            await _withhold(served, reply.delay_ms / 1000, receive)
        return await (self.server.hang_up(scope, receive) if reply.is_lost else _respond(send, reply))


async def _answer_mcp(served: ServedWorld, scope: Scope, body: bytes) -> Reply:
    if len(body) > MAX_BODY_BYTES:
        return error_reply(413, "body_too_large")
    if not find_spec("mcp"):
        return error_reply(501, "mcp_is_not_installed", detail=_NEEDS_MCP)
    # The SDK takes a second to import, which other worlds' requests must not wait for.
    await anyio.to_thread.run_sync(import_module, "attestd.world.over_mcp")
    from attestd.world.over_mcp import answer

    with served.lock:
        if served.is_running:
            served.world.visits.add("", "read")
    return await answer(served.world.definition, served.perform, scope, body)


async def _read_body(receive: Receive) -> bytes | None:
    """None if the client left. Of a body that is too large, just enough is kept to show that."""
    body = bytearray()
    while (message := await receive())["type"] != "http.disconnect":
        body += message.get("body", b"")[: MAX_BODY_BYTES + 1 - len(body)]
        if not message.get("more_body"):
            return bytes(body)
    return None


async def _withhold(served: ServedWorld, seconds: float, receive: Receive) -> None:
    """Until the time is up, the client leaves or the world stops."""
    with anyio.move_on_after(seconds):
        while served.is_running:
            with anyio.move_on_after(_POLL_S):
                if (await receive())["type"] == "http.disconnect":
                    return


async def _respond(send: Send, reply: Reply) -> None:
    headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
    if reply.body:
        headers += [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(reply.body))]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body})
