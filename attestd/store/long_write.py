"""A write of any size that keeps no other writer waiting for long."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from typing import Any, Self, TypeVar

from attestd.store.database import Database, StoreLocked

T = TypeVar("T")

HOLD_S = 0.5
# SQLite has no queue: a waiting writer looks every 0.1 s, so a shorter gap could pass unseen.
GAP_S = 0.11
# A wait this long was for another long write, and only one part is then written before the next gap.
_CONTESTED_S = 0.05
# For one statement of a long write.
SLICE_ROWS = 512


class LongWrite:
    """A Transaction that commits, and leaves the lock free, where its user gives way. A short one is all or nothing."""

    def __init__(self, store: Database, lock_waits: int = 1) -> None:
        self._store = store
        self._lock_waits = lock_waits
        self._open = ExitStack()
        self._ends = 0.0
        # Whether a fault would leave a part of it in the store.
        self.is_split = False

    def __enter__(self) -> Self:
        self._begin()
        return self

    def __exit__(self, *fault: Any) -> None:
        self._open.__exit__(*fault)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self._db.query(sql, parameters)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._db.execute(sql, parameters)

    def give_way(self) -> None:
        """What was read before this may have changed after it."""
        if time.monotonic() >= self._ends:
            self.is_split = True
            self._open.close()
            time.sleep(GAP_S)
            asked = time.monotonic()
            self._begin()
            # Otherwise several long writes would fill each other's gaps.
            if time.monotonic() - asked > _CONTESTED_S:
                self._ends = asked

    def paced(self, parts: Iterable[T]) -> Iterator[T]:
        """Gives way between the parts."""
        for number, part in enumerate(parts):
            if number:
                self.give_way()
            yield part

    def _begin(self) -> None:
        for waits in count(1):
            try:
                self._db = self._open.enter_context(self._store.write())
                break
            except StoreLocked:
                if waits == self._lock_waits:
                    raise
        self._ends = time.monotonic() + HOLD_S
