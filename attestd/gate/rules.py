"""Applies a policy's rules, always in the same order."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from attestd.gate.advice import advice
from attestd.gate.cases import set_verdicts, tolerated_tests
from attestd.gate.comparison import Comparison, Rates, Trial
from attestd.gate.decision import Decision, Severity, Violation
from attestd.gate.mutation import Mutation
from attestd.gate.policy import Policy
from attestd.gate.report import Joined
from attestd.wire.display import listing
from attestd.wire.rows import LAYERS

# Costs are summed as floats, and 0.1 + 0.2 must not exceed 0.3.
_COST_DIGITS = 10


def decide(
    policy: Policy, report: Joined, comparison: Comparison | None = None, mutation: Mutation | None = None
) -> tuple[Decision, list[str]]:
    """The decision, and advice for the person who reads it. The caller gives what the policy's rules need."""
    decision = Decision(violations=[], exit_code=0, passed=True)
    tolerated = tolerated_tests(report)
    violations = [*_row_limits(policy, report, tolerated), *_missing_evidence_and_tests(policy, report, tolerated)]
    notes: list[str] = []
    if comparison:
        rule = policy.regression
        rates = comparison.rates(rule.confidence, rule.tolerance) if rule else None
        decision.changed, removed = comparison.changed_and_removed()
        violations += _against_baseline(policy, comparison, rates, removed, tolerated)
        if rule and rates:
            violations += _rate_violations(rates, comparison.tag, _inherited(policy, rule.severity))
            notes = advice(comparison, rates)
            if verdict := rates.verdict:
                decision.verdict, decision.trials = verdict, rates.trials
    violations += _mutation_score(policy, mutation)
    decision.violations, decision.exit_code, decision.passed = violations, _exit_code(violations), not violations
    return decision, notes


def _exit_code(violations: list[Violation]) -> Literal[0, 1, 2]:
    if any(violation.severity == "block" for violation in violations):
        return 1
    return 2 if violations else 0


def _inherited(policy: Policy, own: Severity | None = None) -> Severity:
    return own or policy.severity or "block"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _row_limits(policy: Policy, report: Joined, tolerated: set[str]) -> Iterator[Violation]:
    failures = [row for row in report.results if row.status != "pass" and row.test_id not in tolerated]
    by_layer = Counter((row.status, row.layer or LAYERS.get(row.type or "")) for row in failures)
    for key, rule in sorted(policy.layers.items()):
        for kind, limit in (("hard", rule.max_hard_fails), ("soft", rule.max_soft_fails)):
            got = sum(
                count
                for (status, layer), count in by_layer.items()
                if status == f"{kind}_fail" and int(key) in (0, layer)
            )
            if limit is not None and got > limit:
                detail = f"got {got} {kind} failures on layer {key} (limit {limit})"
                yield Violation(f"layer.{key}.max_{kind}_fails", detail, _inherited(policy, rule.severity))
    if policy.max_cost_usd is not None and round(report.total_cost - policy.max_cost_usd, _COST_DIGITS) > 0:
        detail = f"total cost ${report.total_cost:.6f} exceeds limit ${policy.max_cost_usd:.6f}"
        yield Violation("max_cost_usd", detail, _inherited(policy))
    elif policy.max_cost_usd is not None and report.summary.usage and report.summary.usage.unpriced_calls:
        detail = f"the total cost leaves out {_counted(report.summary.usage.unpriced_calls, 'unpriced model call')}"
        yield Violation("max_cost_usd.unpriced", detail, "warn")
    by_class = Counter(row.failure_class for row in failures)
    for name, class_rule in sorted(policy.failure_classes.items()):
        if by_class[name] > class_rule.max:
            detail = f"got {by_class[name]} {name} failures (limit {class_rule.max})"
            yield Violation(f"failure_class.{name}", detail, _inherited(policy, class_rule.severity))


