"""Connects to the shared daemon. The relay imports this, so it imports little."""

import os
import socket

_HINTS = {
    FileNotFoundError: "; start one with `attestd serve`",
    ConnectionRefusedError: "; start one with `attestd serve`",
    PermissionError: "; it serves only its own user, and the members of its --group",
}


class NoDaemon(Exception):
    """The message names the socket and the cause."""

    def __init__(self, message: str, may_pass: bool = False) -> None:
        super().__init__(message)
        # Whether a daemon that is restarting would look like this.
        self.may_pass = may_pass


def dial(path: str, timeout_s: float | None = None) -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise NoDaemon("the shared daemon needs Unix sockets, which this platform lacks; unset ATTEST_SOCKET")
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout_s)
    try:
        connection.connect(os.path.expanduser(path))
    except OSError as error:
        connection.close()
        hint = _HINTS.get(type(error), "")
        may_pass = isinstance(error, FileNotFoundError | ConnectionRefusedError)
        raise NoDaemon(f"no daemon answers at {path}: {error.strerror or error}{hint}", may_pass) from None
    return connection
