"""One session on stdin and stdout."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

from attestd import log
from attestd.descriptors import capacity, tune_descriptor, wait_until_unread, write_all
from attestd.engine.engine import Engine
from attestd.engine.session import Session
from attestd.server.connection import serve_session
from attestd.server.dispatch import Dispatcher, unprepared
from attestd.server.framing import LineSplitter
from attestd.server.stdin_buffer import BUFFER_BYTES, StdinBuffer

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_READ_BYTES = 256 * 1024
# Clients kill an engine that has not gone two seconds after SIGTERM.
_RECORDING_S, _LAST_FLUSH_S = 0.3, 1.3
# By name, so that this process does not load the checks.
_TAKE_REQUEST = "attestd.server.read_ahead:take_request"


class _StandardStreams:
    """Blocking reads and writes, which work alike on pipes, sockets, files and terminals.

    They hold up the event loop, but it has no other session, and no task runs between two requests.
    """

    def __init__(self, session: Session, space: memoryview, shared: tuple[int, ...]) -> None:
        # Only replies may reach the client, whatever a library prints.
        self.output = os.dup(_STDOUT)
        with suppress(OSError):
            os.dup2(_STDERR, _STDOUT)
        for descriptor in (_STDIN, self.output):
            tune_descriptor(descriptor)
        # A worker that was killed in a longer write would leave half a line.
        self._max_reply_bytes = capacity(self.output)
        self.dispatcher, self.splitter = Dispatcher(), LineSplitter()
        self._session, self._space, self._shared = session, space, shared
        self._buffer = StdinBuffer(space) if shared and len(space) == BUFFER_BYTES else None

    @property
    def has_unrecorded_reply(self) -> bool:
        """Whether the worker has answered a batch that the session has not yet heard of."""
        return self._buffer is not None and self._buffer.was_replied_to

    async def receive(self) -> bytes:
        """Serves the requests that the worker reads ahead, and returns the first input that it leaves."""
        session, buffer = self._session, self._buffer
        if buffer is None or not self.splitter.is_between_lines:
            return os.read(_STDIN, _READ_BYTES)
        while not session.finished:
            buffer.clear()
            try:
                taken = await self._read_ahead()
            except Exception as error:
                if buffer.was_replied_to:
                    continue
                if bytes(buffer.held[-1:]) != b"\n":
                    return bytes(buffer.held) or os.read(_STDIN, _READ_BYTES)
                taken = unprepared(buffer.held, error), None
            if taken is None:
                return bytes(buffer.held)
            request, session.request_started = taken
            await self.dispatcher.respond(session, request, self.send)
        return b""

    async def send(self, data: bytes) -> None:
        write_all(self.output, data)

    async def _read_ahead(self) -> Any:
        session, settings = self._session, self._session.settings
        wants_contracts = session.engine.contracts is not None
        may_reply = session.initialized and not wants_contracts and settings.max_soft_failures is None
        arguments = *self._shared, wants_contracts, self._max_reply_bytes if may_reply else 0, settings.simulation
        return await session.work(_TAKE_REQUEST, *arguments, data=self._space)


async def serve_stdio(engine: Engine, space: memoryview, shared: tuple[int, ...]) -> None:
    """`space` is the worker's shared memory, and `shared` its copies of stdin and stdout, if it has any."""
    streams = _StandardStreams(session := Session(engine), space, shared)

    def exit_once_recorded() -> None:
        deadline = time.monotonic() + _RECORDING_S
        while streams.has_unrecorded_reply and time.monotonic() < deadline:
            time.sleep(0.002)
        exit_now(engine)

    def on_signal(*_: object) -> None:
        if not streams.has_unrecorded_reply:
            exit_now(engine)
        threading.Thread(target=exit_once_recorded, daemon=True).start()

    def exit_with_client() -> None:
        """Stops spending as soon as nobody can read the answer. The end of stdin does not show that."""
        wait_until_unread(streams.output)
        exit_once_recorded()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    if sys.platform == "linux":
        threading.Thread(target=exit_with_client, daemon=True).start()
    async with engine:
        with suppress(OSError):  # the client went away
            await serve_session(streams, session, streams.dispatcher, streams.splitter)


def exit_now(*engines: Engine) -> NoReturn:
    """Saves the history and ends the process, and with it any model call."""

    def save() -> None:
        for engine in engines:
            engine.history.close()

    closing = threading.Thread(target=save, daemon=True)
    closing.start()
    closing.join(_LAST_FLUSH_S)
    log.drain(0.2)
    os._exit(0)
