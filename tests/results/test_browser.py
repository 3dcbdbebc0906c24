"""The page in a real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.gate.reports import case, place, report, row, save
from tests.results.browsing import MARKUP, figures
from tests.results.runs import run_of
from tests.results.serving import serving


@pytest.fixture
def page(visit, cache_dir, launch):
    """On the first page of this test's store."""
    with serving(cache_dir, launch=launch) as ui:
        yield visit(ui.address)


def test_from_a_failed_run_to_its_step_and_an_override(page, attestd, imported, results, tmp_path):
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    refund = {"type": "tool_call", "name": "refund", "args": {"order": "A-1"}}
    runs = [{"trace_id": f"refunds-{n}", "steps": [refund] * n, "output": {"message": "ok"}} for n in (1, 2)]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    once = {"id": "once", "type": "trace", "spec": {"check": "tool_cardinality", "tool": "refund", "max": 1}}
    suite = save(tmp_path / "suite.json", {"assertions": [once]})
    elsewhere = {"ATTEST_CACHE_DIR": tmp_path / "ci", "ATTEST_REPORT_TRACES": 1}
    attestd("check", "runs.jsonl", "--suite", suite, "--report", "report.json", **elsewhere)
    results("import", "report.json", ATTEST_REPORT_TRACES=1)

    page.reload()
    assert figures(page) == ["50%", "1", "1", "0"]
    page.get_by_role("link", name="See 1 failure").click()
    page.get_by_role("link", name="refunds-2").click()
    page.get_by_role("link", name="Step 1: refund").click()
    step = page.locator(".timeline .marked:target")
    expect(step).to_be_in_viewport()
    expect(step.locator("pre")).to_contain_text('"order": "A-1"')
    expect(page.locator(".marked")).to_have_count(1)

    page.get_by_label("Applies to").select_option(label="once (fail)")
    page.get_by_label("Comment").fill("The first call timed out.")
    page.get_by_label("Author").fill("Ann")
    page.get_by_label("Author").press("Enter")  # gives no verdict
    page.get_by_role("button", name="Mark as passed").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Reviewed, was Fail")
    expect(page.get_by_text("overturned by Ann")).to_be_visible()
    page.get_by_role("link", name="Runs").first.click()
    assert figures(page) == ["100%", "2", "0", "0"]
    assert results("stats")["corrected_tests"] == 1

    page.go_back()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("h1")).to_have_attribute("data-status", "Fail")
    assert results("stats")["failed"] == 1


def test_the_trend_flaky_tests_and_score_history(page, imported):
    for number, statuses in enumerate(["Pass Pass Pass Fail", "Fail Error Pass Fail", "Pass Pass Fail Fail"]):
        document = run_of(*statuses.split())
        for result in document["results"]:
            result["score"] = 0.9 if result["status"] == "pass" else 0.2
        imported(document, "--run", f"r{number}")
    page.reload()
    expect(page.locator("#trend .point")).to_have_count(3)
    page.get_by_role("link", name="Flaky tests").click()
    expect(page.locator("#flaky .name a")).to_have_text(["tests/test_x.py::test_0"])
    expect(page.locator("#changed .name a")).to_have_text(["tests/test_x.py::test_2"])
    page.set_viewport_size({"width": 360, "height": 640})
    assert all(link.bounding_box()["width"] > 24 for link in page.locator("main a").all())
    page.locator("#flaky .name a").click()
    expect(page.locator("svg a:not([tabindex='-1'])")).to_have_count(0)
    expect(page.locator("#scores .point")).to_have_class(["point pass", "point fail", "point pass"])


