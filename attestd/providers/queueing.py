"""Tells a server that is working through our own calls from one that is stuck.

A local server may have one slot, and keep the other calls waiting in the order in which they came. It does not say
so, but it shows: answers keep coming, and none is to a call that was made later than the one that still waits.
"""

import anyio

# Calls that are made together reach the server in any order.
_TOGETHER_S = 1.0


class ServerQueue:
    def __init__(self) -> None:
        # On anyio's clock: when the last answer came, and when the newest call that has an answer was made.
        self._answered_at = self._newest_made_at = float("-inf")

    def note_answer(self, made_at: float) -> None:
        self._answered_at = anyio.current_time()
        self._newest_made_at = max(self._newest_made_at, made_at)

    def turn_began(self, made_at: float) -> float:
        """The latest time at which the server may have taken up a call that still waits."""
        return self._answered_at if self._newest_made_at <= made_at + _TOGETHER_S else float("-inf")
