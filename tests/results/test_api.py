import socket

import httpx
import psutil
import pytest

from tests.results.serving import metrics

ODD_VALUES = [None, "x", [], {"a": 1}, 10**400, True, -1e300]
FOREIGN_MARK = {"original_value": True, "review_id": "of another result"}


def post(ui, **body):
    return ui.ok("POST", "/test_results", body)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"test_metrics": metrics(a=True, b=True)}, "Pass"),
        ({"test_metrics": metrics(a=True, b=True, c=False)}, "Fail"),
        ({"test_metrics": {"metrics": {"a": {"is_successful": False, "override": FOREIGN_MARK}}}}, "Fail"),
        ({"test_metrics": metrics()}, "Error"),
        ({"test_metrics": None}, "Error"),
        ({"test_configuration_id": "c"}, "Error"),
        ({"test_metrics": {**metrics(a=True), "not_evaluated": ["b"]}}, "Error"),
        ({"test_metrics": metrics(a=False), "test_output": {"error_type": "http_error"}}, "Error"),
        ({"test_metrics": metrics(a=True), "test_output": {"error": "down", "status_code": 503}}, "Error"),
        ({"test_metrics": metrics(a=True), "test_output": {"error": "down", "status_code": "404"}}, "Error"),
        ({"test_metrics": metrics(a=True), "test_output": {"error": "odd", "status_code": 200}}, "Pass"),
        (
            {"test_metrics": metrics(a=True), "test_output": {"conversation_summary": [{"error_type": "http_error"}]}},
            "Error",
        ),
    ],
)
def test_post_and_put_give_the_same_status(ui, body, status):
    created = post(ui, **body)
    assert (created["status"], created["status_override"]) == (status, False)
    other = post(ui, test_metrics=metrics(z=status != "Pass"))
    assert ui.ok("PUT", f"/test_results/{other['id']}", {"test_metrics": None, **body})["status"] == status


def test_an_explicit_status_is_marked_until_new_metrics_come(ui):
    created = post(ui, test_metrics=metrics(a=False), status_id="Passed")
    path = f"/test_results/{created['id']}"
    assert (created["status"], created["status_override"]) == ("Pass", True)
    assert ui.ok("PUT", path, {"test_output": "text"})["status_override"]
    updated = ui.ok("PUT", path, {"test_metrics": metrics(a=False)})
    assert (updated["status"], updated["status_override"], updated["test_output"]) == ("Fail", False, "text")


@pytest.mark.parametrize(
    "body",
    [
        *(b'{"test_metrics":{"metrics":{"m":%s}}}' % metric for metric in (b"true", b"null", b"{}", b"[]")),
        *(b'{"test_metrics":{"metrics":{"m":{"is_successful":%s}}}}' % flag for flag in (b'"false"', b"1", b"null")),
        b'{"test_metrics":{"metrics":[]}}',
        b'{"test_metrics":{"not_evaluated":3}}',
        b'{"test_metric":{}}',
        b'{"status_id":"pas"}',
        b'{"test_output":' + b"[" * 400 + b"]" * 400 + b"}",
        b"{",
        b"",
    ],
    ids=lambda body: body[:70].decode(),
)
def test_a_bad_result_is_refused_and_nothing_is_stored(ui, body):
    before = ui.ok("GET", "/stats")
    reply = ui.http.post("/test_results", content=body)
    assert reply.status_code == 422
    assert reply.json()["detail"]
    assert ui.ok("GET", "/stats") == before


def test_metric_reviews_overturn_and_a_whole_review_outranks_them(ui):
    result_id = post(ui, test_metrics=metrics(**{"Answer Relevancy": True, "Contextual Recall": False}))["id"]
    path = f"/test_results/{result_id}"
    whole = ui.review(result_id, "fail", author="Ann").json()
    metric = ui.review(result_id, "pass", "contextual-recall", author="Bob").json()
    seen = ui.ok("GET", path)
    assert (seen["status"], seen["matches_review"], seen["last_review"]) == ("Fail", True, whole)
    marker = seen["test_metrics"]["metrics"]["Contextual Recall"]["override"]
    assert (marker["original_value"], marker["overridden_by"]) == (False, "Bob")
    assert ui.ok("DELETE", f"{path}/reviews/{whole['review_id']}")["deleted_review"]["undone_at"]
    # Sending the reviewed metrics back does not make the review permanent.
    assert ui.ok("PUT", path, {"test_metrics": seen["test_metrics"]})["status"] == "Pass"
    ui.ok("DELETE", f"{path}/reviews/{metric['review_id']}")
    assert ui.ok("GET", path)["status"] == "Fail"
    assert ui.http.delete(f"{path}/reviews/{metric['review_id']}").status_code == 404
    assert ui.review(result_id, "pass", "recall").status_code == 422
    ui.review(result_id, "fail", "Answer Relevancy", author="Di")
    number = ui.ok("GET", "/stats", test_run_id=seen["test_run_id"])["number"]
    assert "failed by Di: looked at it" in ui.http.get(f"/runs/{number}?status=fail").text