def _missing_evidence_and_tests(policy: Policy, report: Joined, tolerated: set[str]) -> Iterator[Violation]:
    if report.without_rows and policy.nothing_evaluated != "off":
        detail = f"no assertion was evaluated in {listing(report.without_rows)}"
        yield Violation("nothing_evaluated", detail, policy.nothing_evaluated)
    if reasons := Counter(row.reason for row in report.results if row.status == "not_evaluated"):
        counts = ", ".join(f"{reason}: {count}" for reason, count in sorted(reasons.items()))
        yield Violation("not_evaluated", f"{reasons.total()} assertions not evaluated ({counts})", policy.not_evaluated)
    if policy.tests_failed != "off":
        failures = (test for test in report.tests if test.outcome == "failed" and test.test_id not in tolerated)
        if failed := [test.test_id or test.name for test in failures]:
            detail = f"{_counted(len(failed), 'test')} failed: {listing(failed)}"
            yield Violation("tests_failed", detail, policy.tests_failed)
        # A run that was interrupted after a few passing tests has no failure to show for it.
        elif report.tests_collected > len(report.tests):
            detail = f"only {len(report.tests)} of {report.tests_collected} collected tests ran"
            yield Violation("tests_not_run", detail, policy.tests_failed)
    for name, verdict in set_verdicts(report).items():
        if verdict.outcome != "met":
            severity = policy.not_evaluated if verdict.outcome == "not_evaluated" else _inherited(policy)
            yield Violation("min_pass_rate", f"{name}: {verdict.message}", severity)
    if report.budget_exceeded:
        yield Violation("budget_exceeded", "a session went over its soft-failure budget", _inherited(policy))


def _against_baseline(
    policy: Policy, comparison: Comparison, rates: Rates | None, removed: list[str], tolerated: set[str]
) -> Iterator[Violation]:
    # A case that raised has no rows, so its assertions look removed.
    excused = {name for name, entry in comparison.before.items() if entry.scope_id in tolerated}
    if policy.block_on_regression:
        rated = {trial.assertion_id for trial in rates.trials} if rates else set()
        if worse := [name for name in comparison.worsened(rated) if name not in excused]:
            detail = f"regressions vs {comparison.tag}: {', '.join(worse)}"
            yield Violation("block_on_regression", detail, _inherited(policy))
    if policy.block_on_removal and (missing := set(removed).difference(policy.allow_removed, excused)):
        yield Violation("block_on_removal", f"removed since {comparison.tag}: {', '.join(sorted(missing))}", "block")
    if policy.block_on_removal and (lost := comparison.lost_records(set(policy.allow_removed))):
        yield Violation("block_on_removal", f"records removed since {comparison.tag}: {listing(lost)}", "block")


def _rate_violations(rates: Rates, tag: str, severity: Severity) -> Iterator[Violation]:
    if regressed := [_Figures(trial) for trial in rates.trials if trial.verdict == "regressed"]:
        yield Violation("regression", f"regressed vs {tag}: {listing(regressed)}", severity)
    if unsettled := [_Figures(trial) for trial in rates.trials if trial.verdict == "inconclusive"]:
        yield Violation("regression.inconclusive", f"inconclusive vs {tag}: {listing(unsettled)}", "warn")
    if rates.not_compared:
        reasons = [f"{name} ({reason})" for name, reason in rates.not_compared.items()]
        yield Violation("regression.inconclusive", f"not compared with {tag}: {listing(reasons)}", "warn")


class _Figures(Struct, gc=False):
    """Put into words only if it is among the few that are shown."""

    trial: Trial

    def __str__(self) -> str:
        trial = self.trial
        return (
            f"{trial.assertion_id} ({trial.passes}/{trial.evaluated} passed, "
            f"interval {trial.wilson_lower:.3f} to {trial.wilson_upper:.3f}, line {trial.line:.3f})"
        )


def _mutation_score(policy: Policy, mutation: Mutation | None) -> Iterator[Violation]:
    if (rule := policy.min_mutation_score) is None:
        return
    scored = mutation and (mutation if rule.of == "all" else mutation.scores.get(rule.of))
    name = "mutation score" + f" of {rule.of}" * (rule.of != "all")
    if (score := scored.score if scored else None) is None or score < rule.score:
        got = f"no {name} was measured" if score is None else f"{name} is {score:g}"
        yield Violation("min_mutation_score", f"{got} (minimum {rule.score:g})", _inherited(policy, rule.severity))
