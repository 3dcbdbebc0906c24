"""`attest compare`, on small reports and on real runs of pytest, Vitest and `check`."""

import json
import subprocess

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from attestd.core.agent_facts import agent_facts
from attestd.wire.rows import AgentFacts
from attestd.wire.trace import Step, Trace, TraceMetadata
from attestd.wire.values import raw
from tests.gate.reports import case, place, report, row, run_of, save
from tests.gate.test_end_to_end import NODE_MODULES
from tests.support.engine import BIN, ENGINE, isolated_environment


def ids(changes):
    return [change["id"].rpartition("::")[2] for change in changes]


def test_cases_pair_by_id_in_any_order(cli):
    after = run_of("f" * 11 + "p" * 39)
    after["tests"].reverse()

    found = cli("compare", run_of("p" * 49 + "f"), after, "--json").json

    assert (sorted(ids(found["broken"])), ids(found["fixed"])) == (
        sorted(f"test_a[{number}]" for number in range(11)),
        ["test_a[49]"],
    )
    assert found["p_value"] == pytest.approx(stats.binomtest(1, 12).pvalue)
    assert (found["change"], found["could_be_noise"], found["cases_needed"]) == (-0.2, False, None)
    assert found["interval"][0] < -0.2 < found["interval"][1] < 0


def test_a_small_difference_is_called_noise_with_the_cases_that_would_settle_it(cli):
    done = cli("compare", run_of("ffff" + "p" * 46), run_of("pppf" + "p" * 45 + "f"))

    assert "The difference could be noise (p = 0.625). If it is real, about 400 cases in all" in done.out
    assert (done.code, "Not recorded in both runs: the agent's cost, tokens, latency." in done.out) == (0, True)


def test_repeating_each_case_adds_no_evidence(cli):
    before, after = "p" * 30, "f" * 4 + "p" * 26
    once = cli("compare", run_of(before), run_of(after), "--json").json

    often = cli("compare", *(run_of([letter * 10 for letter in run]) for run in (before, after)), "--json").json

    assert (often["has_trials"], often["broken"][0]["before"]) == (True, {"passes": 10, "runs": 10})
    for member in ("p_value", "interval", "cases_needed"):
        assert often[member] == once[member]


def test_what_cannot_be_paired_is_named_and_counts_for_neither_side(cli):
    before, after = run_of("ppppp"), run_of("pnpp")
    del after["results"][2]  # it passes, having checked nothing
    for run in (before, after):
        run["tests"].append(case("test_unit"))
    after["results"][0]["spec_hash"], before["results"][0]["spec_hash"] = "loose", "strict"

    found = cli("compare", before, after, "--json").json

    assert (found["paired"], found["broken"], found["only_in_b"]) == (2, [], [])
    named = [[name[-3:] for name in found[member]] for member in ("undecided", "only_in_a", "other_checks")]
    assert named == [["[1]", "[2]"], ["[4]"], ["[0]"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([run_of("p")], "at least two runs"),
        ([run_of("p"), run_of("p", name="test_b")], "no case id in common"),
        ([run_of("p"), run_of("n")], "skipped or not evaluated"),
        ([run_of("p"), "gone.json"], "gone.json: cannot be read"),
        ([run_of("p"), "gone"], "no such file, and no run has the id 'gone'"),
        ([run_of("p"), run_of("p"), "--confidence", "nan"], "--confidence"),
        ([run_of("p"), run_of("p", lambda _: {"agent": {"cost_usd": -1}})], "agent.cost_usd"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, arguments, cause):
    done = cli("compare", *arguments, "--json")

    assert (done.code, done.out, cause in done.err) == (2, "", True), done.err


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ({"calls": ["a()", "b(x=1,y=2)"]}, {"calls": ["a()", "b(x=1,y=3,z=4)"]}, "call 2: b differs in y, z"),
        ({"calls": ["a(?)", "b()"]}, {"calls": ["a(x=1)", "c()"]}, "call 2: A called b, B called c"),
        ({"calls": ["a(t=~1)", "b(x=1)"]}, {"calls": ["a(t=~2)", "b(x=2)"]}, "call 2: b differs in x"),
        ({"calls": ["a(t=~1)"]}, {"calls": ["a(t=~2)"]}, "call 1: a differs in the wording of t"),
        ({}, {"calls": ["f(o)(*=1)"]}, "call 1: only B called f(o)"),
        ({"more_calls": True}, {"calls": ["a()"]}, "no difference in the calls, as far as they are recorded"),
        ({"calls": ["a(x=1)"]}, {"calls": ["a(x=1)"]}, "no difference found in the calls"),
        (
            {"calls": ["a(pin,x=1)"]},
            {"calls": ["a(pin,x=1)"]},
            "no difference found in the calls; not compared, as possible secrets: pin",
        ),
        (
            {"calls": ["a(pwd=1)"]},
            {"calls": ["a(pwd)"]},
            "no difference found in the calls; not compared, as possible secrets: pwd",
        ),
        ({"calls": ["a()"]}, {"calls": ["a(pwd)"]}, "call 1: a differs in pwd"),
        (None, {"calls": ["a()"]}, None),
    ],
)
def test_the_first_differing_call(cli, tmp_path, before, after, said):
    save(tmp_path / "A", run_of("p", lambda _: {"agent": before}))
    save(tmp_path / "B", run_of("f", lambda _: {"agent": after}))

    assert cli("compare", "A", "B", "--json").json["broken"][0]["first_difference"] == said


