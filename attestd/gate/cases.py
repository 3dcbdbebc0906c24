"""A report's sets of cases. Each is judged again here, since shards and reruns change the counts."""

from collections import Counter, defaultdict

from attestd.gate.pass_rate import CaseCounts, CasesVerdict, judge_cases
from attestd.wire.report import CaseRow, Report


def set_verdicts(report: Report) -> dict[str, CasesVerdict]:
    """Of the sets that have a minimum pass rate."""
    sets: dict[str, list[CaseRow]] = defaultdict(list)
    for case in _case_rows(report):
        sets[case.set] += [case] * (case.min_pass_rate is not None)
    return {name: judge_cases(_counts(cases)) for name, cases in sorted(sets.items()) if cases}


def set_minimums(report: Report) -> dict[str, float]:
    """In a set that names no minimum, every case must pass."""
    rates = {(case.set, 1.0 if case.min_pass_rate is None else case.min_pass_rate) for case in _case_rows(report)}
    return dict(sorted(rates))


def _case_rows(report: Report) -> list[CaseRow]:
    return [test.case for test in report.tests if test.case]


def _counts(cases: list[CaseRow]) -> CaseCounts:
    minimum, total = max(case.min_pass_rate or 0 for case in cases), max(case.total for case in cases)
    return CaseCounts(minimum, total=total, **Counter[str](case.outcome for case in cases))


def tolerated_tests(report: Report) -> set[str]:
    """The ids of the failed tests that their set's minimum pass rate excuses."""
    met = {name for name, verdict in set_verdicts(report).items() if verdict.outcome == "met"}
    excused = Counter(case.test_id for case in _case_rows(report) if case.tolerated and case.set in met)
    failed = Counter(test.test_id for test in report.tests if test.outcome == "failed") if excused else excused
    return {test_id for test_id, count in excused.items() if count == failed[test_id]}
