"""Requests over one transport. The caller's own thread writes and reads, so a request costs no thread hop."""

import itertools
import logging
import os
import sys
import threading
import weakref
from contextlib import suppress

import msgspec

from attest._engine.transports import Transport
from attest._proto.codec import ProtocolError, decode_reply, request_line
from attest.exceptions import AttestError, EngineTimeoutError, ProtocolDesyncError
from attestd.wire.display import clip, printable
from attestd.wire.variables import is_on

__tracebackhide__ = True

STOP_TIMEOUT_S = 5.0
_TICK_S = 0.05
# A banner or a stale reply is skipped. More than this many before one answer, and the stream is beyond trust.
_MAX_STRAY_LINES = 100
_LOG = logging.getLogger("attest.protocol")


class NotSent(ConnectionError):
    """The link ended before this request was sent."""


class Link:
    """Engines serve one request at a time, so callers queue, and a timeout does not count the time in the queue.

    Any failure but a refusal ends the link, and those who were waiting get ConnectionError.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._ended = threading.Event()
        self._pending: tuple[int, float] | None = None
        self._overdue: tuple[int, float] | None = None
        _LINKS.add(self)
        threading.Thread(target=self._watch, name="attest-timeout", daemon=True).start()

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def call(self, method: str, params: object, timeout_s: float) -> msgspec.Raw:
        request_id = next(self._ids)
        line = request_line(request_id, method, params)
        with self._lock:
            return self._exchange(request_id, method, line, timeout_s)

    def shut_down(self) -> None:
        """Lets the engine save its history. One that is busy cannot be asked, so it gets a signal."""
        if not self._lock.acquire(blocking=False):
            self.transport.interrupt()
            if not self._lock.acquire(timeout=STOP_TIMEOUT_S):
                self.kill()
                return
        try:
            with suppress(AttestError, ProtocolError, ConnectionError):
                request_id = next(self._ids)
                self._exchange(request_id, "shutdown", request_line(request_id, "shutdown", {}), STOP_TIMEOUT_S)
            self._end(STOP_TIMEOUT_S)
        finally:
            self._lock.release()

    def kill(self) -> None:
        if not self.ended:
            self.transport.sever()
        with self._lock:
            self._end(0)

    def _exchange(self, request_id: int, method: str, line: bytes, timeout_s: float) -> msgspec.Raw:
        if self.ended:
            raise NotSent(f"{method} was not sent: the engine had been stopped or restarted")
        self._pending = pending = (request_id, timeout_s)
        try:
            self.transport.send(line)
            return self._receive(request_id)
        except ProtocolError:
            raise
        except BaseException as error:  # after an interrupt too, half a line may be left in either stream
            self._pending = None
            try:
                if self._overdue is pending:
                    raise EngineTimeoutError(method, timeout_s) from None
                if isinstance(error, (EOFError, OSError)):
                    raise ConnectionError(f"no answer to {method}: {self.transport.describe_loss()}") from None
                raise
            finally:
                # After Ctrl-C the engine itself is sound, and may hold history that it has not saved.
                self._end(0 if isinstance(error, Exception) else STOP_TIMEOUT_S)
        finally:
            self._pending = None

    def _receive(self, request_id: int) -> msgspec.Raw:
        strays: list[str] = []
        while len(strays) <= _MAX_STRAY_LINES:
            if not (line := self.transport.receive()):
                raise EOFError
            try:
                reply = decode_reply(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if not line.endswith(b"\n"):
                    raise EOFError from None
                if b'"jsonrpc"' in line:
                    raise ProtocolDesyncError(f"the engine's reply is damaged: {error}", [_quoted(line)]) from None
            else:
                # A refusal of a line that the engine could not read has no id, and only our request is open.
                if reply.error and reply.id in (request_id, None):
                    raise ProtocolError(reply.error.code, reply.error.message, reply.error.data)
                if reply.id == request_id:
                    return reply.result
            strays.append(_quoted(line))
            if is_on(os.environ.get("ATTEST_DEBUG_PROTOCOL")):
                _LOG.warning("skipped a line that does not answer request %d: %s", request_id, strays[-1])
        raise ProtocolDesyncError("the engine's output is not protocol v1", strays[-5:])

    def _end(self, grace_s: float) -> None:
        if not self.ended:
            self._ended.set()
            self.transport.close(grace_s)

    def _watch(self) -> None:
        """Pipes have no portable timeout. This counts ticks and reads no clock, since tests often freeze those."""
        watched, waited_s = None, 0.0
        while not self._ended.wait(_TICK_S):
            pending = self._pending
            waited_s = waited_s + _TICK_S if pending is watched else 0.0
            watched = pending
            if pending is not None and waited_s >= pending[1]:
                self._overdue = pending
                self.transport.sever()

    def _disown(self) -> None:
        """A forked child must not use its parent's engine, nor keep it alive by holding its pipes."""
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._ended.set()
        self.transport.disown()


def _quoted(line: bytes) -> str:
    return printable(clip(line.decode(errors="replace").rstrip(), 200))


def _disown_all() -> None:
    for link in _LINKS:
        link._disown()


_LINKS: weakref.WeakSet[Link] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)