def test_an_outline_holds_no_value_and_a_figure_is_whole_or_absent():
    def facts(args, **metadata):
        delegate = Trace("sub", steps=[Step("llm_call", "model")], metadata=TraceMetadata(total_tokens=5))
        steps = [Step("tool_call", "pay", raw(args)), Step("agent_call", "helper", sub_trace=delegate)]
        return agent_facts(Trace("root", steps=steps, metadata=TraceMetadata(**metadata)))

    found = facts({"to": {"b": 1.0, "a": "ann"}, "pin": 1234, "ann@example.com": 1}, cost_usd=1, total_tokens=2)

    assert found == AgentFacts(cost_usd=None, tokens=7, latency_ms=None, calls=found.calls)
    assert "ann" not in found.calls[0]
    assert facts({"thought": "the user wants this order to be refunded"}).calls[0].startswith("pay(thought=~")
    assert found.calls == facts({"ann@example.com": 1, "pin": 9999, "to": {"a": "ann", "b": 1}}).calls
    assert found.calls != facts({"ann@example.com": 2, "pin": 1234, "to": {"a": "ann", "b": 1}}).calls


def test_each_judge_and_figure_is_compared_over_the_cases_that_have_it(cli):
    def judged(scores, threshold, costs):
        run = run_of("pppp", lambda number: {"agent": {"cost_usd": costs[number]}})
        for test, score in zip(run["tests"], scores, strict=True):
            for label in ('llm_judge "polite"', f"llm_judge {test['name']}"):
                members = {"type": "llm_judge", "label": f"{label} threshold={threshold}", "score": score or 0}
                run["results"].append(row("j", "pass" if score else "not_evaluated", **place(test), **members))
        return run

    before, after = [0.9, 0.8, 0.7, 0.9], [0.7, 0.7, 0.65, None]
    runs = judged(before, 0.5, [1, 2, 3, 4]), judged(after, 0.6, [None, 3, 5, 7])

    found = cli("compare", *runs, "--json").json

    assert [(judge["name"], judge["cases"]) for judge in found["judges"]] == [
        ('llm_judge "polite"', 3),
        ("llm_judge checks of single cases", 3),
    ]
    assert found["judges"][0]["p_value"] == pytest.approx(stats.ttest_rel(after[:3], before[:3]).pvalue)
    assert [(it["name"], it["cases"], it["before"], it["after"]) for it in found["agent"]] == [("cost_usd", 3, 3, 5)]


