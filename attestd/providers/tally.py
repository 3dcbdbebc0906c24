"""Counts model calls, their tokens and their cost."""

from decimal import Decimal

from attestd.wire.rows import Usage


class Tally:
    """What is added to one is added to its parent too: a row's to its batch's, and that to its owner's."""

    def __init__(self, parent: "Tally | None" = None) -> None:
        self._parent = parent
        self.usage = Usage()
        self.cache_hits = self.cache_misses = 0
        self._usd = self._retry_usd = Decimal(0)

    def add(self, counts: Usage, usd: Decimal = Decimal(0), *, retry: bool = False) -> None:
        self._usd += usd
        self._retry_usd += usd * retry
        self.usage += counts
        self.usage.cost_usd, self.usage.retry_cost_usd = float(self._usd), float(self._retry_usd)
        if self._parent:
            self._parent.add(counts, usd, retry=retry)

    def add_lookup(self, *, hit: bool) -> None:
        self.cache_hits += hit
        self.cache_misses += not hit
        if self._parent:
            self._parent.add_lookup(hit=hit)
