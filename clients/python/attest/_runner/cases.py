"""The `attest_cases` marker: a test for each row of a file, and a pass rate over them.

A failing case is first marked as an expected failure, in the process that ran it, so that it stops nothing. The
process that sees every report, which under xdist is the controller, makes it a failure again if its set can no
longer reach the minimum. At the end, a set that has not reached it fails the run.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import pytest

from attest._runner.markers import BadMarker, cases_options
from attest._runner.run_log import CASE, LoggedTest
from attest._scope import Scope
from attestd.files import FileProblem, read_bytes
from attestd.gate.pass_rate import CaseCounts, judge_cases
from attestd.runs.case_file import MAX_FILE_BYTES, CaseFile, read_cases
from attestd.wire.display import clip

_ID_MARKER = "attest_case_id"
_LONGEST_MESSAGE = 2000


@dataclass
class CaseSet:
    name: str
    min_pass_rate: float | None
    # Those that are to run, in order.
    items: list[pytest.Function] = field(default_factory=list)


@dataclass
class Member:
    id: str
    set: CaseSet
    place: int


MEMBER = pytest.StashKey[Member]()


def parametrize(metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
    try:
        options = cases_options(marker)
        if "case" not in metafunc.fixturenames:
            raise BadMarker("a test with attest_cases takes each row as its argument `case`")
        path = metafunc.definition.path.parent / options.file
        file = CaseFile(str(options.file), read_bytes(path, MAX_FILE_BYTES), options.id, options.encoding)
        cases = read_cases(file).cases
    except (BadMarker, FileProblem) as mistake:
        raise pytest.fail.Exception(f"{metafunc.definition.name}: {mistake}", pytrace=False) from None
    mark = getattr(pytest.mark, _ID_MARKER)
    metafunc.parametrize("case", [pytest.param(case.values, id=case.id, marks=mark(case.id)) for case in cases])


def group(items: list[pytest.Item]) -> None:
    """Each value of a test's other parameters, such as each model, has a set of its own."""
    sets: dict[str, CaseSet] = {}
    for item in items:
        if (own := item.get_closest_marker(_ID_MARKER)) and isinstance(item, pytest.Function):
            case_id, whole = own.args[0], item.callspec.id
            written = case_id if whole.endswith(case_id) else case_id.encode("unicode_escape").decode()
            others = whole.removesuffix(written).removesuffix("-")
            name = f"{item.parent and item.parent.nodeid}::{item.originalname}" + (others and f"[{others}]")
            if name not in sets:
                sets[name] = CaseSet(name, cases_options(next(item.iter_markers("attest_cases"))).min_pass_rate)
            item.stash[MEMBER] = Member(case_id, sets[name], len(sets[name].items))
            sets[name].items.append(item)


def following(item: pytest.Item, most: int) -> list[pytest.Function]:
    """The next cases of the item's set, up to one that has other markers, since these may skip it."""
    member, found = item.stash[MEMBER], []
    for other in member.set.items[member.place + 1 : member.place + 1 + most]:
        if _markers_of(other) != _markers_of(item):
            break
        found.append(other)
    return found


def _markers_of(item: pytest.Item) -> list[str]:
    return [marker.name for marker in item.iter_markers()]


def describe(
    item: pytest.Item, scope: Scope, report: pytest.TestReport, error: BaseException | None, strict: bool
) -> None:
    """Puts on the report what `attestd.runs.cases.RecordedCase` holds."""
    if (member := item.stash.get(MEMBER, None)) is None or (report.when == "teardown" and report.passed):
        return
    rate = member.set.min_pass_rate
    case: dict[str, Any] = {"set": member.set.name, "id": member.id, "min_pass_rate": rate}
    case["total"] = len(member.set.items)
    if error is not None:
        kind = "" if isinstance(error, pytest.fail.Exception | pytest.skip.Exception) else f"{type(error).__name__}: "
        case["message"] = clip(f"{kind}{error}", _LONGEST_MESSAGE).encode(errors="replace").decode()
    if rate is not None and report.failed and error and error is scope.failure and _was_checked(scope, strict):
        case["tolerated"] = True
        report.outcome, report.wasxfail = "skipped", f"failed, where {rate * 100:g}% of the cases must pass"
    setattr(report, CASE, case)


def _was_checked(scope: Scope, strict: bool) -> bool:
    """A broken check, or one that strict mode fails for want of evidence, says nothing about the agent."""
    results = scope.attempt.results() if scope.attempt else []
    is_broken = any(row.failure_class == "spec_error" for result in results for row in result.assertion_results)
    return not is_broken and not (strict and any(result.outcome() == "skip" for result in results))


class Tolerance:
    """In the process that sees every report."""

    def __init__(self) -> None:
        self._failed: dict[str, set[str]] = defaultdict(set)

    def review(self, report: pytest.TestReport) -> None:
        case = getattr(report, CASE)
        if not (report.failed or case.get("tolerated")):
            return
        (failed := self._failed[case["set"]]).add(report.nodeid)
        counts = CaseCounts(case["min_pass_rate"], failed=len(failed), total=case["total"])
        if case.get("tolerated") and judge_cases(counts).outcome == "missed":
            del case["tolerated"], report.wasxfail
            report.outcome = "failed"

    def end(self, tests: list[LoggedTest]) -> bool:
        """Returns False if a set that evaluated anything has not reached its minimum. It then tolerates no failure."""
        sets: dict[str, list[tuple[LoggedTest, dict[str, Any]]]] = defaultdict(list)
        for test in tests:
            if test.case and test.case["min_pass_rate"] is not None:
                test.outcome = "failed" if test.case.get("tolerated") else test.outcome
                sets[test.case["set"]].append((test, test.case))
        holds = True
        for members in sets.values():
            first, outcomes = members[0][1], Counter(test.outcome for test, _ in members)
            verdict = judge_cases(CaseCounts(first["min_pass_rate"], total=first["total"], **outcomes))
            if verdict.outcome in ("missed", "open"):
                holds = False
                for _, case in members:
                    case.pop("tolerated", None)
        return holds
