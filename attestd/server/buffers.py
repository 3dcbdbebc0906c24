"""Bounds the bytes that one user's connections hold: requests not yet answered, and replies not yet read."""

import anyio

from attestd.wire.limits import MAX_LINE_BYTES, MIB

# A request or reply up to this size needs no room, so small requests never wait.
FREE_BYTES = MIB // 4
BUDGET_BYTES = 16 * MAX_LINE_BYTES


class Buffers:
    """A large request takes room for the longest line before it is read on, so whatever is let in can finish."""

    def __init__(self, budget: int = BUDGET_BYTES) -> None:
        self._room = budget
        self._waiting = 0
        self._freed: anyio.Event | None = None

    @property
    def scarce(self) -> bool:
        return self._waiting > 0 or self._room < 0

    async def wait_for(self, size: int) -> None:
        """Returns when there is that much room. Take it before the next `await`."""
        self._waiting += 1
        try:
            while self._room < size:
                self._freed = self._freed or anyio.Event()
                await self._freed.wait()
        finally:
            self._waiting -= 1

    def take(self, size: int) -> None:
        """A negative size gives room back."""
        self._room -= size
        if size < 0 and self._freed:
            self._freed.set()
            self._freed = None
