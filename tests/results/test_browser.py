"""The page in a real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gate.reports import case, place, report, row, save
from tests.results.runs import run_of
from tests.results.serving import serving

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
MARKUP = "</pre></title>\"'><img id=injected src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture
def page(cache_dir):
    """On the first page of this test's store. It must log no error and ask no other server for anything."""
    with serving(cache_dir) as ui, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[f"--{flag}" for flag in QUIET.split()])
        page, complaints, asked = browser.new_page(), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(ui.address)
        yield page
        browser.close()
    assert complaints == []
    assert all(url.startswith(str(ui.http.base_url)) for url in asked)


def figures(page):
    return [page.locator(f"[data-figure={name}]").inner_text() for name in ("rate", "passed", "failed", "errors")]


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
    page.locator("#flaky .name a").click()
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
    for next_link in ".button", ".row-link":
        check()
        page.locator(next_link).click()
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
