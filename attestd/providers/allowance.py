"""What a group of model calls may use: its budgets, its open requests and its time."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio
from anyio import to_thread
from msgspec import Struct

from attestd.providers.budget import Account, Reservation
from attestd.providers.calls import OwnLimit
from attestd.providers.hub import Hub
from attestd.providers.queueing import ServerQueue
from attestd.providers.tally import Tally
from attestd.settings import Settings
from attestd.store.database import StoreError
from attestd.store.ledger import Ledger

T = TypeVar("T")

# How long to wait for a busy store before going on without it: at most, and at least, even past the deadline.
_STORE_PATIENCE_S = 3.0
_STORE_GRACE_S = 0.05
NOT_STARTED = "not sent: the work before it did not end"


class Allowance(Struct):
    hub: Hub
    owner: str
    settings: Settings
    accounts: list[Account]
    tally: Tally
    # Bounds its open calls, and those of its parts.
    room: anyio.Semaphore
    # On anyio's clock, and the setting that would move it.
    deadline: float
    deadline_setting: str
    # For a part with a time limit of its own: that limit, and the allowance whose deadline it can never pass.
    seconds: float = 0.0
    whole: "Allowance | None" = None

    async def use_store(self, work: Callable[[], T], *, writes: bool = False) -> T | None:
        """Runs `work` in a thread. None if the store fails or is too slow."""
        left = self.deadline - anyio.current_time()
        limiter = self.hub.store_writer if writes else None
        with anyio.move_on_after(max(min(left, _STORE_PATIENCE_S), _STORE_GRACE_S)):
            try:
                return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter)
            except StoreError as fault:
                self.hub.on_store_fault(fault)
        return None

    def new_reservation(self) -> Reservation:
        return Reservation(self.settings, self.accounts, Ledger(self.hub.store, self.owner), self.hub.store_writer)

    @contextmanager
    def in_time(self, problem: str, queue: ServerQueue | None = None) -> Iterator[None]:
        """Ends the block at the deadline. A part's time starts anew while it waits in `queue` behind our own calls."""
        self._require_time()
        loop, began = asyncio.get_running_loop(), anyio.current_time()

        timer: asyncio.TimerHandle

        def expire() -> None:
            nonlocal timer
            if queue and (whole := self.whole):
                self.deadline = max(self.deadline, queue.turn_began(began) + self.seconds)
                if self.deadline >= whole.deadline:
                    self.deadline, self.deadline_setting = whole.deadline, whole.deadline_setting
            if loop.time() < self.deadline:
                timer = loop.call_at(self.deadline, expire)
            else:
                scope.cancel()

        with anyio.CancelScope() as scope:
            timer = loop.call_at(self.deadline, expire)
            try:
                yield
            finally:
                timer.cancel()
        if scope.cancelled_caught:
            raise self.timed_out(problem)

    def timed_out(self, problem: str) -> OwnLimit:
        return OwnLimit("provider_unavailable", f"{problem} in time; run again, or raise {self.deadline_setting}")

    def _require_time(self) -> None:
        if anyio.current_time() >= self.deadline:
            raise self.timed_out(NOT_STARTED)
