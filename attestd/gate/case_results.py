"""A report case by case, for `compare` and the gate.

A case is a test, known by its id, or a record of `check`, known by its identity whatever file it is in. Its runs are
its trials, or the records that share that identity. A set is the cases of one test function, or of one file of records.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from hashlib import sha256
from math import fsum
from typing import Final

from msgspec import Struct

from attestd.wire.report import Count, Report, TestRow
from attestd.wire.rows import AgentFacts, Amount, Row

FIGURES: Final = ("cost_usd", "tokens", "latency_ms")
# What `check` calls a record that has neither an id nor an input.
NO_INPUT: Final = f"input:{sha256(b'null').hexdigest()[:16]}"
_PARAMETRIZED = re.compile(r"((?:[^:]|:(?!:))*+::[^\[]++)\[.*\]", re.DOTALL).fullmatch


class Tally(Struct, omit_defaults=True, gc=False, forbid_unknown_fields=True):
    """Of a case's runs that passed or failed, with the agent's mean figures for one run."""

    passes: Count
    runs: Count
    cost_usd: Amount | None = None
    tokens: Amount | None = None
    latency_ms: Amount | None = None

    def __post_init__(self) -> None:
        if self.passes > self.runs:
            raise ValueError("a case has more passes than runs")


class CaseRun(Struct, gc=False):
    # None if it was skipped or not evaluated.
    passed: bool | None
    test: TestRow
    rows: Sequence[Row]
    # One for each trace that it evaluated.
    facts: list[AgentFacts]


class Case(Struct, gc=False):
    runs: list[CaseRun]
    set: str | None
    # False for a test that passed or was skipped with no sign of Attest in its set, such as a plain unit test.
    counts: bool = True

    @property
    def has_rows(self) -> bool:
        return any(run.rows for run in self.runs)

    def specs(self) -> frozenset[str]:
        return frozenset([row.spec_hash for run in self.runs for row in run.rows if row.spec_hash])

    def tally(self) -> Tally:
        outcomes = [run.passed for run in self.runs]
        measured = [run.facts for run in self.runs if run.facts]
        figures = [_mean_figure(measured, name) for name in FIGURES] if measured else []
        return Tally(outcomes.count(True), len(outcomes) - outcomes.count(None), *figures)


def rate_change(before: Tally, after: Tally) -> Fraction:
    return Fraction(after.passes * before.runs - before.passes * after.runs, before.runs * after.runs)


def is_unreadable_record(row: Row) -> bool:
    return row.assertion_id == "readable" and row.status == "hard_fail" and bool(row.record_hash) and not row.type


def cases_of(report: Report, by_group: bool = False) -> dict[str, Case]:
    """With `by_group`, the records that name one `group` are the runs of one case."""
    tests = _tests_with_rows(report)
    lines = Counter((test.file, test.line) for test, _ in tests)
    cases: dict[str, Case] = {}
    for test, rows in tests:
        name, first = test.test_id or test.name, rows[0] if rows else None
        if first and (first.record or first.record_hash):
            name = first.record if first.record and first.record != NO_INPUT else test.name
            name, own_set = (by_group and first.group) or name, test.file or None
        else:
            own_set = _set_of(test, lines[test.file, test.line])
        cases.setdefault(name, Case([], own_set)).runs.extend(_runs_of(test, rows))
    evaluated = {name for name, case in cases.items() if case.has_rows or case.runs[0].test.case}
    sets = {cases[name].set for name in evaluated} - {None}
    for name, case in cases.items() if evaluated else ():
        case.counts = name in evaluated or case.set in sets or case.runs[0].passed is False
    return cases


def sets_of(cases: dict[str, Case]) -> dict[str, dict[str, Case]]:
    """The sets that use Attest and have several tests or records, by name."""
    sets: dict[str, dict[str, Case]] = defaultdict(dict)
    for name, case in cases.items():
        if case.set is not None:
            sets[case.set][name] = case
    return {
        name: own
        for name, own in sorted(sets.items())
        if (len(own) > 1 or len({run.test.test_id for case in own.values() for run in case.runs}) > 1)
        and any(case.has_rows or case.runs[0].test.case for case in own.values())
    }


def _tests_with_rows(report: Report) -> list[tuple[TestRow, list[Row]]]:
    """Rows cannot tell two tests of one id apart, so a failed one speaks for both. Rows of no test get a stand-in."""
    tests: dict[str, TestRow] = {}
    for test in report.tests:
        if test.outcome == "failed" or (test.test_id or test.name) not in tests:
            tests[test.test_id or test.name] = test
    listed_by: dict[str, str] = {}
    if not all(row.test_id for row in report.results):
        listed_by = {check: name for name, test in tests.items() for check in test.assertion_ids}
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in report.results:
        rows[row.test_id or listed_by.get(row.assertion_id) or row.scope_id or row.assertion_id].append(row)
    for name, own in rows.items():
        if name not in tests:
            tests[name] = TestRow({True: "passed", False: "failed", None: "skipped"}[_verdict(own)], name, name)
    return [(test, rows[name]) for name, test in tests.items()]


def parent_of(test_id: str) -> str:
    """The id of a parametrized pytest test without its parameters, or that of a Vitest test's suite. Else its own."""
    if " > " in test_id.partition("::")[0]:
        return test_id.rpartition(" > ")[0] if test_id.count(" > ") > 1 else test_id
    return found[1] if (found := _PARAMETRIZED(test_id)) else test_id


def _set_of(test: TestRow, tests_on_its_line: int) -> str | None:
    if test.case:
        return test.case.set
    if " > " in test.test_id.partition("::")[0]:  # Vitest names each case as it likes, but they share their line
        return f"{test.file}:{test.line}" if tests_on_its_line > 1 and test.line > 1 else None
    return found[1] if (found := _PARAMETRIZED(test.test_id)) else None


def _runs_of(test: TestRow, rows: list[Row]) -> list[CaseRun]:
    trials: dict[int, list[Row]] = {}
    for row in rows:
        if row.trial:
            trials.setdefault(row.trial, []).append(row)
    if not trials:
        unproven = bool(rows) and all(row.status == "not_evaluated" for row in rows)
        passed = {"failed": False, "passed": None if unproven else True}.get(test.outcome)
        if test.outcome == "skipped" and _verdict(rows) is False:  # an expected failure
            passed = False
        return [_run(passed, test, rows)]
    verdicts = [*map(_verdict, trials.values())]
    if test.outcome == "failed" and False not in verdicts:  # it failed outside its trials
        verdicts = [False] * len(trials)
    return [_run(verdict, test, own) for verdict, own in zip(verdicts, trials.values(), strict=True)]


def _run(passed: bool | None, test: TestRow, rows: list[Row]) -> CaseRun:
    return CaseRun(passed, test, rows, [row.agent for row in rows if row.agent])


def _verdict(rows: list[Row]) -> bool | None:
    statuses = {row.status for row in rows}
    return False if "hard_fail" in statuses else None if "not_evaluated" in statuses else True


def _mean_figure(runs: list[list[AgentFacts]], name: str) -> float | None:
    """Over the runs that recorded it for all of their traces."""
    totals = [fsum(own) for facts in runs if None not in (own := [getattr(each, name) for each in facts])]
    return fsum(totals) / len(totals) if totals else None
