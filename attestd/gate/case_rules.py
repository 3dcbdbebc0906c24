"""The policy's rules across cases: a minimum pass rate, a fall in it since the baseline, and what the agent took."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from fractions import Fraction
from math import fsum

from attestd.gate import paired
from attestd.gate.case_results import Case, Tally, is_unreadable_record, rate_change, sets_of
from attestd.gate.decision import SetChange, Severity, Violation
from attestd.gate.difference_text import FIGURE_NAMES, figure_text, p_text
from attestd.gate.pass_rate import CaseCounts, judge_cases
from attestd.gate.policy import AgentRule, PassRateRule, RegressionRule
from attestd.gate.wilson import RateVerdict
from attestd.wire.display import counted, listing
from attestd.wire.rows import Row
from attestd.wire.values import exact

# Sums of floats, where 0.1 + 0.2 must not exceed 0.3.
_ROUNDING = 1e-9


def pass_rates(
    rule: PassRateRule, cases: dict[str, Case], severity: Severity, is_subset: bool
) -> tuple[list[Violation], set[str]]:
    """The violations, and the ids of the failed tests that a set's rate excuses."""
    violations, excused, unused = [], set[str](), set(rule.tests)
    for name, own in sets_of(cases).items():
        if not (patterns := {pattern for pattern in rule.tests if pattern == name or fnmatchcase(name, pattern)}):
            continue
        unused -= patterns
        runs = [run for case in own.values() for run in case.runs]
        tests = {run.test.test_id: run.test for run in runs}
        proven = {run.test.test_id for run in runs if run.passed}
        outcomes = Counter(
            "skipped" if test.outcome == "passed" and test_id not in proven else test.outcome
            for test_id, test in tests.items()
        )
        total = max(test.case.total if test.case else 0 for test in tests.values())
        verdict = judge_cases(CaseCounts(rule.rate, total=total, **outcomes))
        if verdict.outcome == "met":
            broken = {run.test.test_id for run in runs if any(map(_is_no_verdict_on_the_agent, run.rows))}
            missed = {test_id for test_id, test in tests.items() if test.replay and test.replay.misses}
            excused |= {test_id for test_id, test in tests.items() if test.outcome == "failed"} - broken - missed
        else:
            violations.append(Violation("min_pass_rate", f"{name}: {verdict.message}", severity))
    if unused and not is_subset:
        detail = f"no test with several cases matches {listing(sorted(unused))}, so the minimum was not applied"
        violations.append(Violation("min_pass_rate.unused", detail, "warn"))
    return violations, excused


def _is_no_verdict_on_the_agent(row: Row) -> bool:
    return row.failure_class == "spec_error" or row.reason == "replay_miss" or is_unreadable_record(row)


def set_changes(rule: RegressionRule, cases: dict[str, Case], baseline: Mapping[str, Tally]) -> list[SetChange]:
    changes = []
    for name, own in sets_of(cases).items():
        known = {id_: (baseline[id_], case.tally()) for id_, case in own.items() if id_ in baseline}
        known = {id_: pair for id_, pair in known.items() if pair[0].runs}
        if len(known) > 1:
            changes.append(_set_change(rule, name, known))
    return changes


