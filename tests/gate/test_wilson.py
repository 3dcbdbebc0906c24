import random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import binomtest

from attestd.gate import wilson


def test_the_interval_agrees_with_scipy():
    rng = random.Random(7)
    for confidence in (0.5, 0.8, 0.9, 0.95, 0.99, 0.999999):
        for runs in (1, 2, 3, 20, 73, *(rng.randint(4, 100_000) for _ in range(8))):
            for passes in {0, 1, runs - 1, runs, *(rng.randint(0, runs) for _ in range(4))}:
                expected = binomtest(passes, runs).proportion_ci(confidence, method="wilson")
                got = wilson.interval(passes, runs, wilson.z_score(confidence))
                assert got == pytest.approx(tuple(expected), abs=1e-10)


@given(st.integers(1, 10_000), st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_a_perfect_run_never_regresses(runs, confidence):
    assert wilson.verdict(*wilson.interval(runs, runs, wilson.z_score(confidence)), line=1.0) != "regressed"


@given(st.integers(0, 40), st.integers(1, 100), st.sampled_from([0.8, 0.95, 0.99]))
def test_the_advised_number_of_trials_is_the_fewest_that_settles(fortieths, percent, confidence):
    rate, line, z = fortieths / 40, percent / 100, wilson.z_score(confidence)

    def verdict(runs):
        return wilson.verdict(*wilson.interval(rate * runs, runs, z), line)

    needed = wilson.trials_to_settle(rate, line, z)
    if needed is None:
        assert verdict(10**9) == "inconclusive"
    else:
        assert verdict(needed) == ("pass" if rate > line else "regressed")
        assume(needed > 1)
        assert verdict(needed - 1) == "inconclusive"
