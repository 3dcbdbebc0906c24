"""`attestd view`."""

import json

import pytest
from playwright.sync_api import expect

from attestd.gate.report import parse_report
from attestd.web.static_file import static_file
from tests.gate.reports import case, place, report, row, save
from tests.results.browsing import MARKUP, figures
from tests.results.runs import run_of

SECRET = "correct-horse-battery"


def test_one_file_shows_failures_traces_and_mutants_as_text(attestd, visit, tmp_path):
    step = {"type": "tool_call", "name": MARKUP, "args": {"note": SECRET}, "result": "x" * 5000}
    test = case(MARKUP, "failed", replay={"replayed": 2, "live": 1})
    texts = dict.fromkeys(["explanation", "expected", "actual", "label"], MARKUP)
    failure = row("a", "hard_fail", cost=0.25, trace_id="t", trace_node_path="steps[0].args", **texts, **place(test))
    tests = [case("test_plain"), case("test_crashes", "failed"), test]
    crash = [{"test_id": tests[1]["test_id"], "message": "KeyError: 'total'"}]
    save(
        tmp_path / "a.json",
        report([failure], tests, runner_messages=crash, traces={"t": {"trace_id": "t", "steps": [step]}}),
    )
    save(tmp_path / "b.json", run_of("Pass", "Error"))
    mutation = {
        "score": 0.5,
        "mutants": [{"id": "m", "status": "survived", "description": MARKUP + SECRET}, {"id": "n", "status": "killed"}],
        "survivors_suggestions": [{"mutant_id": "m", "contract": {"type": "trace", "spec": {"max": 1}}}],
        "operators": [{"operator": "drop_tool_call", "killed": 1, "survived": 1, "score": 0.5}],
    }
    save(tmp_path / "m.json", mutation)
    done = attestd("view", "b.json", "--mutation", "m.json", "a.json", "--json", SHOP_TOKEN=SECRET)
    counts = {"reports": 2, "tests": 5, "failures": 2, "traces": 1}
    flags = {"baseline": False, "mutation": True, "opened": False}
    assert json.loads(done.stdout) == {"out": "attest-report.html", **counts, **flags}

    page = visit((tmp_path / "attest-report.html").as_uri())
    assert figures(page) == ["50% (2 of 4 decided)", "1", "1", "2"]
    expect(page.locator(".test[open] > summary b")).to_have_text([MARKUP, "test_crashes", "test_1"])
    expect(page.locator(".test").first).to_contain_text("2 replayed and 1 live")
    expect(page.locator(".assertion").first).to_contain_text("$0.2500")
    expect(page.locator(".crash pre")).to_have_text("KeyError: 'total'")
    page.locator(".jumps a").click()
    expect(page.locator(".marked:target pre")).to_have_text(['{ "note": "[redacted]" }', "x" * 4093 + "..."])
    expect(page.locator("#mutation .name")).to_have_text(
        ["drop_tool_call", f'{MARKUP}[redacted] m Kill with trace {{"max":1}}']
    )
    expect(page.locator("img, script, link, form, #injected")).to_have_count(0)
    assert page.locator("meta[http-equiv]").get_attribute("content") == "default-src 'none'; style-src 'unsafe-inline'"
    expect(page.locator("#mutation .note")).to_contain_text("may belong to another report")

    save(tmp_path / "m.json", mutation | {"measured_on": {"kind": "report", "sha256": "0" * 64}})
    refused = attestd("view", "a.json", "--mutation", "m.json")
    assert (refused.returncode, "was written with another report" in refused.stderr) == (1, True)


def test_a_baseline_shows_changed_outcomes_tools_and_figures(attestd, visit, tmp_path):
    for name, status, tool, cost in ("old", "Pass", "look", 0.01), ("new", "Fail", "refund", 0.03):
        trace = {"trace_id": "t", "steps": [{"type": "tool_call", "name": tool}], "metadata": {"cost_usd": cost}}
        document = run_of(status, "Pass", traces={"t": trace})
        for each in document["results"]:
            each |= {"trace_id": "t", "explanation": f"it said {SECRET}"}
        save(tmp_path / f"{name}.json", document)
    done = attestd("view", "new.json", "--baseline", "old.json", "--out", "out/a.html", "--json", SHOP_TOKEN=SECRET)
    assert json.loads(done.stdout)["baseline"]
    page = visit((tmp_path / "out/a.html").as_uri())
    expect(page.locator("#verdict")).to_contain_text("100.0% → 50.0%")
    expect(page.locator("#verdict tr", has_text="agent cost")).to_contain_text("+$0.0200")
    expect(page.locator("#broken .name > *")).to_contain_text(["test_0", "it said [redacted]"])
    expect(page.locator("#tools .name > *")).to_contain_text(["test_1", "the baseline: look", "this run: refund"])
    assert SECRET not in page.content()


def written(document):
    return static_file({"r.json": parse_report(json.dumps(document).encode())}, [], None)


def test_failures_are_kept_first_within_the_caps():
    document = run_of(*["Pass"] * 1000, *["Fail"] * 9)
    document["traces"] = {"t": {"trace_id": "t", "steps": [{"type": "tool_call", "name": "look"}] * 400}}
    for each in document["results"]:
        each["trace_id"] = "t"
    page = written(document)
    assert (page.tests, page.failures) == (1009, 9)
    assert (page.html.count('data-status="Fail"'), page.html.count('data-status="Pass"')) == (9, 991)
    assert 2800 < page.html.count('<li id="test-') <= 3000
    assert "1,000 of 1,009" in page.html


def test_rows_without_a_listed_test_are_counted_and_shown():
    page = written(report([row("a", "hard_fail", explanation="too slow")]))
    assert (page.tests, page.failures, "too slow" in page.html) == (1, 1, True)


def test_the_size_is_bounded_however_long_the_texts(monkeypatch):
    monkeypatch.setattr("attestd.web.static_file._PAGE_BYTES", 100_000)
    document = run_of(*["Fail"] * 50)
    for each in document["results"]:
        each["actual"] = "<" * 10_000
    assert 80_000 < len(written(document).html) < 130_000


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [("r.json --out ./r.json", 2, "overwrite an input"), ("r.json ./r.json", 2, "more than once"), ("no", 1, "no:")],
)
def test_bad_input_leaves_no_page(attestd, tmp_path, arguments, code, cause):
    save(tmp_path / "r.json", run_of("Pass"))
    done = attestd("view", *arguments.split())
    assert (done.returncode, cause in done.stderr) == (code, True)
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]
