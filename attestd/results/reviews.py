"""Human reviews. They lie over a result's metrics and never rewrite them, so any of them can be undone."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from attestd.results.status import Refused, Status, status_named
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


def resolved_target(target: Target, metrics: Collection[str], not_evaluated: Collection[str]) -> Target:
    """With a metric's exact name, which may have been given as its slug."""
    name = target.reference
    if target.type != "metric":
        if name is not None:
            raise Refused("a review of the whole result takes no reference; use the target type 'metric'")
        return WHOLE_RESULT
    if name is None:
        raise Refused("a review of a metric needs the metric's name as its reference")
    matches = [name] if name in metrics else [known for known in metrics if _slug(known) == _slug(name) != ""]
    if len(matches) == 1:
        return Target("metric", matches[0])
    if name in not_evaluated:
        raise Refused(f"{clip(name, 100)!r} was not evaluated, so it is no metric; review the whole result instead")
    known = listing([clip(known, 100) for known in metrics]) or "none"
    raise Refused(f"unknown metric {clip(name, 100)!r}{did_you_mean(name, metrics)}; this result has: {known}")


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")


def deciding(reviews: Sequence[Review]) -> dict[Target, Review]:
    """For each target, the last review that was not undone."""
    return {review.target: review for review in reviews if review.undone_at is None}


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
