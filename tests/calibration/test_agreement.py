"""Each statistic against SciPy, or against an example that can be worked by hand."""

from random import Random

import pytest
from scipy import optimize, stats

from attestd.calibration.analysis import analyse
from attestd.calibration.intervals import auc_interval, kappa_interval, rate_interval
from attestd.calibration.sample import Example, Sample
from attestd.calibration.threshold import best_threshold, folds_of, held_out
from attestd.scoring.agreement import Confusion, agreement_of, confusion, roc_auc, rounded
from attestd.store.calibrations import Judge, Label, counts_of


def labels(good, bad):
    return [Label("", True, score) for score in good] + [Label("", False, score) for score in bad]


def noisy(seed, count=60, gap=0.3):
    random = Random(seed)
    kinds = [n % 3 > 0 for n in range(count)]
    return [Label("", good, round(min(max(random.gauss(0.45 + gap * good, 0.2), 0), 1), 1)) for good in kinds]


def analysed(found, threshold=0.5):
    examples = [Example(label, f"line {n}", "") for n, label in enumerate(found)]
    return analyse(Sample(Judge("", "", "", "", ""), threshold, examples))


def textbook_kappa(both, human_only, judge_only, neither):
    total = both + human_only + judge_only + neither
    human, judge = (both + human_only) / total, (both + judge_only) / total
    chance = human * judge + (1 - human) * (1 - judge)
    return ((both + neither) / total - chance) / (1 - chance)


def test_a_worked_example():
    # 4 of 5 good runs and 1 of 3 bad ones pass. Chance is 34/64, so kappa is 14/30. Of 15 pairs, 12 are won and 1 tied.
    figures, _ = analysed(labels([1, 0.9, 0.7, 0.5, 0.3], [0.7, 0.2, 0]))
    assert [figures[key] for key in ("label_count", "agreement", "cohen_kappa", "roc_auc")] == [8, 0.75, 0.467, 0.833]
    assert figures["false_passes"] == {"count": 1, "of": 3, "rate": 0.333, "interval": (0.061, 0.792)}
    assert figures["false_failures"] == {"count": 1, "of": 5, "rate": 0.2, "interval": (0.036, 0.624)}


@pytest.mark.parametrize("seed", range(5))
def test_figures_agree_with_scipy(seed):
    found = noisy(seed)
    good, bad = ([label.score for label in found if label.good == kind] for kind in (True, False))
    assert roc_auc(counts_of(found)) == pytest.approx(stats.mannwhitneyu(good, bad).statistic / len(good) / len(bad))
    cells = stats.contingency.crosstab([not it.good for it in found], [it.score < 0.6 for it in found]).count.ravel()
    table = confusion(counts_of(found), 0.6)
    assert (list(table), table.kappa) == (list(cells), pytest.approx(textbook_kappa(*cells)))
    wilson = stats.binomtest(table.agreed, len(found)).proportion_ci(method="wilson")
    assert rate_interval(table.agreed, len(found)) == pytest.approx(tuple(wilson), abs=0.00051)


@pytest.mark.parametrize("cells", [(30, 10, 5, 15), (20, 0, 0, 20), (400, 30, 50, 90), (3, 9, 8, 2)])
def test_kappas_interval_is_that_of_scipys_posterior(cells):
    draws = stats.dirichlet([count + 0.5 for count in cells]).rvs(100_000, random_state=1)
    lower, upper = stats.quantile(textbook_kappa(*draws.T), [0.025, 0.975])
    assert kappa_interval(Confusion(*cells)) == pytest.approx((lower, upper), abs=0.02)


@pytest.mark.parametrize(("auc", "good", "bad"), [(0.8, 40, 20), (1, 15, 15), (0.3, 5, 90)])
def test_the_ends_of_the_areas_interval_are_scipys_roots(auc, good, bad):
    def excess(area):
        more = (good + bad) / 2 - 1
        variance = (
            area * (1 - area) + more * (area / (2 - area) - area**2) + more * (2 * area**2 / (1 + area) - area**2)
        )
        return abs(area - auc) - stats.norm.ppf(0.975) * (variance / good / bad) ** 0.5

    upper = optimize.brentq(excess, auc, 1) if auc < 1 else 1
    assert auc_interval(auc, good, bad) == pytest.approx((optimize.brentq(excess, 0, auc - 1e-9), upper), abs=0.00051)


