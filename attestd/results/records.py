"""A stored result, as every surface shows it."""

from typing import Any, cast

import msgspec
from msgspec import Struct

from attestd.results.reviews import WHOLE_RESULT, Review, deciding, iso_time, overridden, precedence_notice
from attestd.results.status import Status, has_http_error
from attestd.store.result_terms import title_of
from attestd.store.results import Stored

REFERENCES = ("test_configuration_id", "prompt_id", "user_id", "organization_id")
_STATES = ("fail", "not evaluated", "soft fail", "pass")


class Annex(Struct, omit_defaults=True):
    """What is stored with a result besides its metrics."""

    runner_outcome: str | None = None
    test_output: Any = None
    explicit_status: Status | None = None
    # Another system's ids, kept as they were given.
    references: dict[str, str] = {}
    # The order in which they apply. Undone ones stay.
    reviews: list[Review] = []
    updated_at: str | None = None
    # That of the test's first row, or "" if it evaluated nothing.
    input_hash: str | None = None
    runner_message: str | None = None


class Reviews(Struct):
    metadata: dict[str, object]
    # Those in force.
    reviews: list[Review]
    history: list[Review]


class Result(Struct):
    id: int
    test_run_id: str
    test_id: str
    name: str
    file: str
    line: int
    status: Status
    status_id: str
    # Without reviews.
    original_status: Status
    # The status was given as `status_id`, not worked out from the metrics.
    status_override: bool
    runner_outcome: str | None
    test_metrics: dict[str, Any]
    test_output: Any
    test_reviews: Reviews
    last_review: Review | None
    matches_review: bool
    review_summary: dict[str, Review]
    test_configuration_id: str | None
    prompt_id: str | None
    user_id: str | None
    organization_id: str | None
    created_at: str
    updated_at: str
    project: str
    # Stands for `test_id` in addresses.
    test_key: str
    # Why the runner failed the test, where that was not one of its checks.
    runner_message: str | None
    # Set while a review of the whole result keeps reviews of metrics from changing the status.
    review_notice: str | None

    def title(self, name: str) -> str:
        """The assertion with this id, in words."""
        return title_of(name, self.metrics.get(name) or self.not_evaluated.get(name) or {})

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return self.test_metrics.get("metrics") or {}

    @property
    def not_evaluated(self) -> dict[str, dict[str, Any]]:
        return self.test_metrics.get("not_evaluated") or {}

    @property
    def assertions(self) -> list[tuple[str, str, dict[str, Any]]]:
        """(state, name, entry) for each metric and all that was not evaluated, those that need attention first."""
        found = [("not evaluated", name, entry) for name, entry in self.not_evaluated.items()]
        for name, metric in self.metrics.items():
            state = "fail" if not metric["is_successful"] else "soft fail" if metric.get("soft_failure") else "pass"
            found.append((state, name, metric))
        return sorted(found, key=lambda assertion: _STATES.index(assertion[0]))

    @property
    def problems(self) -> list[str]:
        """Why it did not pass, the weightiest cause first."""
        if self.status == "Pass":
            return []
        found = [
            _objection(self.review_summary[f"metric:{name}"])
            if "override" in metric
            else str(metric.get("reason") or f"{name} failed")
            for name, metric in self.metrics.items()
            if not metric["is_successful"]
        ]
        found += [
            f"not evaluated ({entry.get('reason') or 'no reason given'}): {entry.get('explanation') or name}"
            for name, entry in self.not_evaluated.items()
        ]
        if self.runner_message and not self.metrics:
            found.insert(0, self.runner_message)
        if has_http_error(self.test_output):
            found.insert(0, "the endpoint returned an HTTP error")
        if self.last_review:
            found.insert(0, _objection(self.last_review))
        return [*dict.fromkeys(found)] or [
            "the status was set explicitly" if self.status_override else "no assertion was evaluated"
        ]


def _objection(review: Review) -> str:
    return f"failed by {review.user.name}: {review.comments}"


def documents_of(stored: Stored) -> tuple[dict[str, Any], Annex]:
    """The `test_metrics` as they were written, and the annex."""
    return msgspec.json.decode(stored.entry.test_metrics), msgspec.json.decode(stored.entry.annex, type=Annex)


def result_of(stored: Stored) -> Result:
    entry, (test_metrics, annex) = stored.entry, documents_of(stored)
    in_force = [review for review in annex.reviews if review.undone_at is None]
    if in_force and test_metrics.get("metrics"):
        test_metrics["metrics"] = overridden(test_metrics["metrics"], in_force)
    by_target = deciding(in_force)
    last_review = by_target.get(WHOLE_RESULT)
    metadata: dict[str, object] = {"total_reviews": len(in_force), "original_status_id": entry.original_status.lower()}
    for latest in in_force[-1:]:
        metadata |= {
            "last_updated_at": latest.updated_at,
            "last_updated_by": latest.user,
            "latest_status": latest.status,
        }
    return Result(
        id=stored.id,
        test_run_id=stored.run_id,
        test_id=entry.test_id,
        name=entry.name,
        file=entry.file,
        line=entry.line,
        status=cast(Status, entry.status),
        status_id=entry.status.lower(),
        original_status=cast(Status, entry.original_status),
        status_override=annex.explicit_status is not None,
        runner_outcome=annex.runner_outcome,
        test_metrics=test_metrics,
        test_output=annex.test_output,
        test_reviews=Reviews(metadata, in_force, annex.reviews),
        last_review=last_review,
        matches_review=last_review is not None and last_review.status.name == entry.original_status,
        review_summary={f"{target.type}:{target.reference or ''}": review for target, review in by_target.items()},
        **{name: annex.references.get(name) for name in REFERENCES},
        created_at=iso_time(stored.ran_at),
        updated_at=annex.updated_at or iso_time(stored.ran_at),
        project=stored.project,
        test_key=entry.test_key,
        runner_message=annex.runner_message,
        review_notice=precedence_notice(in_force),
    )