def test_markup_from_an_agent_or_a_reviewer_stays_text(page, imported):
    step = {"type": "tool_call", "name": MARKUP, "args": {MARKUP: MARKUP}, "result": MARKUP, "error": {"type": MARKUP}}
    trace = {"trace_id": MARKUP, "input": MARKUP, "steps": [step], "output": {"message": MARKUP}}
    texts = dict.fromkeys(["explanation", "type", "expected", "actual", "suggested_action", "trace_id"], MARKUP)
    for number, status in enumerate(["pass", "hard_fail"]):
        test = case(MARKUP, file=MARKUP)
        rows = [row(MARKUP, status, score=0.5, trace_node_path="output.message", **texts, **place(test))]
        imported(report(rows, [test], traces={MARKUP: trace}), "--run", f"{MARKUP}{number}", ATTEST_REPORT_TRACES=1)

    def check():
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("img, script, #injected")).to_have_count(0)

    page.reload()
    page.locator(".button").click()
    check()
    page.locator("#results .row-link").click()
    page.get_by_role("link", name="Beside the last pass").click()
    check()
    page.go_back()
    expect(page.locator(".marked pre")).to_have_text(MARKUP)
    page.get_by_label("Applies to").select_option(index=1)
    page.get_by_label("Author").fill(MARKUP)
    page.get_by_label("Comment").fill(MARKUP)
    page.get_by_role("button", name="Mark as failed").click()
    expect(page.locator(".comment")).to_have_text(MARKUP)
    for name in "Score history", "Flaky tests":
        check()
        page.get_by_role("link", name=name).click()
    check()


def test_a_run_is_searched_grouped_and_lengthened(page, imported):
    imported(run_of(*["Pass"] * 60, "Fail"), "--run", "before")
    document = run_of("Fail", "Fail", *["Pass"] * 59)
    document["results"].append(row("b", "hard_fail", explanation="too slow", **place(document["tests"][1])))
    imported(document, "--run", "after")
    page.reload()
    names = page.locator("#results .row-link")
    page.get_by_role("link", name="1 fixed").click()
    expect(names).to_have_text(["test_60"])
    page.get_by_role("link", name="Clear").click()
    expect(page.locator("#results .tag")).to_have_text(["newly broken"] * 2)
    expect(page.locator("#results tr", has_text="too slow").locator(".problem")).to_have_text(["a failed", "too slow"])
    expect(names).to_have_count(50)
    page.get_by_role("link", name="Show more").click()
    expect(names).to_have_count(61)
    expect(names.nth(49)).to_be_in_viewport()

    expect(page.locator("#groups .tally")).to_have_text(["2", "1"])
    page.locator("#groups").get_by_role("link", name="b").click()
    expect(names).to_have_text(["test_1"])
    page.get_by_label("Assertion").select_option("")
    page.get_by_label("Name", exact=True).fill("TEST_1")
    page.get_by_label("Status").select_option("pass")
    page.get_by_label("Reviewed").select_option("no")
    page.get_by_role("button", name="Find").click()
    expect(names).to_have_text([f"test_1{n}" for n in range(10)])
    page.get_by_label("Search").fill("slow")
    page.get_by_label("Search").press("Enter")
    expect(page.get_by_text("No result matches.")).to_be_visible()


def test_every_step_text_and_trace_can_be_reached(page, imported):
    steps = [{"type": "tool_call", "name": f"tool{n}", "result": "x"} for n in range(300)]
    steps[1]["result"] = "word " * 1000 + "the end"
    traces = {f"t{n}": {"trace_id": f"t{n}", "steps": steps[: 300 if n == 0 else 1]} for n in range(6)}
    paths = {"trace_node_path": "steps[280]", "other_paths": [f"steps[{n}]" for n in range(281, 286)]}
    reason = json.dumps({f"key{n}": "value" for n in range(1000)})
    rows = [row("a", "hard_fail", explanation=reason, trace_id=key, **paths, **place(case())) for key in traces]
    imported(report(rows, [case(outcome="failed")], traces=traces), ATTEST_REPORT_TRACES=1)
    page.goto(page.url.replace("/?", "/results/1?"))
    expect(page.locator(".marked")).to_have_count(6)
    expect(page.locator(".jumps a")).to_have_count(6)
    assert page.locator(".assertion").bounding_box()["height"] < 300
    page.locator(".folded summary").click()
    expect(page.locator(".folded pre")).to_have_text(reason)

    page.get_by_role("link", name="Show them").click()
    expect(page.get_by_text("tool150")).to_be_visible()
    page.go_back()
    page.get_by_text("tool1", exact=True).click()
    page.get_by_role("link", name="Show the whole text").click()
    expect(page.get_by_text("word the end")).to_be_visible()
    page.get_by_role("link", name="More traces").click()
    expect(page.locator(".trace h2")).to_have_text(["Trace 6"])


