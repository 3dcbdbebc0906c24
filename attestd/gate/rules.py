"""Applies a policy's rules, always in the same order."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from attestd.gate.advice import advice
from attestd.gate.baseline import Entry
from attestd.gate.case_results import cases_of, parent_of
from attestd.gate.case_rules import agent_violations, pass_rates, set_changes, set_violations
from attestd.gate.cases import set_verdicts, tolerated_tests
from attestd.gate.comparison import Comparison, Rates, Trial, edits_in
from attestd.gate.decision import Decision, Severity, Violation
from attestd.gate.judge_agreement import untrusted_judges
from attestd.gate.mutation import Mutation
from attestd.gate.policy import Policy
from attestd.gate.report import Joined
from attestd.wire.display import counted, listing
from attestd.wire.rows import LAYERS

# Costs are summed as floats, and 0.1 + 0.2 must not exceed 0.3.
_COST_DIGITS = 10
_MOST_CASES_NAMED = 3
_NO_RATES = (
    "no pass rate was compared, because no assertion ran more than once and no test shares cases with the baseline"
)


def decide(
    policy: Policy,
    report: Joined,
    comparison: Comparison | None = None,
    mutation: Mutation | None = None,
    is_subset: bool = False,
) -> tuple[Decision, list[str]]:
    """The decision, and advice for the person who reads it. The caller gives what the policy's rules need.

    With `is_subset`, only some test files were selected, so a rule may rightly find nothing to apply to.
    """
    if is_subset and comparison and report.tests and not comparison.before:  # these files never had a check
        report = replace(report, without_rows=[])
    decision = Decision(violations=[], exit_code=0, passed=True)
    cases = cases_of(report) if policy.min_pass_rate or policy.regression or policy.agent else {}
    tolerated, too_low = tolerated_tests(report), list[Violation]()
    if minimum := policy.min_pass_rate:
        too_low, excused = pass_rates(minimum, cases, _inherited(policy, minimum.severity), is_subset)
        tolerated |= excused
    violations = [*_row_limits(policy, report, tolerated), *_missing_evidence_and_tests(policy, report, tolerated)]
    # The test and the policy may set the same minimum.
    violations += [it for it in too_low if it not in violations]
    notes: list[str] = []
    if comparison:
        rule = policy.regression
        rates = comparison.rates(rule.confidence, rule.tolerance) if rule else None
        decision.changed, removed = comparison.changed_and_removed()
        violations += _against_baseline(policy, comparison, rates, removed, tolerated)
        if rule and rates:
            severity, decision.sets = _inherited(policy, rule.severity), set_changes(rule, cases, comparison.tallies())
            violations += _rate_violations(rates, comparison, severity)
            violations += set_violations(decision.sets, comparison.tag, severity)
            notes = advice(comparison, rates)
            if verdict := rates.verdict(change.verdict for change in decision.sets):
                decision.verdict, decision.trials = verdict, rates.trials
            else:
                notes.append(_NO_RATES)
        if limits := policy.agent:
            severity = _inherited(policy, limits.severity)
            violations += agent_violations(limits, cases, comparison.tallies(), comparison.tag, severity, is_subset)
        notes += [edit.note() for edit in edits_in(decision.changed) if edit.loosened]
    violations += _mutation_score(policy, mutation)
    if least := policy.min_judge_agreement:
        severity = _inherited(policy, least.severity)
        violations += [Violation("min_judge_agreement", detail, severity) for detail in untrusted_judges(least, report)]
    decision.violations, decision.exit_code, decision.passed = violations, _exit_code(violations), not violations
    return decision, notes


def _exit_code(violations: list[Violation]) -> Literal[0, 1, 2]:
    if any(violation.severity == "block" for violation in violations):
        return 1
    return 2 if violations else 0


def _inherited(policy: Policy, own: Severity | None = None) -> Severity:
    return own or policy.severity or "block"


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
        detail = f"the total cost leaves out {counted(report.summary.usage.unpriced_calls, 'unpriced model call')}"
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
    # A failed check spares the judges of its batch, so a failure that is tolerated leaves such rows behind.
    unproven = (row for row in report.results if row.status == "not_evaluated")
    if reasons := Counter(
        it.reason for it in unproven if it.reason != "short_circuited" or it.test_id not in tolerated
    ):
        counts = ", ".join(f"{reason}: {count}" for reason, count in sorted(reasons.items()))
        yield Violation("not_evaluated", f"{reasons.total()} assertions not evaluated ({counts})", policy.not_evaluated)
    if policy.tests_failed != "off":
        failures = (test for test in report.tests if test.outcome == "failed" and test.test_id not in tolerated)
        if failed := [test.test_id or test.name for test in failures]:
            detail = f"{counted(len(failed), 'test')} failed: {listing(failed)}"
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
    excused = {name for name, entry in comparison.before.items() if entry.scope_id in tolerated}
    if policy.block_on_regression:
        rated = {trial.assertion_id for trial in rates.trials} if rates else set()
        if worse := [name for name in comparison.worsened(rated) if name not in excused]:
            yield _naming(worse, comparison, "block_on_regression", "regressions vs", _inherited(policy))
    allowed = set(policy.allow_removed)
    gone = [comparison.before[name] for name in sorted(set(removed) - excused)] if policy.block_on_removal else []
    missing = [it.assertion_id for it in gone if allowed.isdisjoint(_names_of(it))]
    unreached = comparison.unreached(missing, tolerated)
    if deleted := [name for name in missing if name not in unreached]:
        yield _naming(deleted, comparison, "block_on_removal", "removed since", "block")
    # Unless their tests' failures block, making a test raise would be a way to drop its checks.
    if unreached and policy.tests_failed != "block":
        yield _naming(sorted(unreached), comparison, "block_on_removal", "not run by a failed test, but in", "block")
    if policy.block_on_removal and (lost := comparison.lost_records(allowed)):
        yield Violation("block_on_removal", f"records removed since {comparison.tag}: {listing(lost)}", "block")


def _names_of(entry: Entry) -> list[str]:
    """What `allow_removed` may call it."""
    return [entry.assertion_id, entry.scope_id, entry.title, parent_of(entry.scope_id), _title_in_set(entry)]


def _title_in_set(entry: Entry) -> str:
    """The same for a check in each case of a test."""
    return replace(entry, scope_id=parent_of(entry.scope_id)).title


def _once_for_each_set(ids: list[str], comparison: Comparison) -> Iterator[str]:
    """Deleting one line of a test removes a check from each of its cases."""
    checks = defaultdict(list)
    for entry in (comparison.before[name] for name in ids):
        checks[_title_in_set(entry)].append(entry.title)
    for check, own in checks.items():
        yield from own if len(own) <= _MOST_CASES_NAMED else [f"{check} (in {len(own)} cases)"]


def _naming(ids: list[str], comparison: Comparison, rule: str, lead: str, severity: Severity) -> Violation:
    if [*map(comparison.title, ids)] == ids:
        return Violation(rule, f"{lead} {comparison.tag}: {', '.join(ids)}", severity)
    titles = [*_once_for_each_set(ids, comparison)] if rule == "block_on_removal" else [*map(comparison.title, ids)]
    return Violation(rule, f"{lead} {comparison.tag}: {listing(sorted(titles), '; ')}", severity, ids)


def _rate_violations(rates: Rates, comparison: Comparison, severity: Severity) -> Iterator[Violation]:
    tag = comparison.tag
    if regressed := [_Figures(trial, comparison) for trial in rates.trials if trial.verdict == "regressed"]:
        yield Violation("regression", f"regressed vs {tag}: {listing(regressed)}", severity)
    if unsettled := [_Figures(trial, comparison) for trial in rates.trials if trial.verdict == "inconclusive"]:
        yield Violation("regression.inconclusive", f"inconclusive vs {tag}: {listing(unsettled)}", "warn")
    if rates.not_compared:
        reasons = [f"{comparison.title(name)} ({reason})" for name, reason in rates.not_compared.items()]
        yield Violation("regression.inconclusive", f"not compared with {tag}: {listing(reasons)}", "warn")


class _Figures(Struct, gc=False):
    """Put into words only if it is among the few that are shown."""

    trial: Trial
    comparison: Comparison

    def __str__(self) -> str:
        trial = self.trial
        return (
            f"{self.comparison.title(trial.assertion_id)} ({trial.passes}/{trial.evaluated} passed, "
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
