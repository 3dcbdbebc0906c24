"""95% intervals that keep their width when a judge is right every time, which the usual standard errors do not."""

from random import Random

from attestd.gate import wilson
from attestd.scoring.agreement import Confusion, rounded

Interval = tuple[float, float]

_Z = wilson.z_score(0.95)
_DRAWS = 4000
_HALVINGS = 30


def rate_interval(count: float, total: float) -> Interval | None:
    return _rounded(*wilson.interval(count, int(total), _Z)) if total else None


def kappa_interval(table: Confusion) -> Interval:
    """The middle of κ's posterior under Jeffreys' prior for the four cells, from seeded draws."""
    gamma = Random(0).gammavariate
    draws = sorted(Confusion(*[gamma(count + 0.5, 1) for count in table]).kappa for _ in range(_DRAWS))
    tail = _DRAWS // 40
    return _rounded(min(draws[tail], table.kappa), max(draws[-tail - 1], table.kappa))


def auc_interval(auc: float, good: float, bad: float) -> Interval:
    """Newcombe's score interval: the areas that lie within z of their own Hanley-McNeil errors from the one seen."""

    def end(outside: float) -> float:
        inside = auc
        for _ in range(_HALVINGS):
            area = (inside + outside) / 2
            spread = 1 + ((good + bad) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
            is_inside = (area - auc) ** 2 <= _Z**2 * area * (1 - area) * spread / (good * bad)
            inside, outside = (area, outside) if is_inside else (inside, area)
        return inside

    return _rounded(end(0), end(1))


def _rounded(lower: float, upper: float) -> Interval:
    return rounded(lower), rounded(upper)
