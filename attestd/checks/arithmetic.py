"""Decides whether an amount is a plain sum, difference or multiple of amounts that the agent saw.

Given enough prices, some sum comes to any number. So the search widens in rounds, from the amounts that stand beside
the one in question to all that were seen, and keeps count of how many of that amount's neighbours it has explained
too. Once that is more than a small share, a hit would be luck, and the search gives up. Each round draws on a bounded
number of amounts, so its time does not grow with the run. All amounts are whole numbers of cents.
"""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import accumulate, combinations, islice

# The neighbours are this many whole units to each side, and this many cents.
_REACH = 25
# How many may be explained too: by amounts that were quoted or are all that was seen, and by a pick among many.
_MOST_NEIGHBOURS, _MOST_IN_A_CROWD = 10, 1
_ROUNDS_OF_THE_QUOTED = 3
_A_HANDFUL = 5
_MOST_BESIDE, _MOST_IN_SUBSETS, _MOST_SEEN, _MOST_FACTORS = 12, 8, 40, 4
# These need no count in the run. Ten does, since a tenfold amount is more often a slipped decimal point.
_USUAL_FACTORS = range(2, 10)


def cents(value: Decimal) -> int:
    return int(abs(value) * 100 + Decimal("0.5"))


class Recent:
    """Distinct values, in the order in which each was last added."""

    def __init__(self) -> None:
        self._values: dict[int, None] = {}

    def __contains__(self, value: int) -> bool:
        return value in self._values

    def add(self, values: Iterable[int]) -> None:
        for value in filter(None, values):
            self._values.pop(value, None)
            self._values[value] = None

    def latest(self, count: int) -> list[int]:
        return list(islice(reversed(self._values), count))


class Operands:
    def __init__(self) -> None:
        # Amounts that the sources hold, and the totals of their lists, such as of an order's prices.
        self.seen, self.totals = Recent(), Recent()
        # Amounts of the conversation that were traced to a source.
        self.quoted = Recent()
        # How many of something there are, and percentages in hundredths.
        self.counts, self.rates = Recent(), Recent()

    def explain(self, amount: int, beside: list[int]) -> bool:
        """`beside` has the traced amounts that its message gives just before it, in order and with repeats."""
        beside = beside[-_MOST_BESIDE:]
        if amount in self._plainest(beside):
            return True
        units, pennies = set(), set()
        is_crowded = len(self.seen.latest(_MOST_BESIDE + 1)) > _MOST_BESIDE
        for done, results in enumerate(self._rounds(beside, quoted_only=self._looks_slipped(amount))):
            most = _MOST_IN_A_CROWD if is_crowded and done >= _ROUNDS_OF_THE_QUOTED else _MOST_NEIGHBOURS
            near = {result - amount for result in results if abs(result - amount) <= 100 * _REACH}
            units |= {offset for offset in near if offset % 100 == 0}
            pennies |= {offset for offset in near if abs(offset) <= _REACH}
            if max(len(units), len(pennies)) > most + 1:
                return False
            if 0 in near:
                return True
        return False

    def _looks_slipped(self, amount: int) -> bool:
        """Ten times a known amount is likelier a slipped decimal point than a sum of amounts that nobody quoted."""
        tenth, rest = divmod(amount, 10)
        return not rest and 10 not in self.counts and (tenth in self.seen or tenth in self.quoted)

    def _plainest(self, beside: list[int]) -> list[int]:
        """What a reader would work out at a glance. These few results count even where they lie close together."""
        running = list(accumulate(reversed(beside)))
        results = [*running, *_pairs(beside[-3:]), *_multiples(running[:2], {2, *self.counts.latest(_MOST_FACTORS)})]
        if len(seen := self.seen.latest(_A_HANDFUL + 1)) <= _A_HANDFUL:
            results += [sum(seen), *self.totals.latest(2), *_pairs(seen), *_multiples(seen, self.counts.latest(2))]
        return results

    def _rounds(self, beside: list[int], *, quoted_only: bool) -> Iterator[Iterable[int]]:
        factors = {2, *self.counts.latest(_MOST_FACTORS)}
        quoted, totals = self.quoted.latest(_MOST_BESIDE), self.totals.latest(_MOST_IN_SUBSETS)
        running = list(accumulate(reversed(beside)))
        yield [*totals, *_multiples([*quoted, *totals, *running], factors)]
        yield _pairs(quoted)
        yield _shares(quoted or self.seen.latest(_MOST_BESIDE), self.rates.latest(2))
        few = quoted[:_MOST_IN_SUBSETS]
        yield [sum(parts) for size in (3, 4) for parts in combinations(few, size)]
        yield _multiples(_pairs(few[:4]), factors)
        yield _mixed(few, [*totals, *_multiples(totals[:3], factors)])
        if quoted_only:
            return
        seen = self.seen.latest(_MOST_SEEN)
        yield _multiples(seen, factors)
        yield _mixed(few[:4], seen)
        yield _pairs(seen)
        few = seen[:_MOST_IN_SUBSETS]
        yield _shares(few, self.rates.latest(2))
        yield [sum(parts) for size in (3, 4) for parts in combinations(few, size)]
        yield _multiples(few, _USUAL_FACTORS)
        yield _mixed(few, _multiples(few, self.counts.latest(_MOST_FACTORS)))


def _pairs(amounts: list[int]) -> list[int]:
    return [result for a, b in combinations(amounts, 2) for result in (a + b, abs(a - b))]


def _mixed(some: list[int], others: list[int]) -> list[int]:
    return [result for a in some for b in others for result in (a + b, abs(a - b))]


def _multiples(amounts: list[int], factors: Iterable[int]) -> list[int]:
    return [amount * factor for factor in factors for amount in amounts]


def _shares(amounts: list[int], rates: list[int]) -> list[int]:
    """A percentage of each amount, rounded either way, and the amount with and without it."""
    parts = [(amount, (amount * rate + up) // 10_000) for amount in amounts for rate in rates for up in (0, 9_999)]
    return [result for amount, part in parts for result in (part, amount + part, amount - part)]
