"""The results page: plain HTML and forms, with no script."""

from pathlib import Path
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Route

from attestd.results import editing, trends
from attestd.results.archive import Filters
from attestd.results.reviews import WHOLE_RESULT, Target
from attestd.results.status import STATUSES, NotFound, status_named
from attestd.results.submissions import NewReview
from attestd.store.results import key_of
from attestd.web.calls import Call, route
from attestd.web.rendering import link, render

_RUNS_A_PAGE = trends.WINDOW
# Of each status on a run's page, and then of one status on the pages that follow.
_FIRST_RESULTS = 25
_RESULTS_A_PAGE = 200


def _overview(call: Call) -> Response:
    before = call.count("before")
    found = call.results.runs(_RUNS_A_PAGE + 1, before=before)
    return render(
        call.request,
        "overview",
        runs=found[:_RUNS_A_PAGE],
        totals=call.results.totals(),
        has_newer=before is not None,
        has_older=len(found) > _RUNS_A_PAGE,
    )


def _run(call: Call) -> Response:
    run, asked = call.results.run_numbered(call.id), call.request.query_params.get("status")
    only = status_named(asked) if asked else None
    limit, sections = _RESULTS_A_PAGE if only else _FIRST_RESULTS, []
    for status in [only] if only else STATUSES:
        page = call.results.search(run.test_run_id, Filters(status), limit, f"{status}-{call.count('after') or 0}")
        sections.append((status, page.results, page.next is not None))
    return render(call.request, "run", run=run, sections=sections, only=only)


def _result(call: Call) -> Response:
    result, traces = call.results.result(call.id), call.results.timelines(call.id)
    return render(
        call.request,
        "result",
        result=result,
        run=call.results.run(result.test_run_id),
        timelines=traces,
        marked={
            name: (index, moment)
            for index, timeline in enumerate(traces)
            for moment in timeline.moments
            for name in moment.marks
        },
        author=editing.author_name(None),
    )


def _test(call: Call) -> Response:
    if not (results := call.results.history(call.request.path_params["key"][:100])):
        raise NotFound("There are no results for this test. They may have been pruned.")
    return render(call.request, "test", results=results, history=trends.score_history(results))


def _flaky(call: Call) -> Response:
    return render(call.request, "flaky", tests=call.results.unsteady_tests(), window=trends.WINDOW)


def _review(call: Call) -> Response:
    form = dict(parse_qsl(call.body.decode(errors="replace"), keep_blank_values=True))
    target = WHOLE_RESULT
    if key := form.get("metric"):
        # By key, because a browser rewrites line ends and NULs in what a form sends.
        names = {key_of(name): name for name in call.results.result(call.id).metrics}
        target = Target("metric", names.get(key, key))
    sent = NewReview(form.get("status", ""), form.get("comment", ""), target, form.get("author"))
    call.results.add_review(call.id, sent)
    return RedirectResponse(link(call.request, "results", call.id), 303)


def _undo(call: Call) -> Response:
    call.results.undo_reviews(call.id, call.request.path_params["review"], editing.author_name(None))
    return RedirectResponse(link(call.request, "results", call.id), 303)


def apologise(request: Request, status: int, cause: str) -> Response:
    return render(request, "problem", status, status=status, cause=cause)


ROUTES = [
    Route("/style.css", lambda request: FileResponse(Path(__file__).with_name("style.css"), media_type="text/css")),
    route("GET", "/", _overview, apologise),
    route("GET", "/flaky", _flaky, apologise),
    route("GET", "/runs/{id}", _run, apologise),
    route("GET", "/tests/{key}", _test, apologise),
    route("GET", "/results/{id}", _result, apologise),
    route("POST", "/results/{id}/reviews", _review, apologise),
    route("POST", "/results/{id}/reviews/{review}/undo", _undo, apologise),
]
