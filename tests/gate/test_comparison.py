import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.gate.baseline import from_report
from attestd.gate.comparison import Comparison
from attestd.gate.report import parse_report
from tests.gate.reports import case, report, row, trials

WILSON = "regression: {}"
BOTH = "regression: {}\nblock_on_regression: true"
PINNED = report(trials("a", 18, 20))


@pytest.mark.parametrize(
    ("passes", "runs", "bounds", "verdict", "code", "advice"),
    [
        (73, 73, (0.950, 1), "pass", 0, ""),
        (20, 20, (0.839, 1), "inconclusive", 2, "about 22 trials would settle it as pass"),
        (17, 20, (0.640, 0.948), "inconclusive", 2, "no number of trials would settle it"),
        (16, 20, (0.584, 0.919), "inconclusive", 2, "about 196 trials would settle it as regressed"),
        (8, 20, (0.219, 0.613), "regressed", 1, ""),
    ],
)
def test_the_wilson_rule(gate, passes, runs, bounds, verdict, code, advice):
    result = gate(BOTH, report(trials("a", passes, runs)), baseline=PINNED)
    assert (result.code, result.json["verdict"]) == (code, verdict)
    assert result.json["trials"] == [
        {
            "assertion_id": "a",
            "passes": passes,
            "evaluated": runs,
            "not_evaluated": 0,
            "pass_rate": passes / runs,
            "wilson_lower": pytest.approx(bounds[0], abs=1e-3),
            "wilson_upper": pytest.approx(bounds[1], abs=1e-3),
            "baseline_pass_rate": 0.9,
            "baseline_evaluated": 20,
            "line": pytest.approx(0.85),
            "verdict": verdict,
        }
    ]
    assert advice in result.err
    assert bool(advice) == bool(result.err)


def test_the_rule_takes_its_settings(gate):
    current = report(trials("a", 8, 20))
    assert gate("regression: {severity: warn}", current, baseline=PINNED).rules == [("regression", "warn")]
    assert gate("regression: {tolerance: 0.7}", current, baseline=PINNED).code == 0
    assert gate("regression: {confidence: 0.999999999999}", current, baseline=PINNED).code == 2


def test_runs_that_were_not_evaluated_are_outside_the_rate(gate):
    current = report(trials("a", 30, 30) + [row("a", "not_evaluated")] * 30)
    result = gate(WILSON, current, baseline=PINNED)
    assert (result.json["verdict"], result.rules) == ("pass", [("not_evaluated", "warn")])


@pytest.mark.parametrize(
    ("before", "now", "reason"),
    [
        ([], trials("b", 2, 2), "not in the baseline"),
        ([row("b")], trials("b", 2, 2), "pinned from one run"),
        ([row("b", "not_evaluated")] * 2, trials("b", 2, 2), "never evaluated in the baseline"),
        (trials("b", 2, 2), [row("b", "not_evaluated")] * 2, "never evaluated in the report"),
    ],
)
def test_trials_that_cannot_be_compared_are_inconclusive(gate, before, now, reason):
    result = gate(WILSON, report(trials("a", 73, 73) + now), baseline=report(trials("a", 18, 20) + before))
    assert (result.code, result.json["verdict"], len(result.json["trials"])) == (2, "inconclusive", 1)
    assert result.details[-1] == f"not compared with main: b ({reason})"
    assert reason in result.err


def test_statuses_are_compared_only_where_rates_are_not(gate):
    before = report([*trials("a", 99, 99), row("b"), row("c")])
    result = gate(BOTH, report([*trials("a", 199, 200), *trials("b", 1, 2), row("c", "soft_fail")]), baseline=before)
    assert result.details[0] == "regressions vs main: b, c"


def test_single_runs_have_no_verdict(gate):
    result = gate(WILSON, report([row()]), baseline=PINNED)
    assert result.json == {"violations": [], "exit_code": 0, "passed": True}
    assert "no pass rate was compared" in result.err


def test_advice_stays_short(gate):
    many = report([each for index in range(50) for each in trials(f"a{index}", 2, 2)])
    lines = gate(WILSON, many, baseline=many).err.splitlines()
    assert lines[20:] == ["inconclusive: 30 more assertions; at their rates about 73 trials would settle 30 of them"]


def test_which_changes_of_status_are_regressions(gate):
    statuses = {"n": "not_evaluated", "p": "pass", "s": "soft_fail", "h": "hard_fail"}
    names = [old + new for old in statuses for new in statuses]
    before, now = (report([row(name, statuses[name[side]]) for name in names]) for side in (0, 1))
    now["results"].append(row("new", "hard_fail"))
    assert (
        gate("block_on_regression: on", now, baseline=before).details[-1] == "regressions vs main: nh, ns, ph, ps, sh"
    )


