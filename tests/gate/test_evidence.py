"""Ways in which a gate could pass, or a store lose results, with nobody noticing."""

import json

import pytest

from attestd.wire.display import inert_json, printable
from tests.gate.reports import case, report, row


def checked(**outcomes):
    rows = [
        row("a", "not_evaluated", record=name, reason=status)
        if status == "missing_evidence"
        else row("a", status, record=name)
        for name, status in outcomes.items()
    ]
    return report(rows)


@pytest.mark.parametrize(
    ("now", "regressed"),
    [
        (checked(y="pass", x="soft_fail"), False),
        (checked(new="soft_fail", x="soft_fail", y="pass"), False),
        (checked(x="pass", y="soft_fail"), True),
        (checked(x="soft_fail", y="missing_evidence"), True),
        (checked(renamed="soft_fail", too="soft_fail"), True),
    ],
)
def test_each_record_is_compared_with_itself(gate, now, regressed):
    decided = gate("block_on_regression: true", now, baseline=checked(x="soft_fail", y="pass"))
    assert (("block_on_regression", "block") in decided.rules) == regressed


@pytest.mark.parametrize(("reason", "code"), [("missing_evidence", 1), ("provider_unavailable", 2)])
def test_lost_evidence_is_a_regression(gate, reason, code):
    now = report([row("a", "not_evaluated", reason=reason)])
    assert gate("block_on_regression: true", now, baseline=report([row("a", "pass")])).code == code


@pytest.mark.parametrize(("policy", "code"), [("severity: warn", 1), ("nothing_evaluated: off", 0)])
def test_a_report_without_rows_blocks(gate, policy, code):
    assert gate(policy, report([], [case()])).code == code


def test_a_full_report_does_not_hide_an_empty_one(gate):
    assert gate("", report([row()]), "--report", report()).rules == [("nothing_evaluated", "block")]


@pytest.mark.parametrize(("policy", "code"), [("", 1), ("allow_removed: [y]", 0), ("block_on_removal: false", 0)])
def test_a_record_that_is_gone_is_a_removal(gate, policy, code):
    assert gate(policy, checked(x="pass"), baseline=checked(x="pass", y="pass")).code == code


def test_a_replacement_without_evidence_excuses_no_removal(gate):
    before = report([row("a", scope_id="t", spec_hash="1")])
    now = report([row("b", "not_evaluated", reason="missing_evidence", scope_id="t", spec_hash="2")])
    assert ("block_on_removal", "block") in gate("", now, baseline=before).rules


def test_a_cost_limit_is_not_met_by_calls_without_a_price(gate):
    now = report([row()], summary={"usage": {"unpriced_calls": 2}})
    assert gate("max_cost_usd: 1", now).rules == [("max_cost_usd.unpriced", "warn")]


def test_check_names_records_whatever_their_order_and_prints_no_command(attestd, tmp_path):
    spec = {"target": "output.message", "check": "contains", "value": "yes"}
    (tmp_path / "suite.json").write_text(json.dumps({"assertions": [{"id": "a", "type": "content", "spec": spec}]}))

    def check(said, *more):
        turns = [[{"role": "user", "content": ask}, {"role": "assistant", "content": said}] for ask in said.split()]
        (tmp_path / "runs.jsonl").write_text("\n".join(json.dumps({"messages": messages}) for messages in turns))
        return attestd("check", "runs.jsonl", "--suite", "suite.json", *more).stdout

    first, second = (
        [one["record"] for one in json.loads(check(said, "--json"))["results"]] for said in ("a b", "c b a")
    )
    assert (first, len(set(second))) == (second[:0:-1], 3)
    printed = check("##[error]x", "-v") + check("##[error]x", "--json") + attestd("results", "show", "1").stdout
    assert "[error]x" in printed
    assert "##[" not in printed


def test_a_failed_conversion_leaves_no_older_junit_file(cli, tmp_path):
    (tmp_path / "out.xml").write_text("old")
    assert cli("report", "junit", "--report", "absent.json", "--out", "out.xml").code == 2
    assert not (tmp_path / "out.xml").exists()


@pytest.mark.parametrize("command", ["##[error]", "##vso[task.x]", "##teamcity[x]", "::error::"])
def test_printed_text_holds_no_ci_command(command):
    shown = printable(f"{command} and {command}")
    assert command not in shown
    assert printable(shown) == shown
    assert json.loads(inert_json(json.dumps(command).encode())) == command
