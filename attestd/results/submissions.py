"""Results and reviews as they are sent to the API."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from attestd.results.reviews import Target
from attestd.results.status import Refused
from attestd.wire.display import clip
from attestd.wire.report import Count

Name = Annotated[str, Meta(min_length=1, max_length=2000)]


class Submission(Struct, forbid_unknown_fields=True):
    """In an update, what is left out stays as it is."""

    test_metrics: dict[str, Any] | UnsetType | None = UNSET
    test_output: Any = UNSET
    status_id: str | UnsetType | None = UNSET
    test_run_id: Name | None = None
    project: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    test_id: Name | None = None
    name: Name | None = None
    file: Name | None = None
    line: Count | None = None
    test_configuration_id: Name | None = None
    prompt_id: Name | None = None
    user_id: Name | None = None
    organization_id: Name | None = None


class NewReview(Struct, forbid_unknown_fields=True):
    status_id: str
    comments: str
    target: Target
    author: str | None = None


class ReviewEdit(Struct, forbid_unknown_fields=True):
    status_id: str | None = None
    comments: str | None = None
    target: Target | None = None
    resolved: bool | None = None
    author: str | None = None


def checked_metrics(test_metrics: dict[str, Any], review_ids: list[str]) -> dict[str, Any]:
    """As they are stored: without the marks of reviews, and with `not_evaluated` as an object.

    `review_ids` are the result's own reviews. Any other mark has no say in a verdict.
    """
    checked = dict(test_metrics)
    if (metrics := test_metrics.get("metrics")) is not None:
        if not isinstance(metrics, dict):
            raise Refused("test_metrics.metrics must be an object with a member for each metric")
        checked["metrics"] = {name: _checked_metric(name, metric, review_ids) for name, metric in metrics.items()}
    match test_metrics.get("not_evaluated"):
        case None:
            pass
        case list(names) if all(isinstance(name, str) for name in names):
            checked["not_evaluated"] = {name: {} for name in names}
        case dict(entries) if all(isinstance(entry, dict) for entry in entries.values()):
            pass
        case _:
            raise Refused("test_metrics.not_evaluated must be a list of names, or an object with an object for each")
    return checked


def _checked_metric(name: str, metric: object, review_ids: list[str]) -> dict[str, Any]:
    if not (isinstance(metric, dict) and isinstance(metric.get("is_successful"), bool)):
        raise Refused(f"the metric {clip(name, 100)!r} must be an object whose is_successful is true or false")
    checked = dict(metric)
    # Metrics that were read and are sent back must not make a review permanent.
    match checked.pop("override", None):
        case {"original_value": bool(original), "review_id": review_id} if review_id in review_ids:
            checked["is_successful"] = original
    return checked
