"""A client's session on the daemon that outlives the daemon's restart. The relay imports this, so it imports little.

The client knows nothing of the methods. It names its session in a first line, and the daemon then adds notices to its
replies: which requests built up state and must be kept, which can be forgotten, and that it is closing with no request
begun. After a lost connection the client dials again, and sends what it kept and then the unanswered request.
Whatever an earlier daemon may have begun goes as `resent`, for which nothing is paid and no score is recorded.

`clients/ts/packages/core/src/engine/daemon-session.ts` is the same for TypeScript.
"""

import io
import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice

from attestd.server.dialing import NoDaemon, dial
from attestd.wire.limits import MIB

NOTICE = b'{"jsonrpc":"2.0","method":"'
# From the client. The first is followed by the session's name.
RESUMABLE, RESENT = NOTICE + b'resumable","params":["', NOTICE + b'resent"}\n'
# From the daemon. The first two are followed by the name of a group of requests.
KEEP, FORGET = NOTICE + b'keep","params":', NOTICE + b'forget","params":'
# `DONE` stands for the reply to a notification, and `ENDED` comes before the reply to `shutdown`.
DONE, ENDED, CLOSING = NOTICE + b'done"}\n', NOTICE + b'ended"}\n', NOTICE + b'closing"}\n'

DEFAULT_WAIT_S = 10.0
_RETRY_S = 0.05
# Past this the oldest groups are forgotten, and a new daemon refuses the requests that need them.
_MOST_KEPT_BYTES = 256 * MIB
# Sockets that this process has waited for in vain. It does not wait again, or every test would.
_given_up: set[str] = set()


def wait_in(environ: Mapping[str, str]) -> float:
    """Raises NoDaemon."""
    text = environ.get("ATTEST_RECONNECT_S", "").strip()
    with suppress(ValueError):
        if 0 <= (seconds := float(text or DEFAULT_WAIT_S)) < float("inf"):
            return seconds
    raise NoDaemon(f"ATTEST_RECONNECT_S must be a number of seconds, not {text!r}")


class _Lost(Exception):
    def __init__(self, may_have_begun: bool) -> None:
        self.may_have_begun = may_have_begun


class DaemonSession:
    """One request at a time. Any thread may `sever` it. Raises NoDaemon, after which the next request dials again."""

    def __init__(self, path: str, wait_s: float) -> None:
        self.has_ended = self._is_lost = False
        self._path, self._wait_s = path, wait_s
        self._greeting = b'%b%b"]}\n' % (RESUMABLE, os.urandom(16).hex().encode())
        # The first group is the session's own.
        self._kept: dict[bytes, list[bytes]] = {}
        self._kept_bytes = 0
        self._severed = threading.Event()
        self._waited_s = 0.0
        self._connect()

    def exchange(self, line: bytes) -> bytes:
        """The reply to one line that is not blank. It is empty for a notification."""
        self._waited_s, is_resent = 0.0, False
        while True:
            try:
                if self._is_lost:
                    self._resume()
            except _Lost:
                continue
            try:
                return self._exchange(line, is_resent, self._note)
            except _Lost as lost:
                self._is_lost = True
                # A request that two daemons did not survive may be the cause.
                if self.has_ended or (is_resent and lost.may_have_begun):
                    raise self._closed() from None
                is_resent |= lost.may_have_begun

    def sever(self) -> None:
        self._severed.set()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Only this process's descriptor, so that a forked child can call it too."""
        self._raw.close()
        self._socket.close()

    def _resume(self) -> None:
        self.close()
        self._pause(self._wait_s, self._closed())
        self._connect()
        for line in [line for lines in self._kept.values() for line in lines]:
            self._exchange(line, True, lambda *_: None)
        self._is_lost = False

    def _connect(self) -> None:
        while True:
            try:
                self._socket = dial(self._path)
                _given_up.discard(self._path)
                break
            except NoDaemon as absence:
                self._pause(self._wait_s if absence.may_pass and self._path not in _given_up else 0, absence)
        # With this larger buffer, a large trace crosses in a few writes.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
        self._raw = self._socket.makefile("rb", 0)
        self._replies = io.BufferedReader(self._raw, 64 * 1024)
        self._unsent = self._greeting
        if self._severed.is_set():
            self.sever()

    def _pause(self, wait_s: float, problem: NoDaemon) -> None:
        """This counts ticks and reads no clock, since tests often freeze those."""
        self._waited_s += _RETRY_S
        if self._waited_s > wait_s:
            _given_up.add(self._path)
            raise problem
        if self._severed.wait(_RETRY_S):
            raise problem

    def _exchange(self, line: bytes, is_resent: bool, on_notice: Callable[[bytes, bytes], None]) -> bytes:
        before, self._unsent, was_sent = self._unsent + RESENT * is_resent, b"", False
        with suppress(OSError):  # a daemon that has hung up may have said why first
            self._socket.sendall(before + line)
            was_sent = True
        notices: list[bytes] = []
        with suppress(OSError):
            while (reply := self._replies.readline()).endswith(b"\n"):
                if reply == CLOSING:
                    raise _Lost(False)
                if reply == DONE or not reply.startswith(NOTICE):
                    for notice in notices:
                        on_notice(notice, line)
                    return b"" if reply == DONE else reply
                notices.append(reply)
        raise _Lost(was_sent)

    def _note(self, notice: bytes, line: bytes) -> None:
        self.has_ended |= notice == ENDED
        if notice.startswith(FORGET):
            self._forget(notice.removeprefix(FORGET))
        elif notice.startswith(KEEP):
            self._kept.setdefault(notice.removeprefix(KEEP), []).append(line)
            self._kept_bytes += len(line)
            while self._kept_bytes > _MOST_KEPT_BYTES and len(self._kept) > 1:
                self._forget(next(islice(self._kept, 1, None)))

    def _forget(self, group: bytes) -> None:
        self._kept_bytes -= sum(map(len, self._kept.pop(group, ())))

    def _closed(self) -> NoDaemon:
        return NoDaemon(f"the daemon at {self._path} closed the connection")
