"""The two ways to reach an engine: a child process of our own, or the shared daemon's socket."""

import io
import logging
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol, cast

from attestd.server.dialing import NoDaemon
from attestd.server.resuming import DaemonSession, wait_in
from attestd.wire.display import clip, printable

_BUFFER_BYTES = 64 * 1024
_STDERR_LINES_KEPT = 20
_LOG = logging.getLogger("attest.engine")


class Transport(Protocol):
    """It blocks. Any thread may `interrupt` or `sever` it, which wakes whoever waits on it."""

    def send(self, line: bytes) -> None: ...

    def receive(self) -> bytes:
        """The next line, or nothing at the end."""

    def is_alive(self) -> bool: ...

    def interrupt(self) -> None: ...
    def sever(self) -> None: ...

    def close(self, grace_s: float) -> None: ...

    def disown(self) -> None:
        """In a forked child: closes its copies of the descriptors, and leaves the parent's session alone."""

    def describe_loss(self) -> str:
        """Why the engine no longer answers."""


class ChildProcess:
    """The engine exits when its pipes close, so it cannot outlive this process, however that ends."""

    def __init__(self, engine: str, log_level: str, env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        # In a session of its own, Ctrl-C leaves it to be stopped in order, and a launcher dies with its child.
        self.process = subprocess.Popen(
            [engine, f"--log-level={log_level}"],
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=env,
            start_new_session=True,
        )
        self.writer = cast(io.RawIOBase, self.process.stdin)
        self.reader: io.BufferedReader = io.BufferedReader(cast(io.RawIOBase, self.process.stdout), _BUFFER_BYTES)
        self._stderr: deque[str] = deque(maxlen=_STDERR_LINES_KEPT)
        self._drainer = threading.Thread(target=self._drain, name="attest-stderr", daemon=True)
        self._drainer.start()

    def send(self, line: bytes) -> None:
        rest = memoryview(line)
        # An engine that has hung up may have said why first.
        with suppress(BrokenPipeError):
            while rest:
                rest = rest[self.writer.write(rest) :]

    def receive(self) -> bytes:
        return self.reader.readline()

    def disown(self) -> None:
        self.writer.close()
        self.reader.raw.close()

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def interrupt(self) -> None:
        """The engine ends its model calls, saves its history and exits."""
        self.process.terminate()

    def sever(self) -> None:
        if self.process.returncode is None:  # once it is reaped, its id may be another process's
            with suppress(OSError):
                if sys.platform == "win32":
                    self.process.kill()
                else:
                    os.killpg(self.process.pid, signal.SIGKILL)

    def close(self, grace_s: float) -> None:
        self.writer.close()
        try:
            if grace_s and sys.platform != "win32":  # on Windows, terminate() is a kill
                self.process.terminate()
            self.process.wait(grace_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.sever()
            self.process.wait()
            self.reader.close()

    def describe_loss(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self._drainer.join(1)
        code = self.process.returncode
        fate = (
            "closed its pipes"
            if code is None
            else f"was killed by signal {-code}"
            if code < 0
            else f"exited with code {code}"
        )
        said = list(self._stderr)
        return "\n  ".join([f"the engine {fate}{'; its stderr ended with:' if said else ''}", *said])

    def _drain(self) -> None:
        with io.BufferedReader(cast(io.RawIOBase, self.process.stderr)) as stream:
            while line := stream.readline(_BUFFER_BYTES):
                self._stderr.append(text := printable(clip(line.decode(errors="replace").rstrip(), 2000)))
                _LOG.warning("%s", text)


class DaemonSocket:
    """One session of the shared daemon, which goes on after its restart. Severing it never ends the daemon."""

    def __init__(self, path: str, env: Mapping[str, str]) -> None:
        try:
            self._session = DaemonSession(path, wait_in(env))
        except NoDaemon as error:
            raise ConnectionError(str(error)) from None
        self._reply, self._loss = b"", f"the daemon at {path} closed the connection"

    def send(self, line: bytes) -> None:
        try:
            self._reply = self._session.exchange(line)
        except NoDaemon as error:
            self._loss = str(error)

    def receive(self) -> bytes:
        reply, self._reply = self._reply, b""
        return reply

    def is_alive(self) -> bool:
        return not self._session.has_ended

    def sever(self) -> None:
        self._session.sever()

    interrupt = sever

    def close(self, grace_s: float) -> None:
        self.sever()
        self.disown()

    def disown(self) -> None:
        self._session.close()

    def describe_loss(self) -> str:
        return self._loss
