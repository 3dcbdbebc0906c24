"""What real pytest, Vitest and `check` runs look like in a real Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.gate.test_end_to_end import NODE_MODULES
from tests.results.browsing import figures
from tests.results.serving import serving
from tests.results.test_explanations import check
from tests.support.engine import ENGINE, isolated_environment
from tests.support.provider import ScriptedProvider, scores

PYTEST_SUITE = """
    BROKEN = os.environ["ATTEST_BRANCH"] != "main"
    def test_refund(attest):
        run = TraceBuilder("desk").add_tool_call("lookup", {"order": "A1"}, "found")
        run.add_tool_call("refund", {"order": "A1", "amount": 100 if BROKEN else 10}, "sent")
        attest.evaluate(expect(run.set_output(message="done").build()).matches_approved())
    def test_tone(attest):
        attest.evaluate(expect(said("go away" if BROKEN else "sorry")).passes_judge("Is kind", threshold=0.7))
    def test_crashes(attest):
        {} ["total"] if BROKEN else attest.evaluate(expect(said()).output_contains("refund"))
"""
VITEST_SUITE = """
import { attestExpect, TraceBuilder } from "@attest-ai/core";
import { evaluate, trials } from "@attest-ai/vitest";
import { it } from "vitest";

let count = 0;
it("ships", { timeout: 120_000 }, () =>
  trials(() => {
    const message = ++count === 3 ? "no idea" : "parcel sent";
    return evaluate(attestExpect(new TraceBuilder("agent").setOutput({ message }).build()).outputContains("parcel"));
  }, { n: 4, minPassRate: 1 }));
it("crashes", () => { throw new TypeError("no parcel"); });
"""


def test_a_pytest_run_through_the_daemon_leads_to_each_cause(visit, run_pytest, start_daemon, socket_path, tmp_path):
    with ScriptedProvider(scores(0.9), scores(0.2, "It is rude.")) as provider:
        start_daemon(**provider.environment())
        run_pytest(PYTEST_SUITE, "--attest-approve", ATTEST_SOCKET=socket_path, ATTEST_BRANCH="main")
        run_pytest(None, ATTEST_SOCKET=socket_path, ATTEST_BRANCH="fix")
    with serving(tmp_path / "no store", ATTEST_SOCKET=socket_path) as ui:
        page = visit(ui.address)
        expect(page.locator("h1")).to_contain_text("· fix")
        assert figures(page) == ["0% (2 of 3 decided)", "0", "2", "1"]
        page.get_by_role("link", name="3 newly broken").click()
        run = page.url
        assert "a2_" not in page.inner_text("main")

        page.get_by_role("link", name="Compare").click()
        expect(page.locator("#verdict")).to_contain_text("100.0% → 0.0%")
        expect(page.locator("#verdict tr", has_text="Is kind")).to_contain_text("-0.700")
        expect(page.locator("#broken")).to_contain_text("refund differs in amount")
        page.get_by_role("link", name="test_crashes").click()
        page.get_by_role("link", name="test_crashes").click()
        expect(page.locator(".crash")).to_contain_text("KeyError: 'total'")

        page.goto(run)
        page.get_by_role("link", name="test_refund").click()
        expect(page.locator(".assertion .said")).to_have_text('calls_match ["refund"]')
        page.get_by_role("link", name="Beside the last pass").click()
        expect(page.locator("#differences")).to_have_text("1 different")
        expect(page.locator("mark")).to_have_text(['"amount": 10', '"amount": 100'])

        page.goto(run)
        page.get_by_role("link", name="test_tone").click()
        expect(page.locator(".assertion")).to_contain_text("score 0.2, needs 0.7")
        expect(page.locator(".assertion")).to_contain_text("It is rude.")
        page.get_by_role("link", name="Score history").click()
        expect(page.locator("#scores h2")).to_contain_text("Is kind")
        expect(page.locator("#scores .point")).to_have_class(["point pass", "point fail"])


@pytest.mark.skipif(not (NODE_MODULES / "@attest-ai/vitest/dist").is_dir(), reason="the TypeScript client is not built")
def test_a_vitest_run_shows_its_failed_trial_and_its_crash(visit, tmp_path, cache_dir):
    (tmp_path / "node_modules").mkdir()
    for package in ("vitest", "@attest-ai"):
        (tmp_path / "node_modules" / package).symlink_to(NODE_MODULES / package)
    (tmp_path / "agent.test.mjs").write_text(VITEST_SUITE)
    command = ["node", NODE_MODULES / "vitest/vitest.mjs", "run", "--reporter=@attest-ai/vitest/reporter"]
    subprocess.run(command, cwd=tmp_path, env=isolated_environment(cache_dir, ATTEST_ENGINE_PATH=ENGINE))
    with serving(cache_dir) as ui:
        page = visit(ui.address)
        page.get_by_role("link", name="See 1 failure and 1 error").click()
        expect(page.locator("[data-status=Error]")).to_contain_text("TypeError: no parcel")
        page.get_by_role("link", name="ships").click()
        expect(page.locator(".assertion")).to_contain_text("passed 3 of 4")
        expect(page.locator(".trace").first.locator(".marked pre")).to_have_text("no idea")


def test_projects_stay_apart_in_postgresql(visit, attestd, postgres_url, tmp_path, cache_dir):
    for project, answer in ("shop", "yes!"), ("bank", "yes!"), ("shop", "no"):
        check(attestd, tmp_path, {"flex-1": answer}, ATTEST_STORE_URL=postgres_url, ATTEST_PROJECT=project)
    with serving(cache_dir, ATTEST_STORE_URL=postgres_url) as ui:
        page = visit(ui.address)
        expect(page.locator("#trend .point")).to_have_count(2)
        page.get_by_label("Projects").get_by_role("link", name="bank").click()
        assert figures(page) == ["100%", "1", "0", "0"]
        page.get_by_role("link", name="Flaky tests").click()
        expect(page.locator("#changed .name")).to_have_count(0)
        page.goto(ui.address)
        page.get_by_role("link", name="1 newly broken").click()
        page.get_by_role("link", name="Compare").click()
        page.get_by_label("Or any run's id").fill(ui.ok("GET", "/test_runs")[1]["test_run_id"])
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("#verdict h2")).to_have_text("shop against bank")
        page.locator("#broken a").click()
        page.get_by_label("Search").fill("FLEX")
        page.get_by_role("button", name="Find").click()
        page.get_by_role("link", name="flex-1").click()
        expect(page.get_by_text("No trace is stored")).to_be_visible()
        page.get_by_label("Comment").fill("A refusal is right here.")
        page.get_by_role("button", name="Mark as passed").click()
        expect(page.locator("h1")).to_contain_text("Reviewed, was Fail")
