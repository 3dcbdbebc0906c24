"""Starts worker processes: each as a new interpreter, or in milliseconds as forks of a template process."""

import mmap
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, NamedTuple

from attestd.descriptors import tune_descriptor


class SharedMemory:
    """Only the pages that are written take up memory."""

    def __init__(self, size: int) -> None:
        self.size = size
        if sys.platform == "win32":
            self.name = f"attestd-{os.urandom(16).hex()}"
            self.map = mmap.mmap(-1, size, self.name)
            return
        # A Python that was built for an old C library, as conda's is, lacks it on Linux too.
        if sys.platform == "linux" and hasattr(os, "memfd_create"):
            self.file: IO[bytes] = open(os.memfd_create("attestd"), "r+b", buffering=0)  # noqa: SIM115
        else:
            from tempfile import TemporaryFile

            self.file = TemporaryFile()  # noqa: SIM115
        self.file.truncate(size)
        self.name = str(self.file.fileno())
        self.map = mmap.mmap(self.file.fileno(), size)

    def close(self) -> None:
        if sys.platform != "win32":
            self.file.close()


class Pipes(NamedTuple):
    jobs: IO[bytes]
    answers: IO[bytes]
    # None for a fork, which is the template's child and not ours.
    process: "subprocess.Popen[bytes] | None" = None

    def close(self) -> None:
        for pipe in (self.jobs, self.answers):
            with suppress(OSError):
                pipe.close()
        if self.process:
            self.process.kill()
            self.process.wait()


class Spawner:
    """`warm_up` names a function, as "module:name", that loads what the jobs will need. Workers inherit `descriptors`.

    On Linux a worker ends with the thread that started it, so use this from the main thread.
    """

    def __init__(self, warm_up: str, descriptors: tuple[int, ...] = ()) -> None:
        self._warm_up = warm_up
        self._descriptors = descriptors

    def start(self, memory: SharedMemory) -> Pipes:
        """Raises OSError."""
        shared = [] if sys.platform == "win32" else [int(memory.name), *self._descriptors]
        pipe = subprocess.PIPE
        process = self._spawn([memory.name, str(memory.size)], stdin=pipe, stdout=pipe, pass_fds=shared)
        assert process.stdin
        assert process.stdout
        tune_descriptor(process.stdout.fileno())
        return Pipes(process.stdin, process.stdout, process)

    def prepare(self) -> None:
        """Does ahead of time what it can of the first `start`."""

    def close(self) -> None:
        pass

    def _spawn(self, arguments: list[str], **streams: Any) -> "subprocess.Popen[bytes]":
        # A single-file build starts itself. -P keeps the current folder, which may hold anything, off the import path.
        program = ["__worker__"] if getattr(sys, "frozen", False) else ["-P", "-m", "attestd.worker"]
        command = [sys.executable, *program, str(os.getpid()), self._warm_up, *arguments]
        # A native library's last words may quote a trace, so they go nowhere.
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, **streams)


if sys.platform == "win32":
    Forker = Spawner
else:

    class Forker(Spawner):
        """The parent has threads, so it is not safe to fork. The template has none. Any thread may use this."""

        def __init__(self, warm_up: str) -> None:
            super().__init__(warm_up)
            self._lock = threading.Lock()
            self._template: tuple[socket.socket, subprocess.Popen[bytes]] | None = None

        def start(self, memory: SharedMemory) -> Pipes:
            ours, theirs = socket.socketpair()
            with self._lock, ours, theirs:
                if self._template is None or self._template[1].poll() is not None:
                    self._start_template()
                assert self._template
                socket.send_fds(self._template[0], [b"."], [theirs.fileno(), theirs.fileno(), int(memory.name)])
                return Pipes(open(os.dup(ours.fileno()), "wb"), open(os.dup(ours.fileno()), "rb"))

        def prepare(self) -> None:
            with self._lock, suppress(OSError):  # `start` meets the same fault, and says what it is
                self._start_template()

        def close(self) -> None:
            if self._template:
                requests, process = self._template
                self._template = None
                requests.close()
                process.kill()
                process.wait()

        def _start_template(self) -> None:
            self.close()
            ours, theirs = socket.socketpair()
            with theirs:
                self._template = ours, self._spawn([], stdin=theirs, stdout=subprocess.DEVNULL)
