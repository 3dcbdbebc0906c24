"""The HTTP API: JSON in and out."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from attestd.gate.json_input import parse_json
from attestd.results import editing
from attestd.results.status import Refused
from attestd.results.submissions import NewReview, ReviewEdit, Submission
from attestd.web.calls import Call, route
from attestd.web.filters import FILTERS, filters_of
from attestd.wire.display import clip, did_you_mean
from attestd.wire.limits import MAX_NESTING
from attestd.wire.values import nests_too_deeply

T = TypeVar("T")

_DEFAULT_LIMIT = 100


def _sent(call: Call, shape: type[T], noun: str) -> T:
    if nests_too_deeply(call.body):
        raise Refused(f"the body is nested deeper than {MAX_NESTING} levels")
    return parse_json(call.body, shape, "the body", noun)


def _filters(call: Call, *known: str) -> list[str | None]:
    """A misspelt filter must not widen the answer unnoticed."""
    asked = call.request.query_params
    for name in asked.keys() - {"token", *known}:
        raise Refused(f"unknown parameter {clip(name, 60)!r}{did_you_mean(name, known)}")
    return [asked.get(name) for name in known]


def _limit(call: Call) -> int:
    limit = call.count("limit")
    return _DEFAULT_LIMIT if limit is None else limit


def _list_results(call: Call) -> Response:
    run_id, *_ = _filters(call, "test_run_id", "test_id", *FILTERS, "limit", "before")
    page = call.results.find(filters_of(call.request.query_params), _limit(call), run_id, call.count("before"))
    reply = _json(page.results)
    # A search of very many results may stop early, so a short list does not show that nothing is left.
    if page.next is not None:
        reply.headers["Next-Before"] = page.next
    return reply


def _create_result(call: Call) -> object:
    return call.results.create_result(_sent(call, Submission, "test result"))


def _get_result(call: Call) -> object:
    return call.results.result(call.id)


def _update_result(call: Call) -> object:
    return call.results.update_result(call.id, _sent(call, Submission, "test result"))


def _list_reviews(call: Call) -> object:
    return call.results.result(call.id).test_reviews


def _add_review(call: Call) -> object:
    return call.results.add_review(call.id, _sent(call, NewReview, "review"))


def _edit_review(call: Call) -> object:
    review_id = call.request.path_params["review"]
    return call.results.edit_review(call.id, review_id, _sent(call, ReviewEdit, "review"))


def _undo_review(call: Call) -> object:
    author = editing.author_name(*_filters(call, "author"))
    review, *_ = call.results.undo_reviews(call.id, call.request.path_params["review"], author)
    return {"message": "The review was undone.", "review_id": review.review_id, "deleted_review": review}


def _list_runs(call: Call) -> object:
    _filters(call, "limit")
    return call.results.runs(_limit(call))


def _statistics(call: Call) -> object:
    run_id, since = _filters(call, "test_run_id", "since")
    if run_id is not None and since is not None:
        raise Refused("ask for one run or for a period, not both")
    return call.results.totals(since) if run_id is None else call.results.run(run_id)


def _json(document: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document), status, media_type="application/json")


def _answer(handler: Callable[[Call], object], call: Call) -> Response:
    return answer if isinstance(answer := handler(call), Response) else _json(answer)


def apologise(request: Request, status: int, cause: str) -> Response:
    return _json({"detail": cause}, status)


ROUTES = [
    route(method, path, partial(_answer, handler), apologise)
    for method, path, handler in [
        ("GET", "/test_results", _list_results),
        ("POST", "/test_results", _create_result),
        ("GET", "/test_results/{id}", _get_result),
        ("PUT", "/test_results/{id}", _update_result),
        ("GET", "/test_results/{id}/reviews", _list_reviews),
        ("POST", "/test_results/{id}/reviews", _add_review),
        ("PUT", "/test_results/{id}/reviews/{review}", _edit_review),
        ("DELETE", "/test_results/{id}/reviews/{review}", _undo_review),
        ("GET", "/test_runs", _list_runs),
        ("GET", "/stats", _statistics),
    ]
]
