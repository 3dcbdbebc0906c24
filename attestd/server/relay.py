"""Stands in for the engine, and passes stdin and stdout to the shared daemon. It imports little, to start quickly."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from attestd.descriptors import tune_descriptor, wait_until_unread, write_all
from attestd.server.dialing import NoDaemon
from attestd.server.resuming import DaemonSession, wait_in
from attestd.wire.limits import MAX_LINE_BYTES, MIB

_STDIN, _STDOUT = 0, 1
_LONGEST = MAX_LINE_BYTES + len(b"\r\n")


def relay(path: str) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    for descriptor in (_STDIN, _STDOUT):
        tune_descriptor(descriptor)
    if sys.platform == "linux":
        threading.Thread(target=_exit_with_client, daemon=True).start()
    try:
        with suppress(BrokenPipeError):
            _pass_lines(DaemonSession(path, wait_in(os.environ)))
    except NoDaemon as error:
        print(f"attestd: {error}", file=sys.stderr)
        return 1
    return 0


def _pass_lines(session: DaemonSession) -> None:
    has_settings = any(name.startswith(("ATTEST_", "PYTEST_XDIST_")) for name in os.environ.keys() - {"ATTEST_SOCKET"})
    for line in _lines():
        if has_settings:
            from attestd.server.forwarding import with_own_settings

            line = with_own_settings(line, os.environ)
        write_all(_STDOUT, reply := session.exchange(line))
        if session.has_ended:
            return
        # Until `initialize` succeeds, every reply is an error.
        has_settings = has_settings and b',"result":{"engine_version":' not in reply


def _lines() -> Iterator[bytes]:
    with open(_STDIN, "rb", 256 * 1024, closefd=False) as requests:
        while line := requests.readline(_LONGEST):
            # The daemon refuses a line that is too long by its two ends alone.
            tail = b""
            while len(line) == _LONGEST and not (tail or line).endswith(b"\n") and (more := requests.readline(MIB)):
                tail = (tail + more)[-MIB:]
            if not (line := line + tail).isspace():
                yield line if line.endswith(b"\n") else line + b"\n"


def _exit_with_client() -> None:
    """Once nobody can read the answer, leaving makes the daemon stop spending on it."""
    wait_until_unread(_STDOUT)
    os._exit(0)