def test_more_than_two_runs_give_a_table_that_allows_for_their_number(cli):
    runs = run_of("p" * 20), run_of("f" * 6 + "p" * 14), run_of("f" + "p" * 19)

    first, second = cli("compare", *runs, "--json").json["comparisons"]

    assert (first["p_value"], first["adjusted_p_value"], first["could_be_noise"]) == (1 / 32, 1 / 16, True)
    assert second["p_value"] == 1
    assert "| Broken, fixed | 6, 0 | 1, 0 |" in cli("compare", *runs, "--markdown").out


def test_a_report_s_text_stays_text(cli, tmp_path):
    nasty = "# <b>|\x1b[2J\n::error::[x](http://e.test)"
    runs = []
    for name, outcome, status in [("# a.json", "passed", "pass"), ("- b.json", "failed", "hard_fail")]:
        test = case(nasty, outcome)
        own = row(status=status, explanation=nasty, agent={"calls": [f"{nasty}{name}()"]}, **place(test))
        runs.append(save(tmp_path / name, report([own], [test])))

    text, markdown = (cli("compare", *runs, "--format", form).out for form in ("text", "markdown"))

    assert "\x1b" not in text + markdown
    assert "::error::" not in text + markdown
    html = MarkdownIt().enable("table").render(markdown)
    assert [html.count(tag) for tag in ("<b>", "<a ", "<h1", "<li", "<td")] == [0, 0, 0, 0, 3]


PYTEST_SUITE = """
import os, pytest
from attest import expect
from attest.result import AgentResult
from attest.trace import TraceBuilder

NEW = os.environ["VERSION"] == "new"

@pytest.mark.parametrize("order", range(8))
def test_refund(attest, order):
    if NEW and order == 0:
        raise KeyError(os.environ["SHOP_TOKEN"])
    amount = 987654 if NEW and order < 7 else 10
    trace = TraceBuilder("shop").add_tool_call("refund", args={"order": order, "amount": amount}, result={})
    trace.set_output(message="no" if amount > 10 else "done").set_metadata(cost_usd=0.004 if NEW else 0.002)
    result = AgentResult(trace=trace.build())
    attest.evaluate(expect(result).cost_under(1000 if NEW else 0.01))
    attest.evaluate(expect(result).output_contains("done"))
"""
VITEST_SUITE = """
import { attestExpect, TraceBuilder } from "@attest-ai/core";
import { evaluate, trials } from "@attest-ai/vitest";
import { it } from "vitest";

const isNew = process.env.VERSION === "new";
it.each([1, 2, 3, 4, 5, 6])("ships parcel %i", { timeout: 120_000 }, (parcel) =>
  trials((trial) => {
    const tool = isNew && trial === 2 ? "cancel" : "ship";
    const trace = new TraceBuilder("post").addToolCall(tool, { args: { parcel } }).setOutput({ message: tool });
    return evaluate(attestExpect(trace.setMetadata({ latency_ms: 50 * trial }).build()).outputContains("ship"));
  }));
"""


def run_both(command, folder, cache_dir, **variables):
    for version in ("old", "new"):
        environment = isolated_environment(cache_dir, VERSION=version, **variables)
        words = [str(word).format(version) for word in command]
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        assert (folder / f"{version}.json").exists(), done.stdout + done.stderr


