"""Every statistic against SciPy, and the intervals against simulation."""

import random
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from attestd.gate import paired


def single_runs(broken, fixed, same=0):
    return [Fraction(-1)] * broken + [Fraction(1)] * fixed + [Fraction(0)] * same


@pytest.mark.parametrize(
    ("broken", "fixed"),
    [(b, f) for b in (1, 2, 5, 6, 11, 40) for f in (0, 1, 5, 12, 39)] + [(900, 1000), (20_100, 20_000), (700, 3)],
)
def test_single_runs_get_mcnemars_exact_test(broken, fixed):
    expected = stats.binomtest(broken, broken + fixed).pvalue

    assert paired.sign_flip_p(single_runs(broken, fixed, 7)) == pytest.approx(expected, rel=1e-8)


def test_no_difference_has_a_p_value_of_one_and_no_number_of_cases():
    assert (paired.sign_flip_p(same := single_runs(0, 0, 9)), paired.cases_needed(same, 0.95)) == (1, None)


@pytest.mark.parametrize("seed", range(12))
def test_trials_get_the_exact_permutation_test(seed):
    chance = random.Random(seed)
    differences = [Fraction(chance.randint(-3, 2), chance.choice([3, 4, 5])) for _ in range(chance.randint(2, 10))]
    whole = [int(each * 60) for each in differences]

    expected = stats.permutation_test([whole], np.sum, permutation_type="samples", n_resamples=np.inf).pvalue

    assert paired.sign_flip_p(differences) == pytest.approx(expected)


def test_many_cases_with_trials_get_nearly_the_same_answer_from_the_normal_curve():
    chance = random.Random(1)
    whole = np.array([chance.randint(-20, 19) for _ in range(1500)])
    expected = 2 * stats.norm.sf(abs(whole.sum()) / np.sqrt((whole**2).sum()))

    assert paired.sign_flip_p([Fraction(int(each), 20) for each in whole]) == pytest.approx(expected)
    assert expected == pytest.approx(stats.ttest_1samp(whole, 0).pvalue, abs=0.002)


@pytest.mark.parametrize(("broken", "fixed", "same", "confidence"), [(11, 0, 39, 0.95), (3, 8, 189, 0.9)])
def test_the_interval_of_single_runs_is_bonett_and_prices(broken, fixed, same, confidence):
    cases = broken + fixed + same + 2
    up, down = (fixed + 1) / cases, (broken + 1) / cases
    expected = stats.norm.interval(confidence, up - down, ((up + down - (up - down) ** 2) / cases) ** 0.5)

    assert paired.rate_interval(single_runs(broken, fixed, same), confidence) == pytest.approx(expected)


@pytest.mark.parametrize("trials", [1, 5])
def test_the_interval_covers_the_truth_and_noise_is_seldom_called_real(trials):
    """Each case has its own pass rates, so its trials are far from independent."""
    chance, covered, alarms = np.random.default_rng(trials), 0, 0
    for _ in range(400):
        before, after = (chance.binomial(trials, chance.beta(0.6, 0.2, 40)) for _ in "AB")
        differences = [Fraction(int(each), trials) for each in after - before]
        low, high = paired.rate_interval(differences, 0.95)
        covered += low <= 0 <= high
        alarms += paired.sign_flip_p(differences) <= 0.05

    assert 0.93 <= covered / 400 <= 0.99
    assert alarms / 400 <= 0.06


def test_the_advised_number_of_cases_finds_the_observed_change_about_four_times_in_five():
    needed = paired.cases_needed(single_runs(6, 2, 42), 0.95)
    discordant = np.arange(1, needed + 1)
    most_fixed = stats.binom.ppf(0.025, discordant, 0.5) - 1

    power = (stats.binom.pmf(discordant, needed, 8 / 50) * stats.binom.cdf(most_fixed, discordant, 2 / 8)).sum()

    assert 0.74 < power < 0.86


@pytest.mark.parametrize(("cases", "confidence"), [(2, 0.95), (3, 0.9999), (12, 0.8), (5000, 0.95)])
def test_means_get_the_paired_t_test(cases, confidence):
    before, after = np.random.default_rng(cases).normal([[1.0], [1.02]], 0.3, (2, cases))
    expected = stats.ttest_rel(after, before)

    found = paired.paired_t((after - before).tolist(), confidence)

    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval(confidence)))


def test_means_that_all_change_alike_are_judged_by_their_signs():
    assert [paired.paired_t([0.1] * cases, 0.95).p_value for cases in (1, 3, 8)] == [None, 0.25, 2 / 256]


def test_holms_correction():
    assert paired.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
