"""Tells the agent's requests from the test's own, by when they came.

A request during a run is the agent's, and one before or after it is the test's. A trace that was built afterwards
gives only a run's end, so the requests before it are *untimed*: `checks/bypass.py` holds those against its calls.

A client may report an event late, so each event has a time, and settles only the requests that came before it.
"""

import time
from collections import deque
from typing import Literal

from attestd.wire.limits import MAX_STEPS

Kind = Literal["read", "write", "refused"]
# Setup is over, a run begins or ends, or a trace was built.
Event = Literal["set_up", "begin", "end", "trace"]
# Its resource, or "" if it names none.
Visit = tuple[str, Kind]


class Visits:
    def __init__(self) -> None:
        self._is_reached = False
        self._untimed: set[Visit] = set()
        self._open_runs = 0
        self._latest: Event | None = None
        self._has_run = False
        # Dropping the oldest can only lose evidence.
        self._unsettled: deque[tuple[int, Visit]] = deque(maxlen=MAX_STEPS)

    def add(self, resource: str, kind: Kind) -> None:
        if not self._is_reached:
            self._unsettled.append((time.monotonic_ns(), (resource, kind)))

    def note(self, event: Event, at: int | None = None) -> None:
        """`at` is by `time.monotonic_ns`. Without it, the event is now."""
        earlier = set()
        while self._unsettled and (at is None or self._unsettled[0][0] < at):
            earlier.add(self._unsettled.popleft()[1])
        # A run that ends with no beginning has started this world itself.
        if self._open_runs or event == "end":
            self._is_reached |= bool(earlier)
        # The first trace after a run ends is taken to be of that run, whose requests are known.
        elif event == "trace" and self._latest != "end":
            self._untimed |= earlier
        self._open_runs = max(0, self._open_runs + (event == "begin") - (event == "end"))
        self._latest, self._has_run = event, self._has_run or event != "set_up"

    def untimed(self) -> set[Visit] | None:
        """The requests that may be the agent's. None if one surely was."""
        if self._is_reached or (self._open_runs and self._unsettled):
            return None
        # With no sign of a run, its trace came from elsewhere, such as a file.
        return self._untimed if self._has_run else {visit for _, visit in self._unsettled}
