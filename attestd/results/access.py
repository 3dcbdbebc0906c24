"""All that the commands, the API and the page read or write of stored results.

Each method is one transaction. Its arguments and its result can be encoded, so that it can be called from afar.
Methods raise Refused (or its kind NotFound), whose message is for the user, and StoreError.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Self

from attestd.results import editing, timeline
from attestd.results.archive import LATEST, Archive, Changes, Filters, Group, Page
from attestd.results.origin import Origin
from attestd.results.recording import Recorded, Recording
from attestd.results.records import Result, result_of
from attestd.results.retention import KEEP_ALL, Retention
from attestd.results.reviews import Review
from attestd.results.statistics import RunSummary, Statistics, summary_of
from attestd.results.status import NotFound
from attestd.results.stored_report import report_of
from attestd.results.submissions import NewReview, ReviewEdit, Submission
from attestd.results.summary import Digest, digest_of
from attestd.results.timeline import Beside, Timeline
from attestd.results.trends import WINDOW, Trend, Unsteady, suite_trends, unsteady_tests
from attestd.settings import Settings
from attestd.store.database import Database
from attestd.store.result_runs import Run, storable
from attestd.wire.report import Report


class Results:
    """One owner's results. A `run_id` may be `latest`, and a `project` of None means any."""

    def __init__(self, store: Database, owner: str, retention: Retention = KEEP_ALL) -> None:
        self._store = store
        self._owner = owner
        self._retention = retention

    @classmethod
    def of(cls, store: Database, owner: str, settings: Settings) -> Self:
        return cls(store, owner, Retention.of(settings))

    def projects(self) -> list[str]:
        """The empty name is that of runs whose project is not known."""
        with self._reading() as archive:
            return archive.runs.projects()

    def runs(self, limit: int, project: str | None = None, before: int | None = None) -> list[RunSummary]:
        """Newest first. `before` is a run's number."""
        with self._reading() as archive:
            return archive.run_summaries(limit, project, None if before is None else _numbered(archive, before))

    def run(self, run_id: str, project: str | None = None) -> RunSummary:
        with self._reading() as archive:
            return summary_of(archive.run(run_id, project))

    def run_numbered(self, number: int) -> RunSummary:
        with self._reading() as archive:
            return summary_of(_numbered(archive, number))

    def totals(self, since: str | None = None) -> Statistics:
        with self._reading() as archive:
            return archive.totals(since)

    def digest(self, run_id: str, project: str | None = None) -> Digest:
        with self._reading() as archive:
            return digest_of(archive, run_id, project)

    def report(self, run_id: str) -> Report:
        """The tests that used Attest and their rows, without reviews or traces."""
        with self._reading() as archive:
            return report_of(archive, run_id)

    def find(self, filters: Filters, limit: int, run_id: str | None = None, before: int | None = None) -> Page:
        """Newest first, in one run or in all. A page's `next` is the id to give as `before`."""
        with self._reading() as archive:
            return archive.find(filters, limit, run_id, before)

    def search(self, run_id: str, filters: Filters, limit: int, start: str | None = None) -> Page:
        """A run's failures, then its errors, then its passes. `start` is a page's `next`."""
        with self._reading() as archive:
            return archive.search(archive.run(run_id, filters.project), filters, limit, start)

    def groups(self, run_id: str, project: str | None = None) -> list[Group]:
        """What a run's first 50,000 failures and errors come from, the commonest first."""
        with self._reading() as archive:
            return archive.groups(archive.run(run_id, project))

    def changes(self, run_id: str) -> Changes:
        with self._reading() as archive:
            return archive.changes(archive.run(run_id))

    def trends(self, project: str | None = None) -> list[Trend]:
        with self._reading() as archive:
            return suite_trends(archive, project)

    def unsteady_tests(self, project: str | None = None) -> list[Unsteady]:
        with self._reading() as archive:
            return unsteady_tests(archive, project)

    def result(self, result_id: int) -> Result:
        with self._reading() as archive:
            return archive.result(result_id)

    def history(self, test_key: str, project: str | None = None) -> list[Result]:
        """A test's latest results in one project, oldest first. By default that is the project that stored it last."""
        with self._reading() as archive:
            if project is None:
                newest = archive.results.history(None, storable(test_key), 1)
                project = newest[0].project if newest else ""
            return [*map(result_of, archive.results.history(storable(project), storable(test_key), WINDOW))]

    def timelines(self, result_id: int, first: int = 0, count: int = 5, whole: bool = False) -> list[Timeline]:
        """Some of a result's traces, of which those with marks come first. `whole` leaves out no step or text."""
        with self._reading() as archive:
            return [*islice(timeline.timelines(archive, archive.stored(result_id), whole), first, first + count)]

    def last_passing(self, result_id: int, whole: bool = False) -> Beside | None:
        with self._reading() as archive:
            return timeline.last_passing(archive, archive.stored(result_id), whole)

    def create_result(self, sent: Submission) -> Result:
        with self._writing() as archive:
            return editing.create_result(archive, sent)

    def update_result(self, result_id: int, sent: Submission) -> Result:
        with self._writing() as archive:
            return editing.update_result(archive, result_id, sent)

    def add_review(self, result_id: int, sent: NewReview) -> Review:
        with self._writing() as archive:
            return editing.add_review(archive, result_id, sent)

    def edit_review(self, result_id: int, review_id: str, sent: ReviewEdit) -> Review:
        with self._writing() as archive:
            return editing.edit_review(archive, result_id, review_id, sent)

    def undo_reviews(self, result_id: int, which: str, author: str) -> list[Review]:
        """`which` is a review's id, `last` or `all`."""
        with self._writing() as archive:
            undone: list[Review] = []
            if which not in ("last", "all"):
                return editing.undo_review(archive, result_id, which, author)
            while (in_force := archive.result(result_id).test_reviews.reviews) and (which == "all" or not undone):
                undone += editing.undo_review(archive, result_id, in_force[-1].review_id, author)
            if not undone:
                raise NotFound(f"result {result_id} has no review to undo")
            return undone

    def import_report(self, report: Report, run_id: str | None, origin: Origin) -> Recorded:
        """Without a `run_id`, the report is a run of its own."""
        recording = Recording()
        recording.add_report(report)
        run_id = self.run(LATEST).test_run_id if run_id == LATEST else run_id
        return recording.save(self._store, self._owner, "import", run_id, self._retention, origin)

    @contextmanager
    def _reading(self) -> Iterator[Archive]:
        with self._store.read() as db:
            yield Archive(db, self._owner)

    @contextmanager
    def _writing(self) -> Iterator[Archive]:
        with self._store.write() as db:
            yield Archive(db, self._owner)
        self._retention.prune(self._store, self._owner)


def _numbered(archive: Archive, number: int) -> Run:
    if found := archive.runs.by_seq(number):
        return found
    raise NotFound("There is no such run. It may have been pruned.")
