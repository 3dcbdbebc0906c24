"""A bounded queue between any threads and one worker."""

from collections import deque
from threading import Condition
from typing import Generic, TypeVar

from attest._engine.threads import in_thread

T = TypeVar("T")


class Backlog(Generic[T]):
    def __init__(self, maxsize: int) -> None:
        self.maxsize = maxsize
        self._items: deque[T] = deque()
        self._changed = Condition()
        # The worker that may take items, and the one that is busy with an item.
        self._worker: object = None
        self._busy: object = None

    def qsize(self) -> int:
        return len(self._items)

    def offer(self, item: T) -> bool:
        with self._changed:
            if len(self._items) >= self.maxsize:
                return False
            self._items.append(item)
            if self._busy is None:
                self._changed.notify_all()
            return True

    def hand_to(self, worker: object) -> None:
        with self._changed:
            self._worker = worker

    def take(self, worker: object) -> T | None:
        """Marks the worker's last item as done, and waits for its next. None once it is dismissed."""
        with self._changed:
            if self._busy is worker:
                self._busy = None
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._items or self._worker is not worker)
            if self._worker is not worker:
                return None
            self._busy = worker
            return self._items.popleft()

    def drain(self, timeout_s: float | None = None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._items and self._busy is None, timeout_s)

    async def join(self) -> None:
        await in_thread(self.drain)

    def dismiss(self) -> int:
        """Lets the worker go, and empties the queue. Returns how many items were never taken."""
        with self._changed:
            left = len(self._items)
            self._items.clear()
            self._worker = self._busy = None
            self._changed.notify_all()
            return left