def edited(name, spec, status="pass", scope_id="test_a", type="content"):
    return row(name, status, spec_hash=spec, scope_id=scope_id, type=type)


def test_an_edited_assertion_is_changed_not_removed(gate):
    result = gate("", report([edited("new", "2")]), baseline=report([edited("old", "1")]))
    assert result.code == 0
    assert result.json["changed"] == [
        {"assertion_id": "old", "new_assertion_id": "new", "scope_id": "test_a", "type": "content"}
    ]


@pytest.mark.parametrize(
    "new",
    [
        edited("new", "1"),
        edited("new", "2", "hard_fail"),
        edited("new", "2", "soft_fail"),
        edited("new", "2", scope_id="test_b"),
        edited("new", "2", type="trace"),
    ],
)
def test_a_removal_blocks_unless_it_is_allowed(gate, new):
    before = report([edited("old", "1")])
    blocked = gate("severity: warn", report([new]), baseline=before)
    assert (blocked.code, blocked.details) == (1, ["removed since main: old"])
    assert gate("allow_removed: [old]", report([new]), baseline=before).code == 0
    assert gate("block_on_removal: false", report([new]), baseline=before).code == 0


SPECS = st.lists(st.tuples(st.sampled_from("123"), st.sampled_from(["", "s", "t"])), max_size=9)


@given(SPECS.filter(bool), SPECS)
def test_pairing_takes_the_first_unused_replacement(old_specs, new_specs):
    old, new = (
        [edited(f"{side}{index}", spec, scope_id=scope) for index, (spec, scope) in enumerate(specs)]
        for side, specs in (("old", old_specs), ("new", new_specs))
    )
    expected = {}
    for gone in old:
        for added in new:
            alike = gone["scope_id"] == added["scope_id"] != "" and gone["spec_hash"] != added["spec_hash"]
            if alike and added["assertion_id"] not in expected.values():
                expected.setdefault(gone["assertion_id"], added["assertion_id"])

    before, now = (parse_report(json.dumps(report(rows[::-1])).encode()) for rows in (old, new))
    changed, removed = Comparison(from_report("main", before), now).changed_and_removed()

    assert {change.assertion_id: change.new_assertion_id for change in changed} == expected
    assert sorted(removed) == [gone["assertion_id"] for gone in old if gone["assertion_id"] not in expected]


CURRENT = report([row(type="effect")])


@pytest.mark.parametrize(
    ("before", "now", "message"),
    [
        (CURRENT | {"id_scheme": 1}, CURRENT, "baseline uses id scheme 1; re-pin it on 1.1"),
        (CURRENT, CURRENT | {"id_scheme": 1}, "report uses id scheme 1; re-run with an SDK on 1.1"),
        (CURRENT | {"effect_world_excluded": False}, CURRENT, "baseline has effect assertions"),
        (CURRENT, CURRENT | {"effect_world_excluded": False}, "report has effect assertions"),
    ],
)
def test_ids_made_by_other_rules_are_not_compared(gate, before, now, message):
    result = gate("", now, baseline=before)
    assert result.code == 3
    assert message in result.err


@pytest.mark.parametrize(("tag", "message"), [("main", 'no baseline pinned with tag "main"'), ("", "a tag is")])
def test_a_missing_baseline_gives_no_verdict(gate, tag, message):
    result = gate("", report(), "--baseline", tag)
    assert result.code == 3
    assert message in result.err


@pytest.mark.parametrize("failed", ["tests/test_x.py::test_a", "tests/test_x.py"])
def test_the_checks_that_a_failed_test_did_not_reach_are_not_removed(gate, failed):
    own, other = (row(name, type="content", scope_id=f"tests/test_{name}.py::test_a") for name in "xy")
    crashed, before = report([row("kept")], [case(outcome="failed", test_id=failed)]), report([row("kept"), own, other])
    assert gate("", crashed, baseline=before).details == [f"1 test failed: {failed}", "removed since main: y"]
    lenient = gate("tests_failed: warn\nallow_removed: [y]", crashed, baseline=before)
    assert (lenient.code, lenient.details[1:]) == (1, ["not run by a failed test, but in main: x"])


def test_a_tolerated_failure_does_not_stand_for_the_checks_of_a_suite_with_its_name(gate):
    tests = [case("x", outcome, test_id=f"a.test.ts > {outcome}") for outcome in ("passed", "failed")]
    rows = [row(test["test_id"], scope_id=test["test_id"], test_id=test["test_id"]) for test in tests]
    before = report([*rows, row("deleted", type="content", scope_id="a.test.ts > failed > inner")])
    decision = gate("min_pass_rate: {rate: 0.5, tests: ['*']}", report(rows, tests), baseline=before)
    assert decision.details == ["removed since main: deleted"]
