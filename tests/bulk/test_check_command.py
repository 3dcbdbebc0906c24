import json
import re

import pytest

from tests.support.engine import ROOT
from tests.support.traces import call, run

SUITE = """\
assertions:
  - id: no-wipe
    type: trace
    spec: {check: forbidden_tools, tools: [wipe]}
  - id: names-the-city
    type: content
    spec: {target: output.message, check: contains, value: Lyon}
"""
GOOD, BAD, SILENT = run(), run("Lyon", call("wipe"), trace_id="bad"), run(None, trace_id="silent")
AIRLINE = ROOT.parent / "shared" / "data"


@pytest.fixture
def check(attestd, tmp_path):
    def run_check(records, *options, suite=SUITE, **variables):
        lines = [record if isinstance(record, str) else json.dumps(record) for record in records]
        (tmp_path / "runs.jsonl").write_text("\n".join(lines))
        (tmp_path / "suite.yaml").write_text(suite or "")
        return attestd("check", "runs.jsonl", *(["--suite", "suite.yaml"] if suite else []), *options, **variables)

    return run_check


@pytest.mark.parametrize(
    ("records", "code"), [([GOOD], 0), ([SILENT, BAD], 1), ([GOOD, SILENT], 2), ([BAD, "{"], 3), ([], 3)]
)
def test_exit_codes(check, records, code):
    assert check(records).returncode == code


def test_the_table_says_why_and_where_and_stays_text(check):
    output = check([GOOD, {**BAD, "id": "evil\x1b[2J\nFAKE"}]).stdout
    assert re.search(
        r"FAIL +evil\\x1b\[2J\\nFAKE +no-wipe +forbidden tools called: wipe +\[runs.jsonl:2 steps\[0\]\]", output
    )
    assert output.endswith("2 runs: 1 passed, 1 failed\n")


def test_it_lists_the_rules_that_fired_in_no_record(check):
    rules = [
        {"id": tool, "type": "trace", "spec": {"check": "tool_cardinality", "tool": tool, "max": 1}}
        for tool in ("wipe", "erase")
    ]
    output = check([GOOD, BAD], suite=json.dumps({"assertions": rules})).stdout
    assert re.search(r"Rules that never fired:\nerase: .* no call to erase, .* \(2×\)\n  hint", output)


def test_bad_lines_are_numbered_and_fail_the_report(check, tmp_path):
    ended = check(
        ["{broken", "", {"messages": []}, {"trace_id": "t", "output": {}}, {"trace": GOOD}], "--report", "out/r.json"
    )
    assert [line.split(": ")[0] for line in ended.stderr.splitlines()] == [f"runs.jsonl:{n}" for n in (1, 3, 4)]
    report = json.loads((tmp_path / "out/r.json").read_text())
    assert [test["outcome"] for test in report["tests"]] == ["failed", "failed", "failed", "passed"]


def test_json_prints_the_report(check):
    report = json.loads(check([GOOD, GOOD, BAD, SILENT], "--json", ATTEST_REPORT_TRACES=1).stdout)
    assert [test["outcome"] for test in report["tests"]] == ["passed", "passed", "failed", "skipped"]
    assert len({test["test_id"] for test in report["tests"]}) == 4
    assert [report["summary"][key] for key in ("total", "passed", "hard_fail", "not_evaluated")] == [8, 6, 1, 1]
    assert report["traces"][report["results"][4]["trace_id"]] == BAD


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (SUITE.replace("assertions", "asertions"), "suite.yaml:1: asertions: unknown key (did you mean 'assertions'?)"),
        (
            SUITE.replace("value:", "vaule:"),
            "suite.yaml:7: assertions[1].spec: invalid content spec: vaule: unknown key",
        ),
        (SUITE.replace("no-wipe", "names-the-city"), "suite.yaml:5: assertions[1].id: 'names-the-city' is used twice"),
        (SUITE + "assertions: []\n", "duplicate key"),
        ("# nothing yet\n", "the suite has none"),
        ("a: &a [*a]", "aliases expand"),
    ],
)
def test_a_broken_suite_runs_nothing(check, mistake, message):
    ended = check([GOOD], suite=mistake)
    assert (ended.returncode, ended.stdout) == (3, "")
    assert message in ended.stderr


