"""Starts `attestd` as a real process with its own streams, folder and variables, without waiting for its imports.

Not for a test of what a start loads or inherits, or of the order of a set, since all of these share one hash seed.
REAL_STARTS=1 turns it off.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import pytest

from tests.support.engine import isolated_environment


@pytest.fixture(scope="session")
def launch():
    """Import it into a conftest.py or a module, and the commands, engines and daemons of its tests are forked."""
    return fork


def fork(command, env, **options):
    """Like `subprocess.Popen`, to which it leaves other programs, and variables that Python reads as it starts."""
    is_attestd = Path(command[0]).name in ("attestd", "attest-engine")
    return (Forked if is_attestd and _can_fork(env) else subprocess.Popen)(command, env=env, **options)


def run_module(module, arguments, libraries, env, cwd):
    """Runs `python -m` to its end, with `libraries` imported ahead. The project's own code starts from nothing."""
    start = partial(Forked, libraries=libraries) if libraries and _can_fork(env) else subprocess.Popen
    command, pipe = [sys.executable, "-m", module, *arguments], subprocess.PIPE
    with start(command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8") as process:
        try:
            printed = process.communicate(timeout=200)
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, *printed)


def _can_fork(env):
    at_start = any(name.startswith(("PYTHON", "LANG", "LC_", "TZ")) for name, _ in env.items() - os.environ.items())
    return not (at_start or os.environ.get("REAL_STARTS"))


@cache
def _template(libraries):
    """It ends when this process does."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", Path(__file__).with_name("template.py"), str(theirs.fileno()), *libraries]
        env = isolated_environment(tempfile.gettempdir(), PYDANTIC_DISABLE_PLUGINS="__all__")
        pipe = subprocess.PIPE
        return ours, subprocess.Popen(
            command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[theirs.fileno()]
        )


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its three streams are always pipes."""

    def __init__(self, command, env, cwd=".", stdin=None, stdout=None, stderr=None, encoding=None, libraries=()):
        self.args, self.returncode = [*map(str, command)], None
        requests, template = _template(libraries)
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self._line, their_line = socket.socketpair()
        theirs = [their_in, their_out, their_err, their_line.detach()]
        socket.send_fds(requests, [b"."], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        self._line.sendall(json.dumps({"command": self.args, "env": env, "cwd": os.path.abspath(cwd)}).encode() + b"\n")
        self.pid = self._number()
        assert self.pid, template.stderr.read()
        kind = "t" if encoding else "b"
        self.stdin, self.stdout, self.stderr = (
            open(end, mode + kind, encoding=encoding)  # noqa: SIM115
            for end, mode in ((our_in, "w"), (our_out, "r"), (our_err, "r"))
        )
        if stdin != subprocess.PIPE:
            self.stdin.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._send(None)
        self.stdout.close()
        self.stderr.close()
        self.wait()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._line, select.POLLIN)
            if not waiting.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._number()
            assert self.returncode is not None, "its parent was killed"
            self._line.close()
        return self.returncode

    def communicate(self, input=None, timeout=None):
        """Unlike Popen's, it kills a process that runs out of time."""
        with self.stdout, self.stderr, ThreadPoolExecutor(3) as pool:
            pool.submit(self._send, input)
            outputs = [pool.submit(stream.read) for stream in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return tuple(output.result() for output in outputs)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _number(self):
        data = self._line.recv(4, socket.MSG_WAITALL)
        return int.from_bytes(data, signed=True) if data else None

    def _send(self, data):
        if not self.stdin.closed:
            with suppress(BrokenPipeError), self.stdin:
                if data:
                    self.stdin.write(data)
