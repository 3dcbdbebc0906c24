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
        raise NoDaemon(f"no daemon answers at {path}: {error.strerror or error}{hint}") from None
    return connection
