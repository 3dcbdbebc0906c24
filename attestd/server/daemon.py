"""Serves many sessions on a Unix socket, with one engine behind them.

Each connection is admitted by its user id and served in a task of its own. A few times a second, another task drops
the stalled sessions whose buffers others need. The first signal stops new connections and lets the requests in
progress end. A second signal, or the engine's timeout, cancels them.
"""

import signal
import socket
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw

from attestd import log
from attestd.engine.core_methods import initialize
from attestd.engine.engine import Engine
from attestd.engine.session import Session
from attestd.server.connection import serve_session
from attestd.server.dispatch import Method
from attestd.server.listener import Listener
from attestd.server.metering import MeteredDispatcher
from attestd.server.peers import Peer, owner_of, peer_of
from attestd.server.resuming import CLOSING, RESENT, RESUMABLE
from attestd.server.socket_stream import SocketStream
from attestd.wire.errors import EngineFault, Refusal, SessionError
from attestd.wire.replies import error_line
from attestd.wire.requests import ID_SEARCH_BYTES, salvage_id

# Each leaves room under the next, so that no process and no user can take every place.
MAX_SESSIONS = {"process": 512, "user": 1024, "daemon": 4096}
# A small share of the connections that all sessions have to a provider.
_MAX_ASKED_CONCURRENCY = 64
# Refused clients that are kept until their first request, so that the refusal can carry its id.
_MAX_REFUSALS = 64
_REFUSAL_WAIT_S = 2
_INSPECTION_INTERVAL_S = 0.25
# Two seconds. Stalling costs a client its session only while others need its room, or the daemon is stopping.
_MAX_STALLS = 8
_ACCEPT_RETRY_S = 0.1


async def _initialize(session: Session, params: Raw) -> object:
    result = await initialize(session, params)
    if session.name and not session.settings.run_id and session.account.cap:
        # The ledger outlives this daemon, so that resuming brings no fresh budget.
        session.settings = session.settings.model_copy(update={"run_id": session.name})
    most = max(_MAX_ASKED_CONCURRENCY, session.engine.settings.eval_concurrency)
    if session.settings.eval_concurrency > most:
        session.settings = session.settings.model_copy(update={"eval_concurrency": most})
    return result


class Daemon:
    def __init__(self, engine: Engine, listener: Listener, group_id: int | None, extra: Mapping[str, Method]) -> None:
        self._engine = engine
        self._listener = listener
        self._group_id = group_id
        self._dispatcher = MeteredDispatcher(listener.path, {"initialize": _initialize, **extra})
        self._streams = self._dispatcher.streams
        self._places: Counter[tuple[str, object]] = Counter()
        self._refusing = 0
        self._stopping = False

    async def serve(self) -> None:
        """Returns after a signal, once the requests in progress are answered and the history is saved."""
        accepting = anyio.CancelScope()
        hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]  # nohup ignores it
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, *hang_up) as signals:
            async with self._engine, anyio.create_task_group() as chores:
                chores.start_soon(self._inspect_forever)
                async with anyio.create_task_group() as sessions:

                    async def stop_on_signal() -> None:
                        await anext(signals)
                        accepting.cancel()
                        with anyio.move_on_after(self._engine.settings.engine_timeout):
                            await anext(signals)
                        sessions.cancel_scope.cancel()
                        for stream in self._streams.values():
                            stream.drop()

                    chores.start_soon(stop_on_signal)
                    log.info("listening", socket=self._listener.path, group=self._group_id)
                    with accepting:
                        await self._accept_forever(sessions)
                    self._drain()
                chores.cancel_scope.cancel()
        log.info("stopped")

    def _drain(self) -> None:
        log.info("stopping", sessions=len(self._streams))
        self._stopping = True
        self._listener.close()
        for session, stream in self._streams.items():
            session.finished = True  # after its next reply
            if stream.idle:
                stream.drop()

    async def _accept_forever(self, sessions: TaskGroup) -> None:
        while True:
            await anyio.wait_readable(self._listener.socket)
            try:
                connection, _ = self._listener.socket.accept()
            except (BlockingIOError, ConnectionError):
                continue
            except OSError as error:  # out of descriptors or memory: the client waits in the backlog
                log.warn("cannot accept a connection", cause=error.strerror)
                await anyio.sleep(_ACCEPT_RETRY_S)
                continue
            sessions.start_soon(self._serve_connection, connection)

    async def _serve_connection(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        try:
            peer = peer_of(connection)
            owner, places = self._admit(peer)
        except OSError:
            connection.close()
            return
        except Refusal as refusal:
            log.warn("refused a connection", uid=peer.uid, pid=peer.pid, cause=str(refusal))
            with connection:
                await self._refuse(connection, refusal)
            return
        self._places.update(places)
        try:
            await self._serve_session(connection, owner)
        finally:
            for place in places:
                self._places[place] -= 1
                if not self._places[place]:
                    del self._places[place]

    def _admit(self, peer: Peer) -> tuple[str, list[tuple[str, object]]]:
        owner = owner_of(peer, self._group_id)
        if owner is None:
            served = "its own user" if self._group_id is None else f"the members of group {self._group_id}"
            raise SessionError("permission denied", f"this daemon serves only {served}, not uid {peer.uid}")
        places: list[tuple[str, object]] = [("daemon", None), ("user", owner)]
        if peer.pid:
            places.append(("process", peer.pid))
        for place in places:
            if self._places[place] >= (limit := MAX_SESSIONS[place[0]]):
                raise EngineFault("too many sessions", f"one {place[0]} may have {limit} open", retryable=True)
        return owner, places

    async def _refuse(self, connection: socket.socket, refusal: Refusal) -> None:
        head = b""
        self._refusing += 1
        with anyio.move_on_after(_REFUSAL_WAIT_S if self._refusing <= _MAX_REFUSALS else 0), suppress(OSError):
            await anyio.wait_readable(connection)
            head = connection.recv(ID_SEARCH_BYTES)
        self._refusing -= 1
        head = head.partition(b"\n")[2].removeprefix(RESENT) if head.startswith(RESUMABLE) else head
        with suppress(OSError):
            connection.send(error_line(salvage_id(head, head), refusal))

    async def _serve_session(self, connection: socket.socket, owner: str) -> None:
        user = self._dispatcher.users[owner]
        stream = SocketStream(connection, user.buffers)
        session = Session(self._engine, owner)
        self._streams[session] = stream
        session.finished = self._stopping
        user.open += 1
        try:
            await stream.open()
            with stream.scope:
                await serve_session(stream, session, self._dispatcher, stream.splitter)
        except OSError:
            pass  # the client went away
        except Exception as crash:  # one session's fault must not end the others
            log.error("internal error", exception=type(crash).__name__)
        finally:
            user.open -= 1
            del self._streams[session]
            if session not in self._dispatcher.unanswered and session.name:
                stream.say_last(CLOSING)
            stream.close()

    async def _inspect_forever(self) -> None:
        while True:
            await anyio.sleep(_INSPECTION_INTERVAL_S)
            for session, stream in self._streams.items():
                stream.inspect()
                user = self._dispatcher.users[session.owner]
                in_the_way = self._stopping or (stream.held and user.buffers.scarce)
                if in_the_way and stream.stalls >= _MAX_STALLS:
                    log.warn("dropped a stalled session", owner=session.owner, held_bytes=stream.held)
                    user.dropped += 1
                    stream.drop()
                elif self._stopping and stream.idle:
                    stream.drop()
