"""Writes to single results. Each ends by storing the status anew, together with the counts of its run."""

import getpass
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from attestd.results import reviews
from attestd.results.archive import Archive
from attestd.results.recording import add_terms, check_run_id
from attestd.results.records import REFERENCES, Annex, Result, documents_of, result_of
from attestd.results.reviews import WHOLE_RESULT, Review, Revision, Target, User, iso_time
from attestd.results.status import NotFound, Refused, Status, counts_of, determine_status, has_http_error, status_named
from attestd.results.submissions import NewReview, ReviewEdit, Submission, checked_metrics
from attestd.store.result_runs import Counts, RunFacts, storable
from attestd.store.results import Entry, Where, key_of
from attestd.wire.display import clip


class _Draft(Struct):
    entry: Entry
    test_metrics: dict[str, Any]
    annex: Annex

    def take(self, sent: Submission) -> None:
        if sent.test_metrics is not UNSET:
            review_ids = [review.review_id for review in self.annex.reviews]
            self.test_metrics = checked_metrics(sent.test_metrics or {}, review_ids)
            self.annex.explicit_status = self.entry.reported = None
        if sent.test_output is not UNSET:
            self.annex.test_output = sent.test_output
        if sent.status_id is not UNSET:
            self.annex.explicit_status = None if sent.status_id is None else status_named(sent.status_id)
        self.annex.references |= {name: given for name in REFERENCES if (given := getattr(sent, name))}
        entry = self.entry
        entry.test_id = storable(sent.test_id or entry.test_id)
        entry.name = storable(sent.name or entry.name or entry.test_id)
        entry.file = storable(sent.file or entry.file)
        entry.line = entry.line if sent.line is None else sent.line

    def status(self, applied: list[Review]) -> Status:
        if whole := reviews.deciding(applied).get(WHOLE_RESULT):
            return whole.status.name
        metrics = reviews.overridden(self.test_metrics.get("metrics") or {}, applied)
        return self.annex.explicit_status or determine_status(
            (metric["is_successful"] for metric in metrics.values()),
            bool(self.test_metrics.get("not_evaluated")),
            has_http_error(self.annex.test_output),
        )

    def settle(self) -> None:
        self.annex.updated_at = iso_time()
        entry = self.entry
        entry.test_key = key_of(entry.test_id)
        entry.status, entry.original_status = self.status(self.annex.reviews), self.status([])
        entry.test_metrics, entry.annex = msgspec.json.encode(self.test_metrics), msgspec.json.encode(self.annex)
        add_terms(entry)

    def counts(self) -> Counts:
        reviewed = bool(reviews.deciding(self.annex.reviews))
        corrected = self.entry.status != self.entry.original_status
        return replace(counts_of(self.entry.status), reviewed=int(reviewed), corrected=int(corrected))

    def target(self, asked: Target) -> Target:
        found = self.test_metrics
        return reviews.resolved_target(asked, found.get("metrics") or {}, found.get("not_evaluated") or {})

    def with_notice(self, review: Review) -> Review:
        notice = review.target != WHOLE_RESULT and reviews.precedence_notice(self.annex.reviews)
        return replace(review, notice=notice or UNSET)

    def review(self, review_id: str) -> Review:
        for review in self.annex.reviews:
            if review.review_id == review_id and review.undone_at is None:
                return review
        raise NotFound(f"this result has no review {clip(review_id, 60)!r} that is in force")


@contextmanager
def _editing(archive: Archive, result_id: int) -> Iterator[_Draft]:
    stored = archive.stored(result_id)
    draft = _Draft(stored.entry, *documents_of(stored))
    before = draft.counts()
    yield draft
    draft.settle()
    archive.results.replace(result_id, draft.entry)
    archive.runs.count(stored.run, draft.counts() + -before)


def create_result(archive: Archive, sent: Submission) -> Result:
    draft = _Draft(Entry("", "", "", sent.name or f"test-{secrets.token_hex(4)}", "", "", 0, b"", b""), {}, Annex())
    draft.take(sent)
    draft.settle()
    now = float(int(time.time()))
    run_id = sent.test_run_id or f"api-{iso_time(now)[:10]}"
    check_run_id(run_id)
    project = storable(sent.project or "")
    run = archive.runs.join(RunFacts(run_id, "api", now, project=project))
    archive.results.add(run, None, now, project, [draft.entry])
    archive.runs.count(run, draft.counts())
    [stored], _ = archive.results.find(Where(run, draft.entry.status), 1)
    return result_of(stored)


def update_result(archive: Archive, result_id: int, sent: Submission) -> Result:
    if sent.test_run_id and storable(sent.test_run_id) != archive.stored(result_id).run_id:
        raise Refused("a result cannot be moved to another run")
    if sent.project and storable(sent.project) != archive.stored(result_id).project:
        raise Refused("a result cannot be moved to another project")
    with _editing(archive, result_id) as draft:
        draft.take(sent)
    return archive.result(result_id)


def add_review(archive: Archive, result_id: int, sent: NewReview) -> Review:
    """Sending the review that already decides its target, as a double click does, adds nothing."""
    with _editing(archive, result_id) as draft:
        verdict, now = reviews.verdict_named(sent.status_id), iso_time()
        user, target = User(author_name(sent.author)), draft.target(sent.target)
        review = Review(secrets.token_hex(4), verdict, user, _comment(sent.comments), target, now, now)
        if (last := reviews.deciding(draft.annex.reviews).get(target)) and last.says_the_same(review):
            review = last
        else:
            draft.annex.reviews.append(review)
    return draft.with_notice(review)


def edit_review(archive: Archive, result_id: int, review_id: str, sent: ReviewEdit) -> Review:
    with _editing(archive, result_id) as draft:
        review, now, editor = draft.review(review_id), iso_time(), author_name(sent.author)
        was = Revision(review.status, review.comments, review.target, now, editor)
        review.status = was.status if sent.status_id is None else reviews.verdict_named(sent.status_id)
        review.comments = was.comments if sent.comments is None else _comment(sent.comments)
        review.target = was.target if sent.target is None else draft.target(sent.target)
        review.updated_at = now
        if decides_anew := (review.status, review.target) != (was.status, was.target):
            draft.annex.reviews.sort(key=lambda other: other is review)
        if decides_anew or review.comments != was.comments:
            review.revisions.append(was)
        if sent.resolved is not None:
            review.resolved = sent.resolved
            review.resolved_at, review.resolved_by = (now, editor) if sent.resolved else (None, None)
    return draft.with_notice(review)


def undo_review(archive: Archive, result_id: int, review_id: str, author: str) -> list[Review]:
    with _editing(archive, result_id) as draft:
        review = draft.review(review_id)
        # A store of format 1 can hold one review twice in a row, from a double click.
        rivals = [each for each in draft.annex.reviews if each.target == review.target and not each.undone_at]
        place = rivals.index(review)
        twins = [
            twin for side in (rivals[place::-1], rivals[place + 1 :]) for twin in takewhile(review.says_the_same, side)
        ]
        for twin in twins:
            twin.undone_at, twin.undone_by = iso_time(), author_name(author)
    return twins


def author_name(given: str | None) -> str:
    """By default, whoever is logged in."""
    if given is None:
        with suppress(KeyError, OSError, ImportError):
            given = getpass.getuser()
    return reviews.checked_text("unknown" if given is None else given, "an author", reviews.MAX_AUTHOR_CHARACTERS)


def _comment(text: str) -> str:
    return reviews.checked_text(text, "a comment", reviews.MAX_COMMENT_CHARACTERS)
