"""Running totals of a bulk check: by outcome, by assertion, by group and by label."""

from collections import Counter, defaultdict
from math import comb
from statistics import fmean

from msgspec import Struct

from attestd.bulk.checking import Checked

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


class Tally:
    def __init__(self, assertion_ids: list[str]) -> None:
        self.outcomes = dict.fromkeys(("passed", "failed", "not_evaluated", "unusable"), 0)
        self._assertions = {name: AssertionTally(name) for name in assertion_ids}
        self._labels = LabelTally()
        self._group_runs: Counter[str] = Counter()
        self._group_passes: defaultdict[str, int] = defaultdict(int)

    def add(self, checked: Checked) -> None:
        outcome, bad, good = checked.outcome, checked.good is False, checked.good is True
        self.outcomes[outcome] += 1
        self._labels.bad += bad
        self._labels.good += good
        self._labels.bad_caught += bad and outcome == "failed"
        self._labels.good_flagged += good and outcome == "failed"
        if checked.group is not None:
            self._group_runs[checked.group] += 1
            self._group_passes[checked.group] += outcome == "passed"
        for row in checked.rows:
            if (tally := self._assertions.get(row.assertion_id)) is None:
                tally = self._assertions[row.assertion_id] = AssertionTally(row.assertion_id)
            column = "passed" if row.status == "pass" else row.status
            setattr(tally, column, getattr(tally, column) + 1)
            if row.status == "hard_fail":
                tally.bad_caught += bad
                tally.good_flagged += good

    def analysis(self) -> Analysis:
        labels = self._labels if self._labels.bad or self._labels.good else None
        largest = min(max(self._group_runs.values(), default=0), _LARGEST_K)
        reliability = [self._reliability(k) for k in range(1, largest + 1)]
        return Analysis(self.outcomes, list(self._assertions.values()), labels, reliability)

    def _reliability(self, k: int) -> Reliability:
        groups = [(runs, self._group_passes[group]) for group, runs in self._group_runs.items() if runs >= k]
        # The unbiased estimators: the share of all ways to draw k of a group's runs.
        some = fmean(1 - comb(runs - passes, k) / comb(runs, k) for runs, passes in groups)
        every = fmean(comb(passes, k) / comb(runs, k) for runs, passes in groups)
        return Reliability(k, len(groups), some, every)
