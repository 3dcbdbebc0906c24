"""The result of the daemon's `status` method."""

from collections.abc import Iterable
from math import ceil
from typing import Literal

from msgspec import Struct

from attestd.wire.rows import Usage


class Sessions(Struct):
    # Without the one that asks.
    open: int
    # Those that have evaluated something.
    served: int
    dropped: int


class Latency(Struct):
    p50: float
    p90: float
    p99: float
    max: float


class Cache(Struct):
    hits: int
    misses: int


class Spent(Struct):
    # With what is reserved for calls under way.
    usd: float
    cap_usd: float | None = None
    left_usd: float | None = None


class Spending(Struct):
    """On the present UTC day, by the ledger."""

    team: Spent | None = None
    users: dict[str, Spent] = {}


class Status(Struct):
    version: str
    pid: int
    socket: str
    uptime_s: float
    # Whose sessions the figures below cover.
    scope: Literal["all", "own"]
    sessions: Sessions
    batches: int
    assertions: int
    latency_ms: Latency | None
    cache: Cache
    usage: Usage
    # The dollars of `usage`, by user.
    cost_by_user: dict[str, float]
    today: Spending | None


def percentiles_ms(samples_s: Iterable[float]) -> Latency | None:
    """By nearest rank."""
    if not (ordered := sorted(samples_s)):
        return None
    return Latency(*(round(ordered[ceil(len(ordered) * rank / 100) - 1] * 1000, 3) for rank in (50, 90, 99, 100)))
