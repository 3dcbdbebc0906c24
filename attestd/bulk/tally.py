"""Running totals of a bulk check: by outcome, by assertion, by group and by label."""

from collections import Counter
from collections.abc import Sequence
from math import comb
from statistics import fmean
from typing import Self, get_args

from msgspec import Struct

from attestd.bulk.checking import Checked, Outcome
from attestd.runs.never_fired import IdleRule, NeverFired

_LARGEST_K = 10


class AssertionTally(Struct):
    assertion_id: str
    passed: int = 0
    soft_fail: int = 0
    hard_fail: int = 0
    not_evaluated: int = 0
    bad_caught: int = 0
    good_flagged: int = 0


class LabelTally(Struct):
    """A run is caught or flagged when it fails."""

    bad: int = 0
    bad_caught: int = 0
    good: int = 0
    good_flagged: int = 0


class Reliability(Struct):
    """Over the groups with at least k runs: the chance that some, or all, of k runs pass."""

    k: int
    groups: int
    pass_at_k: float
    pass_hat_k: float


class Analysis(Struct, omit_defaults=True):
    runs: dict[str, int]
    assertions: list[AssertionTally]
    labels: LabelTally | None = None
    reliability: list[Reliability] = []
    never_fired: list[IdleRule] = []


class Tally:
    """Everything is a count, so the tallies of a check's chunks add up to its own."""

    def __init__(self, assertion_ids: Sequence[str] = ()) -> None:
        # By outcome and label.
        self._runs: Counter[tuple[Outcome, bool | None]] = Counter()
        # By assertion id, status and label. The suite's assertions come first, in its order.
        self._rows: Counter[tuple[str, str, bool | None]] = Counter({(name, "pass", None): 0 for name in assertion_ids})
        self._group_runs: Counter[str] = Counter()
        self._group_passes: Counter[str] = Counter()
        self._never_fired = NeverFired()

    @classmethod
    def of(cls, runs: Sequence[Checked]) -> Self:
        tally = cls()
        outcomes = [(run, run.outcome) for run in runs]
        grouped = [(run.group, outcome) for run, outcome in outcomes if run.group is not None]
        tally._runs.update([(outcome, run.good) for run, outcome in outcomes])
        tally._rows.update([(row.assertion_id, row.status, run.good) for run in runs for row in run.rows])
        tally._group_runs.update([group for group, _ in grouped])
        tally._group_passes.update([group for group, outcome in grouped if outcome == "passed"])
        tally._never_fired.note([row for run in runs for row in run.rows])
        return tally

    def add(self, other: Self) -> None:
        for name, counts in vars(self).items():
            (counts.update if isinstance(counts, Counter) else counts.add)(vars(other)[name])

    def analysis(self) -> Analysis:
        outcomes = dict.fromkeys(get_args(Outcome), 0)
        by_label: Counter[bool | None] = Counter()
        for (outcome, good), count in self._runs.items():
            outcomes[outcome] += count
            by_label[good] += count
        labels = LabelTally(by_label[False], self._runs["failed", False], by_label[True], self._runs["failed", True])
        largest = min(max(self._group_runs.values(), default=0), _LARGEST_K)
        reliability = [self._reliability(k) for k in range(1, largest + 1)]
        labelled = labels if labels.bad or labels.good else None
        return Analysis(outcomes, self._assertions(), labelled, reliability, self._never_fired.rules())

    def _assertions(self) -> list[AssertionTally]:
        tallies = {name: AssertionTally(name) for name, _, _ in self._rows}
        for (name, status, good), count in self._rows.items():
            tally, column = tallies[name], "passed" if status == "pass" else status
            setattr(tally, column, getattr(tally, column) + count)
            if status == "hard_fail":
                tally.bad_caught += count * (good is False)
                tally.good_flagged += count * (good is True)
        return list(tallies.values())

    def _reliability(self, k: int) -> Reliability:
        groups = [(runs, self._group_passes[group]) for group, runs in self._group_runs.items() if runs >= k]
        # The unbiased estimators: the share of all ways to draw k of a group's runs.
        some = fmean(1 - comb(runs - passes, k) / comb(runs, k) for runs, passes in groups)
        every = fmean(comb(passes, k) / comb(runs, k) for runs, passes in groups)
        return Reliability(k, len(groups), some, every)
