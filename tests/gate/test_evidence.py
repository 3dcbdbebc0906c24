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
