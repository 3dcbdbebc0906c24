"""Counts model calls, their tokens and their cost."""

from collections import defaultdict
from decimal import Decimal
from typing import Any

from attestd.wire.rows import Usage


class Tally:
    """What is added to one is added to its parent too: a row's to its batch's, and that to its owner's."""

    def __init__(self, parent: "Tally | None" = None) -> None:
        self._parent = parent
        self._sums: dict[str, Any] = defaultdict(int)

    def add(self, **amounts: int | Decimal) -> None:
        """Each keyword is a field of Usage, `cache_hits` or `cache_misses`."""
        for name, amount in amounts.items():
            self._sums[name] += amount
        if self._parent:
            self._parent.add(**amounts)

    def count(self, name: str) -> int:
        return int(self._sums[name])

    @property
    def usd(self) -> float:
        return float(self._sums["cost_usd"])

    @property
    def usage(self) -> Usage:
        usage = Usage(*(self._sums[name] for name in Usage.__struct_fields__))
        usage.cost_usd, usage.retry_cost_usd = self.usd, float(usage.retry_cost_usd)
        return usage
