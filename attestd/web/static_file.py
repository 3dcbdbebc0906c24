"""Reports as one HTML file, from the results page's templates.

Each test becomes the result that the store would hold, secrets taken out. Tests are then written out, failures first,
until a cap is reached. A browser must be able to open the file, however large the run.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import replace

from attestd.results.keeping import Redaction
from attestd.results.recording import assess, tests_with_rows, tests_without_an_entry
from attestd.results.records import result_of
from attestd.results.statistics import statistics_of
from attestd.results.status import STATUSES, counts_of
from attestd.results.timeline import Timeline, read_timeline, trace_marks
from attestd.store.result_runs import Counts
from attestd.store.results import Stored
from attestd.web.comparing import Comparison, comparison_of
from attestd.web.rendering import fill
from attestd.wire.limits import MIB
from attestd.wire.report import Report, TestRow
from attestd.wire.rows import Row
from attestd.wire.trace_room import Room

_TEXT_BYTES = 4096
_NO_MESSAGE = "The report does not hold the error's text. It is in the test runner's output."
_PAGE_BYTES = 8 * MIB
_MOST = {"tests": 1000, "assertions": 200, "traces": 5, "trace_steps": 500, "steps": 3000, "depth": 6, "mutants": 200}


class Mutant(Struct):
    id: str
    status: str
    description: str = ""


class Contract(Struct):
    type: str
    spec: dict[str, Any]


class Suggestion(Struct):
    mutant_id: str
    contract: Contract


class Operator(Struct):
    operator: str
    killed: int
    survived: int
    score: float | None = None


class Mutation(Struct):
    """What is shown of the file that `mutate` writes, ours or upstream's."""

    score: float | None
    mutants: list[Mutant] = []
    survivors_suggestions: list[Suggestion] = []
    operators: list[Operator] = []
    # Not from the file: whether it is known to belong to the reports.
    doubts: list[str] = []


class Written(Struct):
    html: str
    # Tests and failures count all that the reports have, and traces those on the page.
    tests: int
    failures: int
    traces: int


class _Test(Struct):
    stored: Stored
    entry: TestRow
    rows: list[Row]
    report: Report

    @property
    def has_failed(self) -> bool:
        return self.stored.entry.status == "Fail" or self.entry.outcome == "failed"


def static_file(reports: dict[str, Report], baseline: Sequence[Report], mutation: Mutation | None) -> Written:
    """`reports` are by the names of their files."""
    redaction = Redaction()
    tests = [test for report in reports.values() for test in _tests_of(report, redaction)]
    tests.sort(key=lambda test: (not test.has_failed, STATUSES.index(test.stored.entry.status)))
    writer = _Writer(redaction)
    shown = list(writer.sections(tests))
    statuses = Counter(test.stored.entry.status for test in tests)
    causes = Counter(title for test in tests for title in test.stored.entry.problems.split("\n") if title)
    # Rows may name a test that their report does not list.
    total = sum(len(it.tests) for it in reports.values()) + sum(test.entry.outcome == "unknown" for test in tests)
    html = fill(
        "static",
        _TEXT_BYTES,
        reports=reports,
        figures=statistics_of(sum((counts_of(*counted) for counted in statuses.items()), Counts())),
        unchecked=total - len(tests),
        causes=[(title, count) for title, count in causes.most_common(10) if count > 1],
        shown=shown,
        cut_traces=writer.cut_traces,
        comparison=_compared(baseline, [*reports.values()], redaction) if baseline else None,
        mutation=mutation and _without_secrets(mutation, redaction),
        most=_MOST,
    )
    return Written(html, total, sum(test.has_failed for test in tests), writer.traces)


def _without_secrets(mutation: Mutation, redaction: Redaction) -> Mutation:
    for mutant in mutation.mutants:
        mutant.description = redaction.text(mutant.description) if mutant.status == "survived" else ""
    for suggestion in mutation.survivors_suggestions:
        suggestion.contract.spec = redaction.redactor.value(suggestion.contract.spec)
    return mutation


def _compared(baseline: Sequence[Report], reports: Sequence[Report], redaction: Redaction) -> Comparison:
    comparison = comparison_of(baseline, reports, ("the baseline", "this run"))
    if found := comparison.difference:
        for change in *found.broken, *found.fixed:
            change.id, change.cause = redaction.name(change.id), change.cause and redaction.text(change.cause)
        for other in comparison.tool_changes:
            other.id = redaction.name(other.id)
        comparison.sentences = [*map(redaction.text, comparison.sentences)]
        for cells in comparison.figures:
            cells[0] = redaction.text(cells[0])
    return comparison


def _tests_of(report: Report, redaction: Redaction) -> Iterator[_Test]:
    waiting: dict[str, list[Row]] = {}
    # These traces show which secrets the diagnostics may quote.
    quoted, room = {row.trace_id for row in report.results if row.status != "pass"}, Room()
    redaction.learn({key: it for key, it in report.traces.items() if key in quoted and room.take(len(it), False)})
    # A test that crashed before its first check may be just why the run is red.
    paired = [*tests_with_rows(report, waiting, lambda test: test.outcome == "failed")]
    for test, rows in *paired, *tests_without_an_entry(waiting):
        if test.outcome == "failed" and not (rows or test.replay or test.message):
            test = replace(test, message=_NO_MESSAGE)
        yield _Test(Stored(0, 0, "", None, 0, "", assess(test, rows, redaction).entry), test, rows, report)


class _Writer:
    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction
        self._steps_left = _MOST["steps"]
        self._bytes_left = _PAGE_BYTES
        self.traces = self.cut_traces = 0

    def sections(self, tests: Sequence[_Test]) -> Iterator[Markup]:
        for place, test in enumerate(tests[: _MOST["tests"]]):
            # A test that does not fit with its traces may fit without them.
            for timelines in [*islice(self._timelines(test), _MOST["traces"])], []:
                if (size := len((html := self._section(test, place, timelines)).encode())) <= self._bytes_left:
                    break
            else:
                return
            self._bytes_left -= size
            self.traces += len(timelines)
            yield Markup(html)

    def _section(self, test: _Test, place: int, timelines: list[Timeline]) -> str:
        costs: dict[str, float] = {}
        for row in test.rows:
            costs[row.assertion_id] = costs.get(row.assertion_id, 0) + row.cost
        miss = test.entry.replay and test.entry.replay.miss
        return fill(
            "static_test",
            _TEXT_BYTES,
            result=result_of(test.stored),
            test=test.entry,
            miss=miss and self._redaction.text(miss),
            costs=costs,
            timelines=timelines,
            more_traces=len({row.trace_id for row in test.rows} & test.report.traces.keys()) - len(timelines),
            prefix=f"test-{place}",
            most=_MOST,
        )

    def _timelines(self, test: _Test) -> Iterator[Timeline]:
        for key, marks in trace_marks(test.stored).items():
            if not (self._steps_left and key in test.report.traces):
                continue
            for kept in self._redaction.traces({key: test.report.traces[key]}):
                most = min(_MOST["trace_steps"], self._steps_left)
                if timeline := read_timeline(key, kept.deflated, marks, most):
                    allowed = [step for step in timeline.moments if step.depth < _MOST["depth"]][:most]
                    self.cut_traces += len(allowed) < len(timeline.moments)
                    timeline.moments = allowed
                    self._steps_left -= len(timeline.moments)
                    yield timeline