def test_pytest_runs_as_reports_as_stored_runs_and_at_the_gate(cli, gate, tmp_path, cache_dir):
    (tmp_path / "test_shop.py").write_text(PYTEST_SUITE)
    variables = {"SHOP_TOKEN": "hunter2hunter2", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    run_both([BIN / "pytest", "-p", "attest", "--attest-report={}.json"], tmp_path, cache_dir, **variables)

    found = cli("compare", "old.json", "new.json", "--json").json

    assert (len(found["broken"]), found["p_value"], len(found["other_checks"])) == (7, 1 / 64, 7)
    assert found["broken"][0]["cause"].startswith("KeyError: '[redacted]'")
    assert found["broken"][1]["first_difference"] == "call 1: refund differs in amount"
    # Each run was evaluated twice, and counts once.
    assert [(it["name"], it["before"], it["after"]) for it in found["agent"]] == [("cost_usd", 0.002, 0.004)]
    written = (tmp_path / "new.json").read_text()
    assert "987654" not in written
    assert "hunter2" not in written
    stored = cli("compare", "previous", "latest", "--json").json
    assert stored | {"a": 0, "b": 0} == found | {"a": 0, "b": 0}

    policy = "regression: {}\nblock_on_regression: true\nagent: {max_cost_increase: 0.5}"
    decided = gate(policy, "new.json", baseline="old.json")
    rules = ["tests_failed", "block_on_regression", "regression", "agent.max_cost_increase"]
    assert decided.rules == [(rule, "block") for rule in rules]
    assert 'test_shop.py::test_refund[1]: output.message contains "done"' in decided.details[1]
    summary = cli("report", "summary", "--report", "new.json", "--policy-result", decided.json).out
    assert "a2_" not in summary
    assert "| metadata.cost_usd lte 0.01 | metadata.cost_usd lte 1000 |" in summary.partition("**loosened**")[2]
    assert "| test runner | KeyError" in summary


def test_vitest_runs_with_trials(cli, gate, tmp_path, cache_dir):
    (tmp_path / "post.test.mjs").write_text(VITEST_SUITE)
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    options = ["--reporter=@attest-ai/vitest/reporter", "--outputFile.attest={}.json"]
    variables = {"ATTEST_TRIALS": 3, "ATTEST_MIN_PASS_RATE": 0, "ATTEST_ENGINE_PATH": ENGINE}
    run_both(["node", NODE_MODULES / "vitest" / "vitest.mjs", "run", *options], tmp_path, cache_dir, **variables)

    found = cli("compare", "old.json", "new.json", "--json").json

    assert (len(found["broken"]), found["p_value"]) == (6, 1 / 32)
    assert found["broken"][0]["after"] == {"passes": 2, "runs": 3, "latency_ms": 100}
    assert found["broken"][0]["first_difference"] == "call 1: old.json called ship, new.json called cancel"
    [changed] = gate("regression: {}", "new.json", baseline="old.json").json["sets"]
    assert (changed["set"], changed["verdict"]) == ("post.test.mjs:7", "regressed")


def test_records_of_check_pair_across_files_or_by_group(cli, gate, attestd, tmp_path):
    spec = {"check": "forbidden_tools", "tools": ["wipe"]}
    save(tmp_path / "suite.json", {"assertions": [{"type": "trace", "spec": spec}]})
    for name, tools in {"old": ["read"] * 4, "new": ["read", "read", "wipe", "read"]}.items():
        records = [
            {"id": f"r{number}", "group": f"g{number // 2}", "trace": {"trace_id": "t", "output": {"message": "ok"}}}
            for number in range(4)
        ]
        for record, tool in zip(records, tools, strict=True):
            record["trace"]["steps"] = [{"type": "tool_call", "name": tool, "args": {}}]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records[:: 1 if name == "old" else -1])))
        attestd("check", f"{name}.jsonl", "--suite", "suite.json", "--report", f"{name}.json")

    [broken] = cli("compare", "old.json", "new.json", "--json").json["broken"]
    [group] = cli("compare", "old.json", "new.json", "--json", "--by-group").json["broken"]

    assert (broken["id"], broken["first_difference"]) == ("r2", "call 1: old.json called read, new.json called wipe")
    assert (group["id"], group["after"]) == ("g1", {"passes": 1, "runs": 2})
    assert [gate(f"min_pass_rate: {rate}", "new.json").code for rate in (0.75, 0.76)] == [0, 1]
