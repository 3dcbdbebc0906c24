"""What the hooks know of one open watch."""

import mmap
import os
from collections.abc import Callable

from attest._watch.budget import Budget
from attest._watch.host import Host
from attest.exceptions import AttestError, BudgetExceededError, ReplayError
from attestd.traffic.watch import Watch
from attestd.wire.trace import Gap


class WatchState:
    def __init__(self, watch: Watch, host: Host, budget: Budget | None, outer: "WatchState | None") -> None:
        self.watch = watch
        self.host = host
        self.budget = budget
        # A call belongs to its watch and to all those around it.
        self.chain: list[WatchState] = [self, *(outer.chain if outer else ())]
        self.replayer = next((state for state in self.chain if state.watch.is_replaying), None)
        self.has_fixture = False
        self.is_open = True
        self.gaps: dict[Gap, None] = {}
        # What the watch raises at its end, whatever the agent did about it.
        self.error: AttestError | None = None
        # For each live call that has not ended, a function that notes what it has so far, and ends it if told to.
        self.open_calls: set[Callable[[bool], None]] = set()
        # Where its child processes send their calls.
        self.listener_urls: list[str] = []
        self.child_variables: dict[object, dict[str, str]] = {}
        self.await_children: list[Callable[[bool], None]] = []
        self.pid = os.getpid()
        # One byte that forked children share with this process. They set it if they call a model.
        self.fork_called = mmap.mmap(-1, 1)

    def stop(self, error: AttestError) -> None:
        """Ends the test with this error, even if the agent or the test swallows it."""
        if self.error is None:
            self.error = error
            self.host.stop(error)

    def note_unseen(self, gap: Gap) -> AttestError | None:
        """Returns the error if the call must not go out, since it can be neither replayed nor reserved."""
        for state in self.chain:
            state.gaps[gap] = None
        if self.replayer:
            error: AttestError = ReplayError(f"{gap.cause}, so it cannot be replayed. {gap.remedy}")
        elif self.budget:
            error = BudgetExceededError(f"{gap.cause}, so its cost cannot be reserved. {gap.remedy}")
        else:
            return None
        (self.replayer or self).stop(error)
        return error
