"""What differs between a report and a baseline: pass rates, statuses, and assertions that are gone."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cache
from operator import attrgetter

from msgspec import Struct

from attestd.gate import wilson
from attestd.gate.baseline import RANK, Baseline, BaselineError, Entry, by_id, fold
from attestd.gate.report import Report

# One run has a status, but no rate.
_MIN_RUNS = 2


class Trial(Struct, gc=False):
    assertion_id: str
    passes: int
    evaluated: int
    not_evaluated: int
    pass_rate: float
    wilson_lower: float
    wilson_upper: float
    baseline_pass_rate: float
    baseline_evaluated: int
    line: float
    verdict: wilson.Verdict


class Change(Struct, gc=False):
    assertion_id: str
    new_assertion_id: str
    scope_id: str = ""
    type: str = ""


class Rates(Struct):
    z: float
    trials: list[Trial]
    # The ids that were run as trials and have no rate to compare, each with the reason.
    not_compared: dict[str, str]

    @property
    def verdict(self) -> wilson.Verdict | None:
        verdicts = {trial.verdict for trial in self.trials}
        if "regressed" in verdicts:
            return "regressed"
        if "inconclusive" in verdicts or self.not_compared:
            return "inconclusive"
        return "pass" if verdicts else None


class Comparison:
    def __init__(self, baseline: Baseline, report: Report) -> None:
        _require_same_ids(baseline, report)
        self.tag = baseline.tag
        self.before = {entry.assertion_id: entry for entry in baseline.entries}
        self.now = fold(report.results)

    def rates(self, confidence: float, tolerance: float) -> Rates:
        rates = Rates(wilson.z_score(confidence), [], {})
        interval = cache(wilson.interval)
        for now in by_id(entry for entry in self.now.values() if entry.runs >= _MIN_RUNS):
            before = self.before.get(now.assertion_id)
            if before is None:
                rates.not_compared[now.assertion_id] = "not in the baseline"
            elif before.runs < _MIN_RUNS:
                rates.not_compared[now.assertion_id] = "pinned from one run"
            elif not before.evaluated:
                rates.not_compared[now.assertion_id] = "never evaluated in the baseline"
            elif not now.evaluated:
                rates.not_compared[now.assertion_id] = "never evaluated in the report"
            else:
                lower, upper = interval(now.passes, now.evaluated, rates.z)
                baseline_rate = before.passes / before.evaluated
                line = baseline_rate - tolerance
                rates.trials.append(
                    Trial(
                        assertion_id=now.assertion_id,
                        passes=now.passes,
                        evaluated=now.evaluated,
                        not_evaluated=now.not_evaluated,
                        pass_rate=now.passes / now.evaluated,
                        wilson_lower=lower,
                        wilson_upper=upper,
                        baseline_pass_rate=baseline_rate,
                        baseline_evaluated=before.evaluated,
                        line=line,
                        verdict=wilson.verdict(lower, upper, line),
                    )
                )
        return rates

    def worsened(self) -> set[str]:
        """The ids that fail now, and more badly than they did."""
        return {
            name
            for name, now in self.now.items()
            if now.failed and name in self.before and RANK[now.status] > RANK[self.before[name].status]
        }

    def changed_and_removed(self) -> tuple[list[Change], list[str]]:
        """An id that is gone was changed if an edited assertion stands in for it, and removed otherwise."""
        gone = _by_scope_and_type(entry for name, entry in self.before.items() if name not in self.now)
        if not gone:
            return [], []
        added = _by_scope_and_type(
            entry for name, entry in self.now.items() if name not in self.before and entry.scope_id and not entry.failed
        )
        changed, removed = [], []
        for group, entries in gone.items():
            for old, new in _paired(entries, added.get(group, [])):
                if new:
                    changed.append(Change(old.assertion_id, new.assertion_id, *group))
                else:
                    removed.append(old.assertion_id)
        return sorted(changed, key=attrgetter("assertion_id")), removed


def _by_scope_and_type(entries: Iterable[Entry]) -> dict[tuple[str, str], list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.scope_id, entry.type].append(entry)
    return groups


def _paired(gone: list[Entry], added: list[Entry]) -> Iterator[tuple[Entry, Entry | None]]:
    """In id order, each old entry takes the first unused new one with another spec."""
    unseen = iter(by_id(added))
    # These all have one spec, so none has to be looked at twice.
    passed_over: deque[Entry] = deque()
    for old in by_id(gone):
        if passed_over and passed_over[0].spec_hash != old.spec_hash:
            yield old, passed_over.popleft()
            continue
        while (new := next(unseen, None)) and new.spec_hash == old.spec_hash:
            passed_over.append(new)
        yield old, new


def _require_same_ids(baseline: Baseline, report: Report) -> None:
    """Ids that were made by different rules would all look removed."""
    if baseline.id_scheme == 1:
        raise BaselineError("baseline uses id scheme 1; re-pin it on 1.1")
    if report.id_scheme == 1:
        raise BaselineError("report uses id scheme 1; re-run with an SDK on 1.1")
    if not baseline.effect_world_excluded and any(entry.type == "effect" for entry in baseline.entries):
        raise BaselineError("baseline has effect assertions without effect_world_excluded; re-pin it on 1.1")
    if not report.effect_world_excluded and any(row.type == "effect" for row in report.results):
        raise BaselineError("report has effect assertions without effect_world_excluded; re-run with an SDK on 1.1")
