"""Keeps concurrent captures apart on a framework's process-wide event bus."""

from contextvars import ContextVar

_open_here: ContextVar[tuple["Capture", ...]] = ContextVar("attest_captures", default=())


class Capture:
    def __init__(self) -> None:
        self.is_open = True
        _open_here.set((*(capture for capture in _open_here.get() if capture.is_open), self))

    def owns_this_event(self) -> bool:
        """A thread that inherited no context could belong to any capture, so each of them records it."""
        here = [capture for capture in _open_here.get() if capture.is_open]
        return self in here or not here
