"""Human reviews. They lie over a result's metrics and never rewrite them, so any of them can be undone."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from attestd.results.status import Refused, Status, status_named
from attestd.store.result_terms import title_of
from attestd.wire.display import clip, did_you_mean, listing

MAX_COMMENT_CHARACTERS = 10_000
MAX_AUTHOR_CHARACTERS = 200


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["test_result", "test", "metric"] = "test_result"
    # A metric's name.
    reference: str | None = None


WHOLE_RESULT = Target()


class ReviewStatus(Struct):
    status_id: str
    name: Status


class User(Struct):
    name: str


class Revision(Struct):
    """What a review said until it was edited."""

    status: ReviewStatus
    comments: str
    target: Target
    replaced_at: str
    replaced_by: str


class Review(Struct):
    review_id: str
    status: ReviewStatus
    user: User
    comments: str
    target: Target
    created_at: str
    updated_at: str
    resolved: bool = False
    resolved_at: str | None = None
    resolved_by: str | None = None
    undone_at: str | None = None
    undone_by: str | None = None
    revisions: list[Revision] = []
    # Only in the answer to a write: why this review does not change the result's status.
    notice: str | UnsetType = UNSET

    def says_the_same(self, other: "Review") -> bool:
        said = attrgetter("status", "user", "comments", "target")
        return bool(said(self) == said(other))


def iso_time(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def verdict_named(status_id: str) -> ReviewStatus:
    """A reviewer has looked at the evidence, so whatever is not a pass is a failure."""
    return ReviewStatus("pass", "Pass") if status_named(status_id) == "Pass" else ReviewStatus("fail", "Fail")


def checked_text(text: str, noun: str, most: int) -> str:
    if not text.strip():
        raise Refused(f"a review needs {noun}")
    if len(text) > most:
        raise Refused(f"{noun} can be at most {most} characters long")
    return text.strip().replace("\r\n", "\n").encode(errors="replace").decode()


def resolved_target(target: Target, metrics: Mapping[str, Any], not_evaluated: Collection[str]) -> Target:
    """With a metric's exact name, which may have been given as its title, or as the slug of either."""
    name = target.reference
    if target.type != "metric":
        if name is not None:
            raise Refused("a review of the whole result takes no reference; use the target type 'metric'")
        return WHOLE_RESULT
    if name is None:
        raise Refused("a review of a metric needs the metric's name as its reference")
    titles = {known: title_of(known, metric) for known, metric in metrics.items()}
    matches = [name] if name in metrics else []
    matches = matches or [known for known in metrics if "" != _slug(name) in (_slug(known), _slug(titles[known]))]
    if len(matches) == 1:
        return Target("metric", matches[0])
    if matches:
        raise Refused(f"{clip(name, 100)!r} fits several metrics; name one of {listing(matches)}")
    if name in not_evaluated:
        raise Refused(f"{clip(name, 100)!r} was not evaluated, so it is no metric; review the whole result instead")
    known = listing([clip(known, 100) for known in titles.values()]) or "none"
    raise Refused(f"unknown metric {clip(name, 100)!r}{did_you_mean(name, metrics)}; this result has: {known}")


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")


def deciding(reviews: Sequence[Review]) -> dict[Target, Review]:
    """For each target, the last review that was not undone."""
    return {review.target: review for review in reviews if review.undone_at is None}


def precedence_notice(reviews: Sequence[Review]) -> str | None:
    """Says so if reviews of metrics are in force and cannot change the status."""
    by_target = deciding(reviews)
    if (whole := by_target.get(WHOLE_RESULT)) is None or len(by_target) == 1:
        return None
    return (
        f"{whole.user.name}'s review of the whole result ({whole.review_id}) keeps the status at {whole.status.name}. "
        "Reviews of single metrics change the status once that one is undone."
    )


def overridden(metrics: dict[str, Any], reviews: Sequence[Review]) -> dict[str, Any]:
    """The metrics as reviewers see them. One that was overturned says so under `override`."""
    seen = dict(metrics)
    for target, review in deciding(reviews).items():
        name, successful = target.reference, review.status.name == "Pass"
        if name is not None and name in metrics and metrics[name]["is_successful"] != successful:
            marker = {
                "original_value": not successful,
                "review_id": review.review_id,
                "overridden_by": review.user.name,
                "overridden_at": review.updated_at,
            }
            seen[name] = {**metrics[name], "is_successful": successful, "override": marker}
    return seen
