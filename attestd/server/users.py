"""What the daemon keeps for each user, and the `status` that is made of it."""

from collections import deque
from collections.abc import Collection
from math import ceil

from msgspec import Struct

from attestd.server.buffers import Buffers

# Percentiles are over each user's latest batches.
_LATENCY_SAMPLES = 10_000


class User:
    def __init__(self) -> None:
        self.buffers = Buffers()
        self.open_sessions = self.sessions = self.dropped = self.batches = self.assertions = 0
        self.latencies_s: deque[float] = deque(maxlen=_LATENCY_SAMPLES)


class Sessions(Struct):
    open: int
    total: int
    dropped: int


class Latency(Struct):
    p50: float
    p90: float
    p99: float
    max: float


def latency_ms(users: Collection[User]) -> Latency | None:
    ordered = sorted(seconds for user in users for seconds in user.latencies_s)
    if not ordered:
        return None
    return Latency(*(round(ordered[ceil(len(ordered) * rank / 100) - 1] * 1000, 3) for rank in (50, 90, 99, 100)))
