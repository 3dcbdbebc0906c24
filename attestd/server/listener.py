"""The daemon's listening socket: made here, or handed over by systemd."""

import fcntl
import os
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FIRST_INHERITED_DESCRIPTOR = 3
_LOCK_WAIT_S = 5


class ListenError(Exception):
    """The message names the cause."""


class Listener:
    def __init__(self, listening: socket.socket, *, owns_file: bool) -> None:
        listening.setblocking(False)
        self.socket = listening
        self.path = os.fsdecode(listening.getsockname())
        self._own_file = os.lstat(self.path) if owns_file else None

    def close(self) -> None:
        # Removed while it still answers, so that no other daemon can have taken it for stale.
        own_file, self._own_file = self._own_file, None
        with suppress(OSError):
            if own_file and os.path.samestat(own_file, os.lstat(self.path)):
                os.unlink(self.path)
        self.socket.close()


def inherited_listener() -> Listener | None:
    """The socket of systemd's activation protocol, as sd_listen_fds(3) describes it."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return None
    with suppress(OSError):
        listening = socket.socket(fileno=_FIRST_INHERITED_DESCRIPTOR)
        if (
            os.environ.get("LISTEN_FDS") == "1"
            and (listening.family, listening.type) == (socket.AF_UNIX, socket.SOCK_STREAM)
            and listening.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        ):
            listening.set_inheritable(False)
            return Listener(listening, owns_file=False)
    raise ListenError("the socket unit must have Accept=no and exactly one ListenStream=, which is a path")


def listen(path: Path, group_id: int | None) -> Listener:
    """Call it before any thread starts: it changes the process's umask for a moment."""
    listening = socket.socket(socket.AF_UNIX)
    try:
        with _umask(0o077 if group_id is None else 0o022):
            path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path.parent):
            _remove_if_stale(path)
            with _umask(0o177):
                listening.bind(str(path))
            listening.listen(socket.SOMAXCONN)
        listener = Listener(listening, owns_file=True)
    except OSError as error:
        raise ListenError(f"cannot listen on {path}: {error.strerror or error}") from None
    if group_id is not None:
        try:
            os.chown(path, -1, group_id)
            os.chmod(path, 0o660)
        except OSError as error:
            listener.close()
            raise ListenError(f"cannot give {path} to the group: {error.strerror}; is this user in it?") from None
    return listener


@contextmanager
def _umask(mask: int) -> Iterator[None]:
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps two daemons that start together from each removing the other's new socket."""
    descriptor = os.open(folder, os.O_RDONLY)
    deadline = time.monotonic() + _LOCK_WAIT_S
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise ListenError(f"another process keeps {folder} locked; put the socket in a folder of its own")
            time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)


def _remove_if_stale(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise ListenError(f"{path} exists and is not a socket; it was left as it is")
    with socket.socket(socket.AF_UNIX) as probe, suppress(BlockingIOError):  # a full backlog is a live one
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except (ConnectionRefusedError, FileNotFoundError):
            path.unlink(missing_ok=True)
            return
    raise ListenError(f"a daemon is already listening on {path}")
