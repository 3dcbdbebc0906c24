"""The results page: plain HTML and forms, with no script."""

from starlette.responses import Response

from attestd.results import trends
from attestd.results.statistics import RunSummary
from attestd.results.status import NotFound
from attestd.web.alignment import aligned, with_expected_calls
from attestd.web.calls import Call, route
from attestd.web.comparing import comparison_of
from attestd.web.filters import FILTERS, filters_of
from attestd.web.replies import apologise, render
from attestd.web.reviewing import draft_of

_RUNS_A_PAGE = trends.WINDOW
# "Show more" lengthens a run's list up to the most, and after that goes on to a new page.
_FIRST_RESULTS = 50
_MORE_RESULTS = 200
_MOST_RESULTS = 2050
_TRACES_A_PAGE = 5
_RUNS_TO_CHOOSE = 100


def _overview(call: Call) -> Response:
    before, project = call.count("before"), call.request.query_params.get("project")
    found = call.results.runs(_RUNS_A_PAGE + 1, project, before)
    is_first = bool(found) and before is None
    return render(
        call.request,
        "overview",
        project=project,
        projects=call.results.projects(),
        runs=found[:_RUNS_A_PAGE],
        changes=call.results.changes(found[0].test_run_id) if is_first else None,
        trends=[trend for trend in call.results.trends(project) if len(trend.runs) > 1] if is_first else [],
        totals=call.results.totals(),
        has_newer=before is not None,
        has_older=len(found) > _RUNS_A_PAGE,
    )


def _run(call: Call) -> Response:
    run, query = call.results.run_numbered(call.id), call.request.query_params
    asked = {name: query[name] for name in FILTERS if query.get(name)}
    shown, start = min(call.count("shown") or _FIRST_RESULTS, _MOST_RESULTS), query.get("start")
    page = call.results.search(run.test_run_id, filters_of(asked), shown, start)
    can_grow = len(page.results) == shown < _MOST_RESULTS
    return render(
        call.request,
        "run",
        run=run,
        asked=asked,
        page=page,
        start=start,
        longer=shown + _MORE_RESULTS if can_grow else None,
        groups=call.results.groups(run.test_run_id),
        changes=call.results.changes(run.test_run_id),
    )


def _compare(call: Call) -> Response:
    results, other, comparison = call.results, None, None
    run = results.run_numbered(call.id)
    if run_id := call.request.query_params.get("id", "").strip():
        other = results.run(run_id)
    elif number := call.count("other"):
        other = results.run_numbered(number)
    choices = [each for each in results.runs(_RUNS_TO_CHOOSE, run.project) if each.number != run.number]
    if other:
        choices += [other] * (other not in choices)
        reports = [results.report(other.test_run_id)], [results.report(run.test_run_id)]
        comparison = comparison_of(*reports, _names_of(other, run))
    return render(call.request, "compare", run=run, other=other, choices=choices, comparison=comparison)


def _names_of(other: RunSummary, run: RunSummary) -> tuple[str, str]:
    """The first thing that tells the two apart."""
    names = [(other.project, run.project), (other.branch, run.branch), (other.commit[:7], run.commit[:7])]
    return next((pair for pair in names if all(pair) and pair[0] != pair[1]), ("the other run", "this run"))


def _result(call: Call) -> Response:
    result, first, whole = call.results.result(call.id), call.count("first") or 0, bool(call.count("whole"))
    timelines = call.results.timelines(call.id, first, _TRACES_A_PAGE + 1, whole)
    return render(
        call.request,
        "result",
        result=result,
        run=call.results.run(result.test_run_id),
        timelines=timelines[:_TRACES_A_PAGE],
        first=first,
        whole=whole,
        earlier=max(first - _TRACES_A_PAGE, 0),
        has_later=len(timelines) > _TRACES_A_PAGE,
        last_pass=call.results.last_passing(call.id) if result.original_status != "Pass" else None,
        draft=draft_of(call.request),
    )


def _beside(call: Call) -> Response:
    result, first = call.results.result(call.id), call.count("first") or 0
    # Whole, or the two would seem to differ wherever only one of them is cut.
    timelines, last_pass = call.results.timelines(call.id, first, 1, True), call.results.last_passing(call.id, True)
    if not (timelines and last_pass and last_pass.timeline):
        raise NotFound("This result and a passing one of the same test must both have a stored trace.")
    return render(
        call.request,
        "beside",
        result=result,
        run=call.results.run(result.test_run_id),
        passed=last_pass.result,
        passed_run=call.results.run(last_pass.result.test_run_id),
        pairs=aligned(last_pass.timeline.moments, timelines[0].moments, bool(call.count("whole"))),
        first=first,
    )


def _expected(call: Call) -> Response:
    result, first = call.results.result(call.id), call.count("first") or 0
    timelines = call.results.timelines(call.id, first, 1, True)
    if not (timelines and timelines[0].call_pairs):
        raise NotFound("This result has no stored trace whose calls differ from approved or expected ones.")
    pairs, run = with_expected_calls(timelines[0], bool(call.count("whole"))), call.results.run(result.test_run_id)
    return render(call.request, "beside", result=result, run=run, passed=None, pairs=pairs, first=first)


def _test(call: Call) -> Response:
    key, project = call.request.path_params["key"][:100], call.request.query_params.get("project")
    if not (results := call.results.history(key, project)):
        raise NotFound("There are no results for this test. They may have been pruned.")
    runs = {run_id: call.results.run(run_id) for run_id in {result.test_run_id for result in results}}
    return render(call.request, "test", results=results, runs=runs, history=trends.score_history(results))


def _flaky(call: Call) -> Response:
    project = call.request.query_params.get("project")
    tests, projects = call.results.unsteady_tests(project), call.results.projects()
    return render(call.request, "flaky", tests=tests, project=project, projects=projects, window=trends.WINDOW)


ROUTES = [
    route("GET", path, handler, apologise)
    for path, handler in [
        ("/", _overview),
        ("/flaky", _flaky),
        ("/runs/{id}", _run),
        ("/runs/{id}/compare", _compare),
        ("/tests/{key}", _test),
        ("/results/{id}", _result),
        ("/results/{id}/beside", _beside),
        ("/results/{id}/expected", _expected),
    ]
]
