"""How one run differs from another, case by case. `compare` is a plain function of two reports."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from math import fsum

from msgspec import Struct

from attestd.gate import paired
from attestd.gate.call_difference import first_difference
from attestd.gate.case_results import FIGURES, Case, CaseRun, Tally, cases_of, rate_change
from attestd.identity import respelt
from attestd.wire.display import clip, counted, excerpt
from attestd.wire.report import Report
from attestd.wire.rows import Row

_SCORED = ("llm_judge", "embedding")
_IS_CUT = re.compile(r"\.\.\.(?: \w+=\S+)*$").search
_THRESHOLD = re.compile(r" threshold=\S+| \(soft\)$")


class NothingToCompare(Exception):
    """No case passed or failed in both runs. The message says why."""


class Side(Struct):
    name: str
    cases: int
    # The mean over the paired cases, each of which weighs the same.
    pass_rate: float
    simulated: bool


class CaseChange(Struct, gc=False):
    id: str
    # In the second run.
    test_id: str
    before: Tally
    after: Tally
    # Between a run that passed and one that failed. None if the reports do not show the calls.
    first_difference: str | None
    # Why that one failed.
    cause: str | None


class MeanChange(Struct):
    """Over the cases that have the figure in both runs."""

    name: str
    cases: int
    before: float
    after: float
    change: float
    interval: tuple[float, float] | None
    p_value: float | None


class Difference(Struct):
    a: Side
    b: Side
    # How many cases passed or failed in both.
    paired: int
    has_trials: bool
    confidence: float
    # In the pass rate, as B minus A.
    change: float
    interval: tuple[float, float]
    p_value: float
    # The same, unless more than two runs are compared.
    adjusted_p_value: float
    could_be_noise: bool
    # In all, to settle a change of this size. None if it is settled, or there is no change.
    cases_needed: int | None
    # The cases that passed less often in B, and more often. The largest changes come first.
    broken: list[CaseChange]
    fixed: list[CaseChange]
    # The ids of the cases that are left out. `undecided` ones were skipped or not evaluated in either run.
    undecided: list[str]
    only_in_a: list[str]
    only_in_b: list[str]
    # The paired cases that passed in one run without a check that the other made, as when a limit was loosened.
    other_checks: list[str]
    judges: list[MeanChange]
    agent: list[MeanChange]


def compare(
    a: Report, b: Report, names: tuple[str, str] = ("A", "B"), confidence: float = 0.95, by_group: bool = False
) -> Difference:
    """`names` stand for the runs in texts. Raises NothingToCompare."""
    return compare_with_first([a, b], names, confidence, by_group)[0]


def compare_with_first(
    reports: Sequence[Report], names: Sequence[str], confidence: float = 0.95, by_group: bool = False
) -> list[Difference]:
    first, *others = [_Run(name, report, by_group) for name, report in zip(names, reports, strict=True)]
    found = [_difference(first.spelt_like(other), other, confidence) for other in others]
    for difference, p_value in zip(found, paired.holm([each.p_value for each in found]), strict=True):
        difference.adjusted_p_value, difference.could_be_noise = p_value, p_value > 1 - confidence
        difference.cases_needed = difference.cases_needed if difference.could_be_noise else None
    return found


class _Run:
    def __init__(self, name: str, report: Report, by_group: bool) -> None:
        self.name, self.simulated = name, report.simulated
        self.cases = cases_of(report, by_group)
        self.tallies = {name: case.tally() for name, case in self.cases.items()}

    def spelt_like(self, other: "_Run") -> "_Run":
        run, spelt = copy(self), respelt(self.cases, other.cases)
        run.cases = {spelt.get(name, name): case for name, case in self.cases.items()}
        run.tallies = {spelt.get(name, name): tally for name, tally in self.tallies.items()}
        return run

    def side(self, pairs: list[str]) -> Side:
        rate = _mean([self.tallies[name].passes / self.tallies[name].runs for name in pairs])
        return Side(self.name, sum(case.counts for case in self.cases.values()), rate, self.simulated)

    def not_in(self, other: "_Run") -> list[str]:
        return [name for name, case in self.cases.items() if case.counts and name not in other.cases]

    def skips_a_check(self, name: str, other: "_Run") -> bool:
        """A test that fails may just have stopped before it."""
        return bool(self.tallies[name].passes and other.cases[name].specs() - self.cases[name].specs())

    def is_decided(self, name: str, other: "_Run") -> bool:
        """A test that passed without the checks that it has in the other run shows nothing."""
        tally = self.tallies[name]
        return bool(tally.runs) and not (tally.passes and other.cases[name].has_rows > self.cases[name].has_rows)


def _difference(a: _Run, b: _Run, confidence: float) -> Difference:
    shared = [name for name, case in a.cases.items() if name in b.cases and (case.counts or b.cases[name].counts)]
    pairs = [name for name in shared if a.is_decided(name, b) and b.is_decided(name, a)]
    if not pairs:
        raise NothingToCompare(_why_nothing_pairs(a, b, shared))
    changes = {name: rate_change(a.tallies[name], b.tallies[name]) for name in pairs}
    differences = [*changes.values()]
    changed = sorted((name for name in pairs if changes[name]), key=lambda name: -abs(float(changes[name])))
    p_value = paired.sign_flip_p(differences)
    figures = {
        figure: [(getattr(a.tallies[name], figure), getattr(b.tallies[name], figure)) for name in shared]
        for figure in FIGURES
    }
    return Difference(
        a=a.side(pairs),
        b=b.side(pairs),
        paired=len(pairs),
        has_trials=any(run.tallies[name].runs > 1 for run in (a, b) for name in pairs),
        confidence=confidence,
        change=float(sum(changes[name] for name in changed) / len(pairs)),
        interval=paired.rate_interval(differences, confidence),
        p_value=p_value,
        adjusted_p_value=p_value,
        could_be_noise=True,
        cases_needed=paired.cases_needed(differences, confidence),
        broken=[_case_change(name, a, b, True) for name in changed if changes[name] < 0],
        fixed=[_case_change(name, a, b, False) for name in changed if changes[name] > 0],
        undecided=[name for name in shared if name not in changes],
        only_in_a=a.not_in(b),
        only_in_b=b.not_in(a),
        other_checks=[name for name in pairs if a.skips_a_check(name, b) or b.skips_a_check(name, a)],
        judges=_mean_changes(_judge_scores((a.cases[name], b.cases[name]) for name in shared), confidence),
        agent=_mean_changes(figures, confidence),
    )


def _why_nothing_pairs(a: _Run, b: _Run, shared: list[str]) -> str:
    both = f"{a.name} and {b.name}"
    if shared:
        return f"{both} share {counted(len(shared), 'case')}, but each was skipped or not evaluated in one of them"
    examples = [
        f'{run.name} has "{excerpt(next(iter(run.cases)))}"' if run.cases else f"{run.name} has no test"
        for run in (a, b)
    ]
    has_groups = any(row.group for case in a.cases.values() for row in case.runs[0].rows[:1])
    hint = "; to pair records by their `group`, add --by-group" * has_groups
    return f"{both} have no case id in common: {', and '.join(examples)}{hint}"


def _case_change(name: str, a: _Run, b: _Run, is_broken: bool) -> CaseChange:
    before = next(run for run in a.cases[name].runs if run.passed is is_broken)
    after = next(run for run in b.cases[name].runs if run.passed is (not is_broken))
    difference = first_difference(before, after, (a.name, b.name))
    cause = _cause(after if is_broken else before)
    return CaseChange(name, after.test.test_id, a.tallies[name], b.tallies[name], difference, cause and clip(cause))


def _cause(failed: CaseRun) -> str | None:
    def explanation(status: str) -> str | None:
        return next((row.explanation or row.label for row in failed.rows if row.status == status), None)

    return explanation("hard_fail") or failed.test.message or explanation("not_evaluated")


Pairs = list[tuple[float | None, float | None]]


def _judge_scores(cases: Iterable[tuple[Case, Case]]) -> dict[str, Pairs]:
    """Judges that each see a single case, as when the criteria come with the case, are pooled by their type."""
    judges: dict[tuple[str, str], list[tuple[int, float, float]]] = defaultdict(list)
    for number, (one, other) in enumerate(cases):
        if before := _scores(one):
            for judge, scores in _scores(other).items():
                if judge in before:
                    judges[judge].append((number, _mean(before[judge]), _mean(scores)))
    lone: dict[str, set[int]] = defaultdict(set)
    for (kind, _), found in judges.items():
        lone[kind].update([found[0][0]] if len(found) == 1 else [])
    by_name: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for (kind, label), found in sorted(judges.items()):
        name = f"{kind} checks of single cases" if len(found) == 1 and len(lone[kind]) > 1 else label
        for number, before_score, after_score in found:
            by_name[name][number].append((before_score, after_score))
    return {
        name: [(_mean([pair[0] for pair in own]), _mean([pair[1] for pair in own])) for own in by_case.values()]
        for name, by_case in by_name.items()
    }


def _scores(case: Case) -> dict[tuple[str, str], list[float]]:
    """By type and name. The 0 of a trial that raised, or of a broken spec, is no judge's score."""
    scores: dict[tuple[str, str], list[float]] = {}
    for row in (row for run in case.runs for row in run.rows if row.type in _SCORED):
        is_stand_in = row.failure_class == "spec_error" or (row.explanation or "").startswith(
            f"trial {row.trial} raised "
        )
        if row.status != "not_evaluated" and row.score is not None and not is_stand_in:
            scores.setdefault((row.type or "", _judge_name(row)), []).append(row.score)
    return scores


def _judge_name(row: Row) -> str:
    """Another threshold is the same judge. Labels that were cut short may be alike, so they get part of the hash."""
    if not row.label:
        return row.assertion_id
    name = _THRESHOLD.sub("", row.label)
    return f"{name} ({(row.spec_hash or '')[:6]})" if _IS_CUT(name) else name


def _mean_changes(figures: dict[str, Pairs], confidence: float) -> list[MeanChange]:
    changes = []
    for name, pairs in figures.items():
        if known := [(before, after) for before, after in pairs if before is not None and after is not None]:
            found = paired.paired_t([after - before for before, after in known], confidence)
            before, after = map(_mean, zip(*known, strict=True))
            changes.append(MeanChange(name, len(known), before, after, found.change, found.interval, found.p_value))
    return changes


def _mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)