def test_the_areas_interval_covers_the_truth_about_95_times_in_100():
    random, truth, covered = Random(3), stats.norm.cdf(1.2 / 2**0.5), 0
    for _ in range(400):
        found = labels([random.gauss(1.2, 1) for _ in range(20)], [random.gauss(0, 1) for _ in range(10)])
        lower, upper = auc_interval(roc_auc(counts_of(found)), 20, 10)
        covered += lower <= truth <= upper
    assert 0.92 <= covered / 400 <= 0.99


def test_a_judge_that_is_always_wrong_or_has_one_kind_of_label():
    assert agreement_of(counts_of(labels([0.1], [0.9])), 0.5).cohen_kappa == -1
    assert [str(rounded(figure)) for figure in (-0.0001, -0.4166, 0.0625)] == ["0.0", "-0.417", "0.063"]
    figures, notes = analysed(labels([0.9] * 40, []))
    assert (figures["agreement"], figures["cohen_kappa"], figures["roc_auc"]) == (1, 0, 0)
    assert (figures["intervals"]["roc_auc"], figures["false_passes"]["rate"]) == (None, None)
    assert (figures["enough_labels"], "all of one kind" in notes[1]) == (False, True)


@pytest.mark.parametrize(("good", "bad", "enough"), [(20, 10, True), (19, 10, False), (90, 9, False)])
def test_too_few_labels_are_said_to_be_and_get_no_suggestion(good, bad, enough):
    figures, notes = analysed(labels([0.9] * good, [0.7] * bad))
    assert (figures["enough_labels"], "too few labels" not in str(notes)) == (enough, enough)
    suggestion = figures["suggested_threshold"]
    assert (suggestion and (suggestion["threshold"], suggestion["is_better"])) == ((0.8, True) if enough else None)


@pytest.mark.parametrize("seed", range(5))
def test_each_fold_is_graded_by_the_best_threshold_of_the_others(seed):
    def cells(some, threshold):
        pairs = [(it.good, it.score >= threshold) for it in some]
        return [pairs.count((good, passed)) for good in (True, False) for passed in (True, False)]

    found, expected = noisy(seed), []
    folds = folds_of(found)
    assert sorted(label for fold in folds for label in fold) == sorted(found)
    assert {sum(label.good for label in fold) for fold in folds} == {8}
    for number, fold in enumerate(folds):
        rest = [label for other in folds[:number] + folds[number + 1 :] for label in other]
        chosen = best_threshold(counts_of(rest))
        best = max(textbook_kappa(*cells(rest, step / 20)) for step in range(1, 20))
        assert textbook_kappa(*cells(rest, chosen)) == pytest.approx(best)
        expected.append(cells(fold, chosen))
    assert list(held_out(found[::-1], 0.5)) == [sum(column) for column in zip(*expected, strict=True)]


def test_held_out_folds_do_not_flatter_a_judge_that_guesses():
    samples = [noisy(seed, gap=0) for seed in range(60)]
    fitted = [confusion(counts_of(it), best_threshold(counts_of(it)) or 0.5).kappa for it in samples]
    assert sum(fitted) / 60 > 0.08 > 0.04 > abs(sum(held_out(it, 0.5).kappa for it in samples) / 60)


def test_the_worst_disagreements_come_first_and_a_constant_judge_gets_no_threshold():
    figures, _ = analysed(labels([0.4, 0.9, 0.2], [0.1, 1, 0.5]))
    assert [it["judge_score"] for it in figures["worst_disagreements"]] == [1, 0.2, 0.4, 0.5]
    figures, notes = analysed(labels([0.7] * 20, [0.7] * 20))
    assert (figures["suggested_threshold"], len(figures["worst_disagreements"])) == (None, 10)
    assert "no threshold makes" in notes[-1]
