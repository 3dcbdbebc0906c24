"""`attest capture --serve` or `attest replay --serve`, and this process's variables pointed at it."""

import subprocess
import tempfile
from contextlib import ExitStack, suppress
from typing import Any

from msgspec import DecodeError
from msgspec.json import decode

from attest._context import starting_engine, using
from attest._engine.discovery import resolve_engine
from attest._environment import lending, own_environment
from attest.exceptions import AttestError
from attestd.wire.display import clip

_SECONDS_TO_FINISH = 120


class ServedCommand:
    # The commands that are being served. The variables are the whole process's, so there is one of each at most.
    _running: set[str] = set()  # noqa: RUF012

    def __init__(self, arguments: list[str], engine_path: str | None, error: type[AttestError]) -> None:
        command, self._error = arguments[0], error
        if command in self._running:
            raise error(f"a {command} is in progress already; finish it first, or use watch(replay=True)")
        with ExitStack() as stack, using(starting_engine, True):
            self._running.add(command)
            stack.callback(self._running.discard, command)
            self._stderr = stack.enter_context(tempfile.TemporaryFile())
            self._process = process = subprocess.Popen(
                [resolve_engine(engine_path), *arguments, "--serve"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                env=own_environment(),
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout
            self.env: dict[str, str] = self._read(process.stdout.readline())["env"]
            stack.enter_context(lending(self.env))
            self.stack = stack.pop_all()

    def finish(self, line: bytes) -> dict[str, Any]:
        """Sends its last line, and returns the command's."""
        with self.stack:
            try:
                return self._read(self._process.communicate(line + b"\n", _SECONDS_TO_FINISH)[0])
            except subprocess.TimeoutExpired:
                raise self._error(f"the engine did not finish within {_SECONDS_TO_FINISH} s") from None

    def _read(self, line: bytes) -> dict[str, Any]:
        with suppress(DecodeError):
            return decode(line, type=dict[str, Any])
        self._stderr.seek(0)
        raise self._error(clip(self._stderr.read().decode(errors="replace").strip(), 4000) or "the engine said nothing")