def _set_change(rule: RegressionRule, name: str, known: dict[str, tuple[Tally, Tally]]) -> SetChange:
    pairs = {id_: pair for id_, pair in known.items() if pair[1].runs}
    changes = {id_: rate_change(*pair) for id_, pair in pairs.items()}
    differences, tolerance = [*changes.values()], Fraction(exact(rule.tolerance))
    fall, p_value = -sum(each for each in differences if each), paired.sign_flip_p(differences)
    # The cases that were not evaluated this time might all have failed.
    at_stake = sum(Fraction(before.passes, before.runs) for before, now in known.values() if not now.runs)
    verdict: RateVerdict = "pass" if fall + at_stake <= tolerance * len(known) else "inconclusive"
    if fall > tolerance * len(pairs) and p_value <= 1 - rule.confidence:
        verdict = "regressed"
    before, now = (fsum(pair[at].passes / pair[at].runs for pair in pairs.values()) for at in (0, 1))
    is_open = verdict == "inconclusive" and fall > tolerance * len(pairs)
    return SetChange(
        set=name,
        cases=len(pairs),
        not_evaluated=len(known) - len(pairs),
        baseline_pass_rate=before / max(len(pairs), 1),
        pass_rate=now / max(len(pairs), 1),
        broken=[id_ for id_, change in changes.items() if change and change < 0],
        fixed=[id_ for id_, change in changes.items() if change and change > 0],
        p_value=p_value,
        verdict=verdict,
        cases_needed=paired.cases_needed(differences, rule.confidence) if is_open else None,
    )


def set_violations(changes: list[SetChange], tag: str, severity: Severity) -> Iterator[Violation]:
    for change in changes:
        if change.verdict == "regressed":
            yield Violation("regression", f"regressed vs {tag}: {_described(change)}", severity)
        elif change.verdict == "inconclusive":
            yield Violation("regression.inconclusive", f"inconclusive vs {tag}: {_described(change)}", "warn")


def _described(change: SetChange) -> str:
    rates = f"{change.baseline_pass_rate:.1%} to {change.pass_rate:.1%}"
    counts = f"{len(change.broken)} broken, {len(change.fixed)} fixed, {p_text(change.p_value)}"
    parts = [f"went from {rates} over {counted(change.cases, 'case')} ({counts})"] if change.cases else []
    if change.not_evaluated:
        parts.append(f"has {counted(change.not_evaluated, 'case')} now skipped or not evaluated")
    if change.cases_needed:
        parts.append(f"that could be noise, which about {counted(change.cases_needed, 'case')} would settle")
    if change.broken:
        parts.append(f"broken: {listing([id_.removeprefix(change.set).lstrip(' >') for id_ in change.broken])}")
    return f"{change.set} {'; '.join(parts)}"


def agent_violations(
    rule: AgentRule,
    cases: dict[str, Case],
    baseline: Mapping[str, Tally],
    tag: str,
    severity: Severity,
    is_subset: bool,
) -> Iterator[Violation]:
    """A test that ended before it evaluated anything has no figures, and is left to the other rules."""
    pairs = {name: (baseline[name], case.tally()) for name, case in cases.items() if name in baseline and case.has_rows}
    for figure, word in FIGURE_NAMES.items():
        if (limit := getattr(rule, key := f"max_{word}_increase")) is None:
            continue
        amounts = {name: (getattr(before, figure), getattr(now, figure)) for name, (before, now) in pairs.items()}
        amounts = {name: pair for name, pair in amounts.items() if pair[0] is not None}
        is_elsewhere = is_subset and any(getattr(tally, figure) is not None for tally in baseline.values())
        if not (amounts or is_elsewhere):
            detail = f"{tag} has the agent's {word} for none of these cases; record it, and pin the baseline again"
            yield Violation(f"agent.{key}.unknown", detail, severity)
        if lost := [name for name, (_, now) in amounts.items() if now is None]:
            detail = f"the agent's {word} is in {tag}, but no longer recorded for {listing(lost)}"
            yield Violation(f"agent.{key}.unknown", detail, severity)
        if known := [pair for pair in amounts.values() if pair[1] is not None]:
            before, now = (fsum(side) / len(known) for side in zip(*known, strict=True))
            if now > before * (1 + limit) * (1 + _ROUNDING):
                share = f"{now / before - 1:+.1%}, " if before else ""
                rise = f"from {figure_text(figure, before)} in {tag} to {figure_text(figure, now)}"
                detail = f"the agent's mean {word} over {counted(len(known), 'case')} rose {rise}"
                yield Violation(f"agent.{key}", f"{detail} ({share}limit +{limit * 100:g}%)", severity)
