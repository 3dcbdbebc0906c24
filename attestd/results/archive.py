"""The questions that the command line, the API and the page ask of stored results."""

from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from attestd.results.records import Result, result_of
from attestd.results.statistics import RunSummary, Statistics, statistics_of, summary_of
from attestd.results.status import STATUSES, NotFound, Refused, status_named
from attestd.store.database import Transaction
from attestd.store.result_runs import Run, RunTable
from attestd.store.result_traces import TraceTable
from attestd.store.results import ResultTable, Stored, Where, key_of
from attestd.wire.display import clip

LATEST = "latest"
MAX_PAGE = 10_000
CHANGES = ("broken", "fixed")
# How far `run_before` looks.
_RUNS_BACK = 100
_MAX_DIGITS = 18  # what a BIGINT is sure to hold


class Filters(Struct, frozen=True):
    """Which results are wanted. All that is given must hold."""

    status: str | None = None
    # A part of the test's id or name, in any case.
    name: str = ""
    # The title of something that did not pass, as `Group.title` has it.
    assertion: str = ""
    reviewed: bool | None = None
    # A part of the name, of a review's comment, or of why it did not pass, in any case.
    text: str = ""
    # "broken" or "fixed", against the run before.
    change: str | None = None
    test_id: str | None = None
    project: str | None = None


class Page(Struct):
    results: list[Result]
    # Where the next page starts, if anything is left. A search of very many results can fill less than a page.
    next: str | None


class Group(Struct):
    title: str
    results: int


class Changes(Struct):
    """Ids of a run's results. Broken ones did not pass, and did in the run `before`; fixed ones the other way round."""

    before: RunSummary | None = None
    broken: set[int] = set()
    fixed: set[int] = set()

    def of(self, result_id: int) -> str | None:
        return "broken" if result_id in self.broken else "fixed" if result_id in self.fixed else None


class Archive:
    """One owner's results, inside one transaction."""

    def __init__(self, db: Transaction, owner: str) -> None:
        self.runs = RunTable(db, owner)
        self.results = ResultTable(db, owner)
        self.traces = TraceTable(db, owner)

    def run(self, run_id: str, project: str | None = None) -> Run:
        """`project` says whose the `latest` run is to be."""
        if found := self.runs.by_id(run_id):
            return found
        if run_id == LATEST and (newest := self.runs.newest(1, project=project)):
            return newest[0]
        raise NotFound("no run is stored" if run_id == LATEST else f"no run has the id {clip(run_id, 100)!r}")

    def stored(self, result_id: int) -> Stored:
        if found := self.results.get(result_id):
            return found
        raise NotFound(f"no result has the id {result_id}")

    def result(self, result_id: int) -> Result:
        return result_of(self.stored(result_id))

    def find(self, filters: Filters, limit: int, run_id: str | None = None, before: int | None = None) -> Page:
        run = None if run_id is None else self.run(run_id, filters.project)
        found, last = self.results.find(self._where(filters, run), _checked_limit(limit), before)
        return Page([*map(result_of, found)], None if last is None else str(last))

    def search(self, run: Run, filters: Filters, limit: int, start: str | None = None) -> Page:
        where, results = self._where(filters, run), list[Result]()
        first, _, after = (start or f"{STATUSES[0]}-0").partition("-")
        for status in STATUSES[STATUSES.index(status_named(first)) :]:
            if where.status in (None, status) and not (status == "Pass" and where.problem):
                room = _checked_limit(limit) - len(results)
                found, last = self.results.find(replace(where, status=status), room or 1, after=number(after))
                if not room and (found or last):
                    return Page(results, f"{status}-0")
                results += map(result_of, found)
                if last is not None:
                    return Page(results, f"{status}-{last}")
            after = "0"
        return Page(results, None)

    def groups(self, run: Run) -> list[Group]:
        counts = self.results.problems(run.seq)
        return [Group(title, counts[title]) for title in sorted(counts, key=lambda title: (-counts[title], title))]

    def run_before(self, run: Run) -> Run | None:
        """The project's last earlier run of the same suite, or else the last that has one of its tests."""
        facts = run.facts
        # Runs of format 1 have no project.
        earlier = self.runs.newest(_RUNS_BACK, run, facts.project) or self.runs.newest(_RUNS_BACK, run, "")
        same = [each for each in earlier if (each.facts.source, each.facts.suite) == (facts.source, facts.suite)]
        # Another suite of `check` asks other questions of the same records.
        candidates = same if facts.source == "check" else same + earlier
        return next((each for each in candidates if self.results.share_a_test(run.seq, each.seq)), None)

    def changes(self, run: Run) -> Changes:
        if (before := self.run_before(run)) is None:
            return Changes()
        return Changes(summary_of(before), *(self.results.changed(run.seq, change, before.seq) for change in CHANGES))

    def run_summaries(self, limit: int, project: str | None = None, before: Run | None = None) -> list[RunSummary]:
        return [summary_of(run) for run in self.runs.newest(_checked_limit(limit), before, project)]

    def totals(self, since: str | None = None) -> Statistics:
        return statistics_of(self.runs.totals(None if since is None else _seconds(since)))

    def _where(self, filters: Filters, run: Run | None) -> Where:
        change = None
        if filters.change is not None:
            if filters.change not in CHANGES or run is None:
                raise Refused("a change is broken or fixed, and needs a run")
            before = self.run_before(run)
            change = filters.change, before.seq if before else 0
        return Where(
            run.seq if run else None,
            None if filters.status is None else status_named(filters.status),
            None if filters.test_id is None else key_of(filters.test_id),
            filters.reviewed,
            filters.project,
            filters.name.strip(),
            filters.text.strip(),
            filters.assertion,
            change,
        )


def number(text: str) -> int:
    """An id or a count, as typed or as found in an address."""
    if not (text.isascii() and text.isdecimal() and len(text) <= _MAX_DIGITS):
        raise NotFound(f"{clip(text, 60)!r} is not a whole number of at most {_MAX_DIGITS} digits")
    return int(text)


def _checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_PAGE:
        raise Refused(f"the limit must be from 1 to {MAX_PAGE}")
    return limit


def _seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Refused(f"{clip(text, 60)!r} is not a date like 2026-11-05 or 2026-11-05T10:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