def test_a_review_survives_a_double_click_a_refusal_and_a_restart(visit, imported, cache_dir, launch):
    imported(run_of("Fail"))
    with serving(cache_dir, launch=launch) as ui:
        page = visit(ui.address.replace("/?", "/results/1?"), refusals=["401", "401", "422"])
        page.get_by_label("Author").fill("Änn")
        page.get_by_label("Comment").fill("Fine.")
        page.get_by_role("button", name="Mark as passed").dblclick()
        expect(page.locator(".review")).to_have_count(1)
        expect(page.get_by_label("Author")).to_have_value("Änn")
        page.get_by_label("Applies to").select_option(label="a (fail)")
        page.get_by_label("Comment").fill("Long\nthoughts & more")
    with serving(cache_dir, ui.http.base_url.port, launch) as restarted:
        page.get_by_role("button", name="Mark as failed").click()
        for address in ui.address, restarted.address:
            expect(page.get_by_label("Your review")).to_have_value("Long\nthoughts & more")
            assert restarted.token not in page.content()
            page.get_by_label("New address").fill(address)
            page.get_by_role("button", name="Back to the review").click()
        page.get_by_label("Author").fill(" ")
        page.get_by_role("button", name="Mark as failed").click()
        expect(page.get_by_text("a review needs an author")).to_be_visible()
        page.get_by_role("button", name="Back to the review").click()
        page.get_by_role("button", name="Mark as failed").click()
        expect(page.locator(".comment")).to_have_text(["Fine.", "Long\nthoughts & more"])
        expect(page.get_by_role("status")).to_contain_text("keeps the status at Pass")

        page.get_by_label("Author").fill("Bo")
        undo = page.get_by_role("button", name="Undo").first
        again = undo.get_attribute("formaction")
        undo.click()
        expect(page.locator(".undone")).to_contain_text("undone by Bo")
        expect(page.locator("h1")).to_have_attribute("data-status", "Fail")
        assert restarted.http.post(again).status_code == 303


LEFT_EDGES = """(element, words) => words.map((word) => {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
    while (texts.nextNode() && !texts.currentNode.data.includes(word));
    const start = texts.currentNode.data.indexOf(word);
    range.setStart(texts.currentNode, start);
    range.setEnd(texts.currentNode, start + word.length);
    return range.getBoundingClientRect().left;
})"""


def test_right_to_left_text_keeps_its_order_and_moves_nothing(page, imported):
    test, words = case("gnp\u202e.exe", "failed"), ["ORD-4821", "ההזמנה", "AB-7", "בוטלה"]
    sentence = " ".join(words)
    texts = {"explanation": f'the answer "{sentence}" lacks it', "actual": sentence}
    imported(report([row("a", "hard_fail", **texts, **place(test))], [test], simulated=True))
    page.goto(page.url.replace("/?", "/results/1?"))
    for element, from_the_left in [
        (page.locator(".facts dd").first, ["answer", *reversed(words), "lacks"]),
        (page.locator(".facts dd").last, words[::-1]),
        (page.locator("h1"), ["Fail", "gnp", "\\u202e", ".exe", "simulated"]),
    ]:
        edges = element.evaluate(LEFT_EDGES, from_the_left)
        assert edges == sorted(edges)
