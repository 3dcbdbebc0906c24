"""JSON logs on stderr that never make the engine wait, even if nobody reads them.

structlog stamps, renders and writes each event, to a bounded queue that a thread empties into stderr.
Events name no keys and no trace content.
"""

import os
import queue
import threading
import time
from contextlib import suppress
from functools import cache, partial
from typing import Any, TextIO, cast

LEVELS = ("debug", "info", "warn", "error")
# With this many lines unread, newer ones are dropped.
_BACKLOG = 1000
_STDERR = 2

_lines: queue.Queue[str] = queue.Queue(_BACKLOG)
_enabled = set(LEVELS[2:])


def set_level(level: str) -> None:
    _enabled.clear()
    _enabled.update(LEVELS[LEVELS.index(level) :])


def drain(timeout: float = 0.5) -> None:
    """Gives queued lines a moment to get out before the process ends."""
    deadline = time.monotonic() + timeout
    while _lines.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.002)


def _log(level: str, event: str, **fields: object) -> None:
    # Tested here, so that an engine with nothing to say never spends its start on loading structlog.
    if level in _enabled:
        getattr(logger(), level)(event, level=level, **fields)


debug = partial(_log, "debug")
info = partial(_log, "info")
warn = partial(_log, "warn")
error = partial(_log, "error")


@cache
def logger() -> Any:
    import structlog

    threading.Thread(target=_write_lines, name="attestd-log", daemon=True).start()
    processors: list[Any] = [structlog.processors.TimeStamper("iso", key="time"), structlog.processors.JSONRenderer()]
    return structlog.wrap_logger(structlog.WriteLogger(cast(TextIO, _QueueFile())), processors).bind()


class _QueueFile:
    def write(self, line: str) -> None:
        with suppress(queue.Full):
            _lines.put_nowait(line)

    def flush(self) -> None:
        pass


def _write_lines() -> None:
    while True:
        line = _lines.get()
        # Unbuffered: a thread stuck inside sys.stderr would hang the interpreter's exit.
        with suppress(OSError):
            os.write(_STDERR, line.encode())
        _lines.task_done()
