"""One session on stdin and stdout."""

import os
import select
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from attestd import log
from attestd.descriptors import tune_descriptor
from attestd.engine.engine import Engine
from attestd.engine.session import Session
from attestd.server.connection import serve_session
from attestd.server.dispatch import Dispatcher
from attestd.server.framing import LineSplitter

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_READ_BYTES = 256 * 1024
# Clients kill an engine that has not gone two seconds after SIGTERM.
_LAST_FLUSH_S = 1.3


class _StandardStreams:
    """Blocking reads and writes, which work alike on pipes, sockets, files and terminals.

    They hold up the event loop, but it has no other session, and no task runs between two requests.
    """

    def __init__(self) -> None:
        # Only replies may reach the client, whatever a library prints.
        self.output = os.dup(_STDOUT)
        with suppress(OSError):
            os.dup2(_STDERR, _STDOUT)
        for descriptor in (_STDIN, self.output):
            tune_descriptor(descriptor)

    async def receive(self) -> bytes:
        return os.read(_STDIN, _READ_BYTES)

    async def send(self, data: bytes) -> None:
        sent = os.write(self.output, data)
        while sent < len(data):
            sent += os.write(self.output, memoryview(data)[sent:])


async def serve_stdio(engine: Engine, space: memoryview) -> None:
    """Requests are read into `space`, where the worker finds them."""
    streams = _StandardStreams()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _exit_now(engine))
    if sys.platform == "linux":
        threading.Thread(target=_exit_with_client, args=(streams.output, engine), daemon=True).start()
    async with engine:
        with suppress(OSError):  # the client went away
            await serve_session(streams, Session(engine), Dispatcher(), LineSplitter(space=space))


def _exit_with_client(output: int, engine: Engine) -> None:
    """Stops spending as soon as nobody can read the answer. The end of stdin does not show that."""
    watch = select.poll()
    watch.register(output, 0)  # errors and hang-ups are always reported
    watch.poll()
    _exit_now(engine)


def _exit_now(engine: Engine) -> NoReturn:
    """Saves the history and ends the process, and with it any model call."""
    closing = threading.Thread(target=engine.history.close, daemon=True)
    closing.start()
    closing.join(_LAST_FLUSH_S)
    log.drain(0.2)
    os._exit(0)
