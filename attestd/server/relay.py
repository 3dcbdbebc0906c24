"""Stands in for the engine, and passes stdin and stdout to the shared daemon. It imports little, to start quickly."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from attestd.descriptors import tune_descriptor, wait_until_unread, write_all
from attestd.server.dialing import NoDaemon, dial
from attestd.wire.limits import MAX_LINE_BYTES, MIB

_STDIN, _STDOUT = 0, 1
_READ_BYTES = 256 * 1024


def relay(path: str) -> int:
    try:
        daemon = dial(path)
    except NoDaemon as error:
        print(f"attestd: {error}", file=sys.stderr)
        return 1
    # With these larger buffers, a large trace crosses in a few writes.
    daemon.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    for descriptor in (_STDIN, _STDOUT):
        tune_descriptor(descriptor)
    if not _Relay(daemon).run():
        print(f"attestd: the daemon at {path} closed the connection", file=sys.stderr)
        return 1
    return 0


class _Relay:
    def __init__(self, daemon: socket.socket) -> None:
        self._daemon = daemon
        self._initialized = self._input_ended = False

    def run(self) -> bool:
        """Whether it was the client that ended the session."""
        threading.Thread(target=self._pass_requests, daemon=True).start()
        last = b""
        with suppress(ConnectionResetError):
            while chunk := self._daemon.recv(_READ_BYTES):
                # Until `initialize` succeeds, every reply is an error.
                self._initialized = self._initialized or b',"result":{"engine_version":' in chunk
                last = chunk
                write_all(_STDOUT, chunk)
        return self._input_ended or b',"result":{"sessions_completed":' in last

    def _pass_requests(self) -> None:
        # A reader of its own: a thread that is stuck inside sys.stdin would abort the interpreter's exit.
        with suppress(OSError), open(_STDIN, "rb", closefd=False) as requests:
            if any(name.startswith(("ATTEST_", "PYTEST_XDIST_")) for name in os.environ.keys() - {"ATTEST_SOCKET"}):
                from attestd.server.forwarding import with_own_settings

                while not self._initialized and (line := requests.readline(MAX_LINE_BYTES + len(b"\r\n"))):
                    self._daemon.sendall(line if self._initialized else with_own_settings(line, os.environ))
            while chunk := requests.read1(_READ_BYTES):
                self._daemon.sendall(chunk)
            self._input_ended = True
            self._daemon.shutdown(socket.SHUT_WR)
        if sys.platform == "linux" and self._input_ended:
            # If nobody can read the answer either, leaving makes the daemon stop spending on it.
            wait_until_unread(_STDOUT)
            os._exit(0)
