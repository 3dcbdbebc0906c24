"""The Wilson score interval, and what it says of a pass rate against a line."""

from math import ceil, floor, sqrt
from statistics import NormalDist
from typing import Literal

RateVerdict = Literal["pass", "inconclusive", "regressed"]

# A rate this close to the line is on it: 0.9 - 0.05 and 17 / 20 may differ as floats.
_ROUNDING = 1e-12


def z_score(confidence: float) -> float:
    # From the lower tail, where a confidence near 1 keeps its precision.
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def interval(passes: float, runs: int, z: float) -> tuple[float, float]:
    """Two-sided, without continuity correction. The ends are exact, so that a perfect run cannot fall below 1."""
    rate, weight = passes / runs, z * z / runs
    centre = rate + weight / 2
    margin = z * sqrt((rate * (1 - rate) + weight / 4) / runs)
    lower = max((centre - margin) / (1 + weight), 0.0) if passes > 0 else 0.0
    upper = min((centre + margin) / (1 + weight), 1.0) if passes < runs else 1.0
    return lower, upper


def verdict(lower: float, upper: float, line: float) -> RateVerdict:
    if upper < line:
        return "regressed"
    return "pass" if lower >= line - _ROUNDING else "inconclusive"


def trials_to_settle(rate: float, line: float, z: float) -> int | None:
    """The fewest runs at `rate` whose interval leaves a line in (0, 1], or None when the rate is on the line."""
    if abs(rate - line) < _ROUNDING:
        return None
    # The interval holds the line exactly while |rate - line| <= z * sqrt(line * (1 - line) / runs).
    runs = z * z * line * (1 - line) / (rate - line) ** 2
    return ceil(runs) if rate > line else floor(runs) + 1
