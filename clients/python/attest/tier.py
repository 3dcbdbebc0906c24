"""Tiers sort tests by what they cost, so that `pytest --attest-tier N` can leave the costly ones out."""

from collections.abc import Callable
from typing import TypeVar

__tracebackhide__ = True

T = TypeVar("T")

TIER_1 = 1
TIER_2 = 2
TIER_3 = 3


def tier(level: int) -> Callable[[T], T]:
    """Tags a test, or a class of tests, with its tier."""
    if not isinstance(level, int):
        raise TypeError(f"@tier needs a whole number, as in @tier(2), not {level!r}")

    def tag(test: T) -> T:
        test._attest_tier = level  # type: ignore[attr-defined]
        return test

    return tag
