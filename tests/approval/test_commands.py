import json

import pytest

from tests.support.engine import ROOT
from tests.support.traces import call, run

AIRLINE = ROOT.parent / "shared" / "data"


def refund(group, amount, result="ok", **members):
    return run("Done", call("refund", {"amount": amount}, result=result), group=group, id=f"{group}.", **members)


@pytest.mark.parametrize("out", ["approved", "approved.yaml"])
def test_approves_and_checks_by_group(attestd, tmp_path, out):
    def command(name, *records, options=()):
        (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
        return attestd(name, "runs.jsonl", "--out" if name == "approve" else "--approved", out, *options)

    def files():
        return [path for path in sorted(tmp_path.rglob("*.yaml")) if "amount" in path.read_text()]

    groups = ["../Up", "../up", "con", "7"]
    partial = refund("partial", 1, metadata={"tool_calls_recorded": False})
    records = [*(refund(group, 1) for group in groups), refund("7", 9, label="fail"), partial]
    first = command("approve", *records, options=["--error-pattern", "^Nope"])
    assert first.returncode == 2
    assert "partial. is not approved: the record may lack calls" in first.stderr
    assert {path.parent for path in files()} == {tmp_path / out if out == "approved" else tmp_path}
    assert len({path.name.lower() for path in files()} - {"con.yaml"}) == (4 if out == "approved" else 1)

    for path in files():
        path.write_text(path.read_text().replace('  "7":', '  # Seven.\n  "7":').replace("\n", "\r\n"))
    assert "2 written, 1 unchanged" in command("approve", refund("con", 2), refund("new", 3), refund("7", 1)).stdout
    assert any("# Seven." in path.read_text() for path in files())

    reruns = [
        refund("../Up", 1),
        refund("con", 2),
        refund("new", 3),
        refund("7", 9),
        refund("../up", 1, "Nope"),
        partial,
    ]
    checked = command("check", *reruns)
    assert checked.stdout.endswith("6 runs: 3 passed, 2 failed, 1 not evaluated\n")
    assert "amount is 9, expected 1" in checked.stdout
    assert "no run of partial is approved" in checked.stdout


def test_nothing_to_work_with_is_an_error(attestd, tmp_path):
    (tmp_path / "bad.jsonl").write_text(json.dumps(refund("a", 1, label="fail")))
    for arguments, says in [(["approve", "--out"], "no good run"), (["check", "--approved"], "attestd approve")]:
        finished = attestd(arguments[0], "bad.jsonl", arguments[1], "nowhere")
        assert finished.returncode == 3
        assert says in finished.stderr


def test_a_misspelt_spec_stops_the_check_with_its_line(attestd, tmp_path):
    (tmp_path / "runs.jsonl").write_text(json.dumps(refund("a", 1)))
    (tmp_path / "a.yaml").write_text("version: 1\nassertions:\n- type: trace\n  spec: {check: calls_match, cals: []}")
    finished = attestd("check", "runs.jsonl", "--approved", "a.yaml")
    assert finished.returncode == 3
    assert "a.yaml:4: assertions[0].spec" in finished.stderr


def test_a_transcripts_tools_give_their_annotations(attestd, tmp_path):
    tools = [
        {"name": "get_lock", "annotations": {"readOnlyHint": False}},
        {"type": "function", "function": {"name": "zap"}, "annotations": {"readOnlyHint": True}},
    ]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (tmp_path / "runs.jsonl").write_text(json.dumps({"id": "a", "tools": tools, "messages": messages}))
    assert attestd("approve", "runs.jsonl", "--out", "a").stdout.startswith("Writes: get_lock\nReads: zap\n")


def test_a_suggested_suite_catches_the_hotels_bad_runs(attestd, tmp_path):
    runs = ROOT / "docs/examples/hotel-runs.jsonl"
    assert attestd("suggest", runs, "--min-support", "1", "--out", "suite.yaml").returncode == 0
    assert "Support: 1 of 2 good runs call it" in (tmp_path / "suite.yaml").read_text()
    output = attestd("check", runs, "--suite", "suite.yaml").stdout
    assert "was not confirmed" in output
    assert "came from nowhere" in output
    assert "flagged 0 of 2 good" in output


@pytest.mark.skipif(not AIRLINE.exists(), reason="the airline runs are not here")
def test_the_airline_reruns(attestd):
    assert attestd("approve", AIRLINE / "airline-labelled.jsonl", "--out", "approved").returncode == 0
    output = attestd("check", AIRLINE / "airline-reruns.jsonl", "--approved", "approved", "--json").stdout
    labels = json.loads(output)["analysis"]["labels"]
    assert labels["bad_caught"] >= 8
    assert labels["good_flagged"] == 0