def test_yaml_keeps_words_and_dates_as_text(check):
    suite = "- {type: content, spec: {target: output.message, check: keyword_all, values: [no, 2026-03-09]}}"
    assert check([run("no room on 2026-03-09")], suite=suite).returncode == 0


def test_a_report_never_replaces_an_input(check, tmp_path):
    assert check([GOOD], "--report", "runs.jsonl").returncode == 3
    assert json.loads((tmp_path / "runs.jsonl").read_text()) == GOOD


def test_stdin(attestd, tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE)
    assert attestd("check", "-", "--suite", "suite.yaml", stdin=json.dumps(BAD, indent=2)).returncode == 1


def test_groups_labels_and_own_assertions(check):
    own = [{"id": "no-wipe", "type": "trace", "spec": {"check": "forbidden_tools", "tools": ["wipe"]}}]
    runs = [("a", GOOD, "pass"), ("a", BAD, "fail"), ("a", GOOD, "fail"), ("b", GOOD, "pass"), ("b", BAD, "pass")]
    records = [{**trace, "group": group, "label": label, "assertions": own} for group, trace, label in runs]
    analysis = json.loads(check(records, "--json", suite=None).stdout)["analysis"]
    assert analysis["labels"] == {"bad": 2, "bad_caught": 1, "good": 3, "good_flagged": 1}
    assert [analysis["assertions"][0][key] for key in ("bad_caught", "good_flagged")] == [1, 1]
    rates = [
        figure
        for entry in analysis["reliability"]
        for figure in (entry["groups"], entry["pass_at_k"], entry["pass_hat_k"])
    ]
    assert rates == pytest.approx([2, 7 / 12, 7 / 12, 2, 1, 1 / 6, 1, 1, 0])
    assert "nothing to check" in check([GOOD], suite=None).stderr


@pytest.mark.skipif(not AIRLINE.is_dir(), reason="the recorded airline runs are not beside the project")
def test_recorded_airline_runs(attestd):
    suite = attestd("check", AIRLINE / "airline-runs.jsonl", "--suite", AIRLINE / "airline-suite.yaml")
    assert suite.stdout.endswith("50 runs: 35 passed, 15 failed\n")
    labelled = attestd("check", AIRLINE / "airline-labelled.jsonl", "--error-pattern", "^Error")
    assert "caught 29 of 29 bad runs, flagged 0 of 21 good runs" in labelled.stdout


@pytest.mark.parametrize("flawed", [float("nan"), "\ud83d"])
def test_a_record_s_own_spec_is_never_repaired(check, flawed):
    sound = {"type": "schema", "spec": {"target": "output", "schema": {"type": "object"}}}
    own = [sound, {"type": "schema", "spec": {"target": "output", "schema": {"not": {"const": flawed}}}}]
    records = [{**GOOD, "assertions": own}, {**run(input={"seen": flawed}), "assertions": [sound]}]
    rows = json.loads(check(records, "--json", suite=None).stdout)["results"]
    assert [row.get("failure_class") for row in rows] == [None, "spec_error", None]


def test_a_check_is_a_stored_run_that_its_report_adds_nothing_to(check, attestd):
    check([GOOD, BAD, SILENT], "--report", "r.json")
    assert json.loads(attestd("results", "import", "r.json", "--json").stdout)["added"] == 0
    check([GOOD], ATTEST_NO_RECORDING=1)
    stats = json.loads(attestd("results", "stats", "--json").stdout)
    assert [stats[key] for key in ("passed", "failed", "errors")] == [1, 1, 1]


def test_a_store_fault_changes_no_outcome(check, cache_dir):
    cache_dir.write_text("not a folder")
    ended = check([GOOD])
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (0, "1 run: 1 passed")
