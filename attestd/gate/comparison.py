"""What differs between a report and a baseline: pass rates, statuses, and assertions that are gone.

Both sides are folded to one entry for each assertion id. An id with several runs on both sides has its pass rate
compared, by a Wilson interval. Records of `attestd check` are each compared with themselves, and the rest by status.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from functools import cache
from operator import attrgetter

from msgspec import UNSET, Struct, UnsetType

from attestd.gate import wilson
from attestd.gate.baseline import RANK, Baseline, BaselineError, Entry, Outcome, by_id, fold, outcome_of, spelt_like
from attestd.gate.cases import set_minimums
from attestd.gate.edits import is_loosened, shape_of
from attestd.wire.display import listing
from attestd.wire.report import Report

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
    verdict: wilson.RateVerdict


class Change(Struct, gc=False):
    assertion_id: str
    new_assertion_id: str
    scope_id: str = ""
    type: str = ""
    # The labels, where they are known.
    before: str | UnsetType = UNSET
    after: str | UnsetType = UNSET
    loosened: bool | UnsetType = UNSET

    @classmethod
    def between(cls, old: Entry, new: Entry) -> "Change":
        loosened = (old.label and new.label and is_loosened(old.label, new.label)) or UNSET
        return cls(old.assertion_id, new.assertion_id, old.scope_id, old.type, old.label, new.label, loosened)


class Edit(Struct, frozen=True):
    """One edit, which may have changed a check in many tests."""

    loosened: bool
    before: str
    after: str
    place: str

    def note(self) -> str:
        return f"loosened in {self.place}: {self.before} is now {self.after}"


def edits_in(changes: Iterable[Change]) -> list[Edit]:
    """The loosened ones first."""
    places = defaultdict(list)
    for change in changes:
        unnamed = f"a {change.type} check" if change.type else "a check"
        before, after = change.before or unnamed, change.after or unnamed
        after = f"{after} (edited in a part not shown here)" if before == after else after
        places[bool(change.loosened), before, after].append(change.scope_id or change.assertion_id)
    edits = [Edit(*edit, listing(sorted(set(own)), most=1)) for edit, own in places.items()]
    return sorted(edits, key=lambda edit: (not edit.loosened, edit.place))


class Rates(Struct):
    z: float
    trials: list[Trial]
    # The ids that were run as trials and have no rate to compare, each with the reason.
    not_compared: dict[str, str]

    def verdict(self, others: Iterable[wilson.RateVerdict]) -> wilson.RateVerdict | None:
        """The worst of its own and the `others`."""
        verdicts = {trial.verdict for trial in self.trials}.union(others)
        if "regressed" in verdicts:
            return "regressed"
        if "inconclusive" in verdicts or self.not_compared:
            return "inconclusive"
        return "pass" if verdicts else None


class Comparison:
    def __init__(self, baseline: Baseline, report: Report) -> None:
        _require_same_ids(baseline, report)
        baseline = spelt_like(baseline, report)
        self.tag, self.tallies = baseline.tag, cache(baseline.tallies)
        self.before = {entry.assertion_id: entry for entry in baseline.entries}
        self.now = fold(report.results)
        self._unproven = Counter(row.assertion_id for row in report.results if outcome_of(row) == "missing_evidence")
        self._failed_tests = {test.test_id for test in report.tests if test.outcome == "failed"}
        self._minimums = baseline.min_pass_rates or {}, set_minimums(report)

    def title(self, assertion_id: str) -> str:
        return (self.now.get(assertion_id) or self.before[assertion_id]).title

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

    def worsened(self, rated: Container[str]) -> list[str]:
        """The ids that got worse. Failed trials of the `rated` ids are left to the comparison of pass rates."""
        return sorted(name for name in self.now.keys() & self.before if self._has_worsened(name, name in rated))

    def _has_worsened(self, name: str, is_rated: bool) -> bool:
        before, now = self.before[name], self.now[name]
        if before.records and now.records:
            return _records_worsened(before.records, now.records)
        if before.passes and self._unproven[name] * before.runs > before.not_evaluated * now.runs:
            return True
        if is_rated or not now.failed:
            return False
        # A baseline that does not name its records still shows what share of them passed.
        fewer_pass = bool(now.records) and now.passes * before.evaluated < before.passes * now.evaluated
        return fewer_pass or RANK[now.status] > RANK[before.status]

    def lost_records(self, allowed: Container[str]) -> list[str]:
        """The records that are gone with none in their place, as when a file of runs was cut short."""
        lost: set[str] = set()
        for name in self.now.keys() & self.before:
            before, now = self.before[name].records, self.now[name].records
            if before and now and name not in allowed and self.now[name].runs < self.before[name].runs:
                lost.update(record for record in before if len(now.get(record, ())) < len(before[record]))
        return sorted(record for record in lost if record not in allowed)

    def changed_and_removed(self) -> tuple[list[Change], list[str]]:
        """An id that is gone was changed if an edited assertion stands in for it, and removed otherwise."""
        gone = _by_scope_and_type(entry for name, entry in self.before.items() if name not in self.now)
        changed = [
            Change.between(old, new)
            for name, old in self.before.items()
            # An id that a person chose outlives an edit.
            if (new := self.now.get(name)) and old.label and new.label and old.spec_hash != new.spec_hash
        ]
        added = _by_scope_and_type(
            entry
            for name, entry in self.now.items()
            if name not in self.before and entry.scope_id and not (entry.failed or self._unproven[name])
        )
        removed = []
        for group, entries in gone.items():
            for old, new in _paired_by_likeness(entries, added.get(group, [])):
                if new:
                    changed.append(Change.between(old, new))
                else:
                    removed.append(old.assertion_id)
        return sorted([*changed, *self._changed_minimums()], key=attrgetter("assertion_id")), removed

    def unreached(self, gone: Iterable[str], tolerated: set[str]) -> set[str]:
        """Of the ids that are gone, those whose test or file failed, and so may have stopped before them.

        A `tolerated` failure blocks nothing, so it cannot stand for the checks of other tests.
        """
        failed = self._failed_tests - tolerated
        replaced = {(entry.scope_id, entry.type) for name, entry in self.now.items() if name not in self.before}
        return {
            entry.assertion_id
            for entry in (self.before[name] for name in gone)
            if entry.scope_id and (entry.scope_id, entry.type) not in replaced
            if not failed.isdisjoint([entry.scope_id, *_containers(entry.scope_id)])
        }

    def _changed_minimums(self) -> Iterator[Change]:
        before, now = self._minimums
        for name in before.keys() & now:
            if before[name] != now[name]:
                old, new = (f"min_pass_rate {side[name]:g}" for side in (before, now))
                yield Change(name, name, name, "min_pass_rate", old, new, now[name] < before[name] or UNSET)


def _containers(test_id: str) -> list[str]:
    """The ids of its file, and of its classes or suites."""
    return [test_id[: joint.start()] for joint in re.finditer("::| > ", test_id)]


def _records_worsened(before: dict[str, list[Outcome]], now: dict[str, list[Outcome]]) -> bool:
    """Records that took the place of others are compared with those as a group, so new ids hide nothing."""
    gone = [outcome for name, outcomes in before.items() if name not in now for outcome in outcomes]
    added = [outcome for name, outcomes in now.items() if name not in before for outcome in outcomes]
    pairs = [(before[name], outcomes) for name, outcomes in now.items() if name in before]
    return any(_is_worse(old, new) for old, new in [*pairs, (gone, added)] if old != new)


def _is_worse(before: list[Outcome], now: list[Outcome]) -> bool:
    """Whether a larger share fails hard, or fails at all, or has turned from passing to lacking evidence."""

    def rose(*outcomes: Outcome) -> bool:
        return sum(map(now.count, outcomes)) * len(before) > sum(map(before.count, outcomes)) * len(now)

    lost_evidence = "pass" in before and rose("hard_fail", "soft_fail", "missing_evidence")
    return rose("hard_fail") or rose("hard_fail", "soft_fail") or lost_evidence


def _by_scope_and_type(entries: Iterable[Entry]) -> dict[tuple[str, str], list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.scope_id, entry.type].append(entry)
    return groups


def _paired_by_likeness(gone: list[Entry], added: list[Entry]) -> Iterator[tuple[Entry, Entry | None]]:
    """When a cost limit and a time limit are both edited, each goes with its own kind."""
    alike: dict[str, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((gone, added)):
        for entry in entries:
            if entry.label and added:
                alike[shape_of(entry.label)][side].append(entry)
    pairs = [(old, new) for sides in alike.values() for old, new in _paired(*sides) if new]
    taken = {entry.assertion_id for pair in pairs for entry in pair}
    yield from pairs
    yield from _paired(*([entry for entry in side if entry.assertion_id not in taken] for side in (gone, added)))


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
