"""Suggests a threshold, and tests the way it was chosen on labels that had no part in the choice.

The best threshold for a set of labels flatters the judge on that set. So the labels are dealt into folds, and each
fold is graded by the threshold that is best for the others.
"""

from collections.abc import Sequence
from itertools import pairwise
from random import Random

from attestd.scoring.agreement import Confusion, confusion
from attestd.store.calibrations import Counts, Label, counts_of

FOLDS = 5


def best_threshold(counts: Counts) -> float | None:
    """The one with the highest κ, or the strictest of several. None if no threshold does better than chance."""
    table, best, gap = confusion(counts, 0), 0.0, None
    good, bad, failed_good, failed_bad = table.good, table.bad, 0, 0
    for (score, more_good, more_bad), (above, _, _) in pairwise(counts):
        failed_good += more_good
        failed_bad += more_bad
        kappa = Confusion(good - failed_good, failed_good, bad - failed_bad, failed_bad).kappa
        if kappa > 0 and kappa >= best:
            best, gap = kappa, (score, above)
    return gap and _between(*gap)


def _between(lower: float, upper: float) -> float:
    """A short decimal near the middle."""
    middles = (round((lower + upper) / 2, digits) for digits in range(1, 13))
    return next((middle for middle in middles if lower < middle < upper), upper)


def folds_of(labels: Sequence[Label]) -> list[list[Label]]:
    """Each has its share of passes and failures. The order of the labels makes no difference."""
    dealt = sorted(labels, key=lambda label: (label.good, label.score))
    Random(0).shuffle(dealt)
    dealt.sort(key=lambda label: label.good)
    return [dealt[fold::FOLDS] for fold in range(FOLDS)]


def held_out(labels: Sequence[Label], present: float) -> Confusion:
    """A fold for which the others suggest nothing is graded by the `present` threshold."""
    folds, tables = folds_of(labels), []
    for fold in folds:
        rest = counts_of(label for other in folds if other is not fold for label in other)
        tables.append(confusion(counts_of(fold), best_threshold(rest) or present))
    return Confusion(*map(sum, zip(*tables, strict=True)))
