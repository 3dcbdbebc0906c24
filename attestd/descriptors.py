"""Large blocking reads and writes on a pipe or a standard stream."""

import os
import select
import sys
from contextlib import suppress

from attestd.wire.limits import MIB


def tune_descriptor(descriptor: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.set_blocking(descriptor, True)
    if sys.platform == "linux":
        import fcntl

        # A large trace then crosses in a few writes. Anything but a pipe refuses, and needs no more.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, MIB)


def capacity(descriptor: int) -> int:
    """How much can be written before the writer has to wait for the reader."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # no pipe
            return fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ)
    return 64 * 1024


def write_all(descriptor: int, data: bytes) -> None:
    sent = os.write(descriptor, data)
    while sent < len(data):
        sent += os.write(descriptor, memoryview(data)[sent:])


def wait_until_unread(descriptor: int) -> None:
    """Returns when the last reader of this output has gone. Linux only."""
    watch = select.poll()
    watch.register(descriptor, 0)  # errors and hang-ups are always reported
    watch.poll()
