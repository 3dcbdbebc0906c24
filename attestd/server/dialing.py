"""Connects to the shared daemon. The relay imports this, so it imports little."""

import os
import socket

_HINTS = {
    FileNotFoundError: "start one with `attestd serve`, or unset ATTEST_SOCKET",
    ConnectionRefusedError: "start one with `attestd serve`, or unset ATTEST_SOCKET",
    PermissionError: "it serves only its own user, and the members of its --group",
}


class NoDaemon(Exception):
    """The message names the socket and the cause."""


def dial(path: str) -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise NoDaemon("the shared daemon needs Unix sockets, which this platform lacks; unset ATTEST_SOCKET")
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(os.path.expanduser(path))
    except OSError as error:
        connection.close()
        hint = _HINTS.get(type(error), "check ATTEST_SOCKET")
        raise NoDaemon(f"no daemon answers at {path}: {error.strerror or error}; {hint}") from None
    return connection
