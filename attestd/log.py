"""JSON logs on stderr that never make the engine wait, even if nobody reads them.

Events name no keys and no trace content.
"""

import os
import queue
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

LEVELS = ("debug", "info", "warn", "error")
# With this many lines unread, newer ones are dropped.
_BACKLOG = 1000
_STDERR = 2
# On a busy machine, the writer can take longer to load than its lines take to write.
_LOADING_S = 5.0

_events: queue.Queue[dict[str, Any]] = queue.Queue(_BACKLOG)
_enabled = set(LEVELS[2:])
_writer_ready = threading.Event()


def set_level(level: str) -> None:
    _enabled.clear()
    _enabled.update(LEVELS[LEVELS.index(level) :])


def drain(timeout: float = 0.5) -> None:
    """Gives queued lines a moment to get out before the process ends."""
    if _events.unfinished_tasks:
        _writer_ready.wait(_LOADING_S)
    deadline = time.monotonic() + timeout
    while _events.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.002)


def _emit(level: str, event: str, **fields: object) -> None:
    if level in _enabled:
        _start_writer()
        with suppress(queue.Full):
            _events.put_nowait({"time": datetime.now(UTC).isoformat(), "level": level, "event": event, **fields})


debug = partial(_emit, "debug")
info = partial(_emit, "info")
warn = partial(_emit, "warn")
error = partial(_emit, "error")


@cache
def _start_writer() -> None:
    threading.Thread(target=_write_events, name="attestd-log", daemon=True).start()


def _write_events() -> None:
    # Imported here so that start-up does not wait for it.
    import structlog

    logger = structlog.wrap_logger(structlog.ReturnLogger(), processors=[structlog.processors.JSONRenderer()])
    _writer_ready.set()
    while True:
        line = logger.msg(**_events.get())
        # Unbuffered: a thread stuck inside sys.stderr would hang the interpreter's exit.
        with suppress(OSError):
            os.write(_STDERR, f"{line}\n".encode())
        _events.task_done()
