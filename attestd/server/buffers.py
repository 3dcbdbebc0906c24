"""Bounds the bytes that one user's connections hold: requests not yet answered, and replies not yet read."""

import anyio

from attestd.wire.limits import MIB

# A connection may always hold this much, so small requests never wait.
FREE_BYTES = MIB // 4
# Room for sixteen of the longest lines.
BUDGET_BYTES = 256 * MIB


class Buffers:
    """Past the budget, large requests arrive one at a time. Were all to wait, none could finish and free its bytes."""

    def __init__(self, budget: int = BUDGET_BYTES) -> None:
        self.held = 0
        self._budget = budget
        self._overdrawing: object = None
        self._freed: anyio.Event | None = None

    @property
    def full(self) -> bool:
        return self.held > self._budget

    async def wait_for_room(self, holder: object) -> None:
        while self.full and self._overdrawing is not holder:
            if self._overdrawing is None:
                self._overdrawing = holder
            else:
                self._freed = self._freed or anyio.Event()
                await self._freed.wait()

    def release(self, holder: object, size: int) -> None:
        self.held -= size
        if self._overdrawing is holder:
            self._overdrawing = None
        if self._freed and (self._overdrawing is None or not self.full):
            self._freed.set()
            self._freed = None
