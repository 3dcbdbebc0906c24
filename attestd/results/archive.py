"""The questions that the command line, the API and the page ask of stored results."""

from datetime import UTC, datetime

from attestd.results.records import Result, result_of
from attestd.results.statistics import RunSummary, Statistics, statistics_of, summary_of
from attestd.results.status import NotFound, Refused, status_named
from attestd.store.database import Transaction
from attestd.store.result_runs import Run, RunTable
from attestd.store.results import ResultTable, Stored, key_of
from attestd.wire.display import clip

LATEST = "latest"
MAX_PAGE = 10_000
_MAX_DIGITS = 18  # what a BIGINT is sure to hold


class Archive:
    """One owner's results, inside one transaction."""

    def __init__(self, db: Transaction, owner: str) -> None:
        self.runs = RunTable(db, owner)
        self.results = ResultTable(db, owner)

    def run(self, run_id: str) -> Run:
        if found := self.runs.by_id(run_id):
            return found
        if run_id == LATEST and (newest := self.runs.newest(1)):
            return newest[0]
        raise NotFound("no run is stored" if run_id == LATEST else f"no run has the id {clip(run_id, 100)!r}")

    def stored(self, result_id: int) -> Stored:
        if found := self.results.get(result_id):
            return found
        raise NotFound(f"no result has the id {result_id}")

    def result(self, result_id: int) -> Result:
        return result_of(self.stored(result_id))

    def find(
        self,
        limit: int,
        run_id: str | None = None,
        status: str | None = None,
        test_id: str | None = None,
        before: int | None = None,
    ) -> list[Result]:
        """Newest first."""
        found = self.results.find(
            _checked_limit(limit),
            run=None if run_id is None else self.run(run_id).seq,
            status=None if status is None else status_named(status),
            test_key=None if test_id is None else key_of(test_id),
            before=before,
        )
        return [result_of(stored) for stored in found]

    def run_summaries(self, limit: int) -> list[RunSummary]:
        return [summary_of(run) for run in self.runs.newest(_checked_limit(limit))]

    def statistics(self, run_id: str | None = None, since: str | None = None) -> Statistics:
        if run_id is None:
            return statistics_of(self.runs.totals(None if since is None else _seconds(since)))
        if since is not None:
            raise Refused("ask for one run or for a period, not both")
        return summary_of(self.run(run_id))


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
