"""Interrupts Python code that keeps the shared daemon for too long, so that it can be done again elsewhere."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from attestd.wire.limits import MAX_SHARED_CHECK_S

A = TypeVar("A")
T = TypeVar("T")


class _Overrun(BaseException):
    """Not an Exception, so that the work does not catch it."""


class Watchdog:
    def __init__(self) -> None:
        self._is_working = False
        # Met by the present work. The first may come at once, so the second ends it.
        self._ticks = 0

    def attempt(self, work: Callable[[A], T], argument: A) -> T | None:
        """Nothing if it took too long. The work must be safe to leave at any point, which an import is not."""
        self._ticks = 0
        try:
            try:
                self._is_working = True
                result = work(argument)
            finally:
                self._is_working = False
        except BaseException:
            self._is_working = False
            if self._ticks < 2:
                raise
        # A library may have swallowed the interruption, and made a wrong answer or another error of it.
        return result if self._ticks < 2 else None

    def _tick(self, *_: object) -> None:
        if self._is_working:
            self._ticks += 1
            if self._ticks >= 2:
                raise _Overrun

    if sys.platform != "win32":

        @contextmanager
        def running(self) -> Iterator[None]:
            """For the main thread. It ticks by processor time, so an idle daemon is not woken."""
            signal.signal(signal.SIGVTALRM, self._tick)
            signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SHARED_CHECK_S / 2, MAX_SHARED_CHECK_S / 2)
            try:
                yield
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
