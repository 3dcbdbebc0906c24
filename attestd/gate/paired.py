"""Statistics of paired cases. Each gives one difference, however many trials it had, as those are not independent.

If A and B were equally good, each difference would be as likely to have the other sign. The p-value is the share of all
the ways to choose the signs whose sum is at least as far from 0. With one run a case, that is McNemar's exact test.

SciPy takes longer to import than a comparison takes, so the one special function that is needed is written out here.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import ceil, erfc, exp, fsum, lcm, lgamma, log, log1p, log2, sqrt

from msgspec import Struct

from attestd.gate.wilson import z_score

# The chance, with the advised number of cases, of finding a difference as large as the observed one.
POWER = 0.8
# Past this many steps there are so many differences that their sum is close to normal.
_MOST_EXACT_STEPS = 500_000


class Estimate(Struct):
    change: float
    # Neither is known from one case.
    interval: tuple[float, float] | None
    p_value: float | None


def sign_flip_p(differences: Sequence[Fraction]) -> float:
    """Two-sided."""
    changes = [each for each in differences if each]
    scale = lcm(*{each.denominator for each in changes})
    steps = [each.numerator * (scale // each.denominator) for each in changes]
    sizes, observed = sorted(map(abs, steps)), abs(sum(steps))
    if not observed:
        return 1.0
    if sizes[0] == sizes[-1]:
        fewer = (len(sizes) - observed // sizes[0]) // 2
        return _rounded(2 * _beta(len(sizes) - fewer, fewer + 1, 0.5))
    chances, work = {0: 1.0}, 0
    for size in sizes:
        if (work := work + len(chances)) > _MOST_EXACT_STEPS:
            return _rounded(erfc(sqrt(Fraction(observed**2, 2 * sum(size * size for size in sizes)))))
        earlier, chances = chances, {total + size: chance / 2 for total, chance in chances.items()}
        for total, chance in earlier.items():
            chances[total - size] = chances.get(total - size, 0) + chance / 2
    return _rounded(fsum(chance for total, chance in chances.items() if abs(total) >= observed))


def rate_interval(differences: Sequence[Fraction], confidence: float) -> tuple[float, float]:
    """Bonett and Price's interval for single runs: a normal one, after adding a case that rose and one that fell.

    With trials, those two change by as much as any real case did.
    """
    values = [*map(float, differences)]
    largest, observed = max(map(abs, values)) or 1.0, fsum(values) / len(values)
    centre, variance = _moments([*values, largest, -largest])
    margin = z_score(confidence) * sqrt(variance / (len(values) + 2))
    return max(min(centre - margin, observed), -1.0), min(max(centre + margin, observed), 1.0)


def cases_needed(differences: Sequence[Fraction], confidence: float) -> int | None:
    """How many cases in all would settle a change of the observed size, by Connor's formula. None if there is none."""
    if not sum(each for each in differences if each):
        return None
    mean, variance = _moments([*map(float, differences)])
    spread = z_score(confidence) * sqrt(variance + mean * mean) + z_score(2 * POWER - 1) * sqrt(variance)
    # However large the change is, the exact test needs some cases that differ.
    fewest = (int(1 - log2(1 - confidence)) + 1) * len(differences) / sum(map(bool, differences))
    return ceil(max((spread / mean) ** 2, fewest, len(differences) + 1))


def paired_t(differences: Sequence[float], confidence: float) -> Estimate:
    """For scores, costs and times."""
    (mean, variance), freedom = _moments(differences), len(differences) - 1
    if not freedom:
        return Estimate(mean, None, None)
    if not variance or min(differences) == max(differences):  # t is undefined, and the signs are all that is known
        return Estimate(mean, (mean, mean), sign_flip_p([Fraction(bool(mean))] * len(differences)))
    error = sqrt(variance / freedom)
    margin = _t_quantile(1 - confidence, freedom) * error
    return Estimate(mean, (mean - margin, mean + margin), _rounded(_t_tails(mean / error, freedom)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrects for making several comparisons, one of which could stand out by chance."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(max(highest, (len(p_values) - rank) * p_values[index]), 1.0)
    return adjusted


def _moments(values: Sequence[float]) -> tuple[float, float]:
    mean = fsum(values) / len(values)
    return mean, fsum((value - mean) ** 2 * count for value, count in Counter(values).items()) / len(values)


def _rounded(p_value: float) -> float:
    """The last digits are rounding error, which would turn 1/32 into 0.031249999999999993."""
    return min(float(f"{p_value:.12g}"), 1.0)


def _t_tails(t: float, freedom: int) -> float:
    return _beta(freedom / 2, 0.5, freedom / (freedom + t * t))


def _t_quantile(tails: float, freedom: int) -> float:
    low, high = 0.0, 1.0
    while _t_tails(high, freedom) > tails:
        low, high = high, 2 * high
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_tails(middle, freedom) > tails else (low, middle)
    return high


def _beta(a: float, b: float, x: float) -> float:
    """The regularized incomplete beta function, by its continued fraction and Lentz's method."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below this
        return 1 - _beta(b, a, 1 - x)
    fraction, upper, lower, index = 1.0, 1.0, 0.0, 0
    while abs(upper * lower - 1) > 1e-15:
        index += 1
        m = index // 2
        term = (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) * x / ((a + index - 1) * (a + index))
        lower, upper = 1 / (1 + term * lower or 1e-300), 1 + term / upper or 1e-300
        fraction *= upper * lower
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)