def test_an_edit_is_kept_as_history_and_only_a_new_verdict_decides_anew(ui):
    result_id = post(ui, test_metrics=metrics(a=False))["id"]
    path = f"/test_results/{result_id}"
    first = f"{path}/reviews/" + ui.review(result_id, "fail").json()["review_id"]
    ui.review(result_id, "error", author="Bo")
    edited = ui.ok("PUT", first, {"comments": "again", "resolved": True, "author": "Cy"})
    assert (edited["resolved_by"], edited["revisions"][0]["comments"]) == ("Cy", "looked at it")
    assert ui.ok("GET", path)["last_review"]["comments"] == "looked at it"
    ui.ok("PUT", first, {"status_id": "pass"})
    assert ui.ok("GET", path)["status"] == "Pass"


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/test_results/999999", 404),
        ("/test_results/" + "9" * 40, 404),
        ("/stats?test_run_id=nope", 404),
        ("/stats?run=x", 422),
        ("/test_results?limit=many", 422),
        ("/runs/999999", 404),
        ("/tests/%00", 404),
        ("/?before=x", 422),
    ],
)
def test_bad_questions(ui, path, status):
    assert ui.http.get(path).status_code == status


def test_a_body_past_the_limit_is_refused(ui):
    assert ui.http.post("/test_results", content=b" " * (16 * 2**20 + 1)).status_code == 413


@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda value: str(value)[:10])
def test_the_page_shows_whatever_a_metric_holds(ui, value):
    members = (
        "score threshold reason type expected trace_id trace_node_path judge_metadata evaluated override explanation"
    )
    entry = dict.fromkeys(members.split(), value)
    sent = {"execution_time": value, "metrics": {"": {**entry, "is_successful": False}}, "not_evaluated": {"n": entry}}
    created = post(ui, test_metrics=sent, test_output=value, test_run_id="odd", test_id="odd")
    number = ui.ok("GET", "/stats", test_run_id="odd")["number"]
    page = ui.http.get(f"/results/{created['id']}")
    history = page.text.split('href="/tests/')[1].split("?")[0]
    assert [
        page.status_code,
        *(ui.http.get(path).status_code for path in (f"/runs/{number}", f"/tests/{history}")),
    ] == [200] * 3


@pytest.mark.parametrize(("method", "path"), [("GET", "/"), ("GET", "/stats"), ("POST", "/test_results")])
def test_the_token_the_host_and_the_origin_are_checked(ui, method, path):
    base = ui.http.base_url

    def status(token=ui.token, **headers):
        url = base.join(path).copy_set_param("token", token)
        return httpx.request(method, url, headers=headers, content=b"{}", trust_env=False).status_code

    assert status() == status(origin=f"http://127.0.0.1:{base.port}") == status(host=f"localhost:{base.port}") == 200
    assert status("") == status(ui.token[:-1]) == status("é") == 401
    assert status(host=f"example.test:{base.port}") == status(host="127.0.0.1:1") == 403
    assert status(origin="http://example.test") == status(origin="null") == status(origin="http://127.0.0.1:1") == 403


def test_it_listens_on_loopback_only(ui):
    servers = [child for child in psutil.Process().children() if child.cmdline()[-3:-2] == ["ui"]]
    assert [
        tuple(each.laddr) for server in servers for each in server.net_connections() if each.status == "LISTEN"
    ] == [("127.0.0.1", ui.http.base_url.port)]


def test_a_port_in_use_is_a_message(attestd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = attestd("ui", "--port", taken.getsockname()[1])
    assert done.returncode == 1
    assert done.stderr.startswith("attestd ui: cannot listen on port")


def test_a_repeated_metric_name_cannot_hide_a_failure(ui):
    body = '{"test_metrics": {"metrics": {"a": {"is_successful": false}, "a": {"is_successful": true}}}}'
    reply = ui.http.post("/test_results", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, "duplicate key 'a'" in reply.text) == (422, True)


def test_results_are_searched_and_filtered_as_on_a_runs_page(ui):
    slow = {"metrics": {"speed": {"is_successful": False, "reason": "Far too SLOW"}}}
    for name, found in {"pays": metrics(tone=True), "pays late": slow, "greets": metrics(tone=False)}.items():
        last = post(ui, test_run_id="searched", name=name, test_metrics=found)
    ui.review(last["id"], "fail")

    def names(**query):
        return [each["name"] for each in ui.ok("GET", "/test_results", test_run_id="searched", **query)]

    assert names(name="PAY") == ["pays late", "pays"]
    assert names(name="pay", status="fail") == names(text="too slow") == names(assertion="speed") == ["pays late"]
    assert (names(reviewed="yes"), names(reviewed=False), names(change="broken")) == (["greets"], names(name="pay"), [])
    first = ui.http.get("/test_results", params={"test_run_id": "searched", "name": "pay", "limit": 1})
    assert names(name="pay", before=first.headers["Next-Before"]) == ["pays"]
    for query in {"reviewed": "maybe"}, {"change": "broken"}, {"txet": "slow"}:
        assert ui.http.get("/test_results", params=query).status_code == 422
