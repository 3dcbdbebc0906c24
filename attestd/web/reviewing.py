"""The page's review form."""

from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from attestd.results import editing
from attestd.results.reviews import MAX_AUTHOR_CHARACTERS, WHOLE_RESULT, Target
from attestd.results.status import NotFound
from attestd.results.submissions import NewReview
from attestd.store.results import key_of
from attestd.web.calls import Call, route
from attestd.web.replies import apologise, fields_of, link

# Only a name, so it does no harm that other servers on this machine get it too.
_AUTHOR_COOKIE = "attestd_author"
_YEAR_S = 365 * 86_400


def draft_of(request: Request) -> dict[str, str]:
    """What the form starts with: the text of a review that was not stored, and the name that was last used."""
    remembered = unquote(request.cookies.get(_AUTHOR_COOKIE, ""))[:MAX_AUTHOR_CHARACTERS]
    blank = {"metric": "", "comment": "", "author": remembered or editing.author_name(None)}
    return {name: request.query_params.get(name, "").strip() or value for name, value in blank.items()}


def _form(call: Call) -> dict[str, str]:
    call.request.state.typed = form = fields_of(call.body)
    return form


def _review(call: Call) -> Response:
    form, target = _form(call), WHOLE_RESULT
    if key := form.get("metric"):
        # By key, because a browser rewrites line ends and NULs in what a form sends.
        names = {key_of(name): name for name in call.results.result(call.id).metrics}
        target = Target("metric", names.get(key, key))
    sent = NewReview(form.get("status", ""), form.get("comment", ""), target, form.get("author"))
    return _back_to_result(call, call.results.add_review(call.id, sent).user.name)


def _undo(call: Call) -> Response:
    form, review_id = _form(call), call.request.path_params["review"]
    author = editing.author_name(form.get("author"))
    try:
        call.results.undo_reviews(call.id, review_id, author)
    except NotFound:
        # The second half of a double click finds it undone.
        if all(review.review_id != review_id for review in call.results.result(call.id).test_reviews.history):
            raise
    return _back_to_result(call, author, form.get("comment"))


def _back_to_result(call: Call, author: str, comment: str | None = None) -> Response:
    reply = RedirectResponse(link(call.request, "results", call.id, comment=comment), 303)
    reply.set_cookie(_AUTHOR_COOKIE, quote(author), _YEAR_S, httponly=True, samesite="strict")
    return reply


ROUTES = [
    route("POST", "/results/{id}/reviews", _review, apologise),
    route("POST", "/results/{id}/reviews/{review}/undo", _undo, apologise),
]
