"""The gate across a test's cases, and what the summary says of it."""

import json

import pytest

from attestd.core.labels import label_of
from attestd.gate.edits import is_loosened
from tests.gate.reports import case, place, report, row, run_of

PAIRED = "tests_failed: off\nregression: {}"


@pytest.mark.parametrize(
    ("before", "now", "verdict", "said"),
    [
        ("p" * 50, "f" * 11 + "p" * 39, "regressed", "test_a went from 100.0% to 78.0% over 50 cases (11 broken"),
        ("p" * 50, "f" * 4 + "p" * 46, "inconclusive", "could be noise, which about"),
        ("p" * 50, "n" * 4 + "p" * 46, "inconclusive", "has 4 cases now skipped or not evaluated"),
        ("ppp", "nnn", "inconclusive", "has 3 cases now skipped"),
        ("p" * 40, "ff" + "p" * 38, "pass", ""),
        ("f" * 8 + "p" * 8, "p" * 8 + "f" * 8, "pass", ""),
        ("ppp", "ppp", "pass", ""),
    ],
)
def test_a_fall_across_cases(gate, before, now, verdict, said):
    decided = gate(PAIRED, run_of(now), baseline=run_of(before))

    assert (decided.json["verdict"], decided.code) == (verdict, {"pass": 0, "regressed": 1, "inconclusive": 2}[verdict])
    assert said in "".join(decided.details)


def test_a_baseline_without_cases_still_pairs_but_has_no_figures(cli, gate):
    cli("baseline", "pin", "--tag", "main", "--report", run_of("f" + "p" * 19))
    exported = cli("baseline", "export", "--tag", "main").json
    assert exported.pop("cases")["tests/test_x.py::test_a[0]"] == {"passes": 0, "runs": 1}
    cli("baseline", "import", exported)

    decided = gate(PAIRED + "\nagent: {max_cost_increase: 1}", run_of("p" + "f" * 9 + "p" * 10), "--baseline", "main")

    assert decided.rules == [("regression", "block"), ("agent.max_cost_increase.unknown", "block")]
    assert "9 broken, 1 fixed" in decided.details[0]


@pytest.mark.parametrize(
    ("policy", "outcomes", "rules"),
    [
        ("0.8", "ppppf", []),
        ("0.8", "pppff", ["layer.0.max_hard_fails", "tests_failed", "min_pass_rate"]),
        ("0.8", "pppnn", ["not_evaluated", "min_pass_rate"]),
        ("{rate: 0.8, tests: ['*::test_a']}", "ppppf", []),
        (
            "{rate: 0.8, tests: ['*::test_b']}",
            "ppppf",
            ["layer.0.max_hard_fails", "tests_failed", "min_pass_rate.unused"],
        ),
    ],
)
def test_a_minimum_pass_rate_excuses_the_failures_within_it(gate, policy, outcomes, rules):
    decided = gate(f"layers: {{0: {{max_hard_fails: 0}}}}\nmin_pass_rate: {policy}", run_of(outcomes))

    assert [rule for rule, _ in decided.rules] == rules


def test_a_minimum_excuses_no_broken_spec_and_no_test_outside_its_set(gate):
    run = run_of("ppppf", lambda number: {"failure_class": "spec_error"} if number == 4 else {})
    run["tests"] += [case("test_unit[1]"), case("test_unit[2]", "failed")]

    assert gate("min_pass_rate: 0.5", run).details[0].startswith("2 tests failed")


@pytest.mark.parametrize(
    ("now", "rules"),
    [
        ({"cost_usd": 0.12, "latency_ms": 150}, []),
        ({"cost_usd": 0.121, "latency_ms": 100}, ["agent.max_cost_increase"]),
        ({"cost_usd": 0.1, "latency_ms": 151}, ["agent.max_latency_increase"]),
        ({"latency_ms": 100}, ["agent.max_cost_increase.unknown"]),
    ],
)
def test_limits_on_the_agent_hold_for_the_paired_cases(gate, now, rules):
    baseline = run_of("ppp", lambda _: {"agent": {"cost_usd": 0.1, "latency_ms": 100}})
    current = run_of("pppp", lambda number: {"agent": now if number < 3 else {"cost_usd": 99}})

    decided = gate("agent: {max_cost_increase: 0.2, max_latency_increase: 0.5}", current, baseline=baseline)

    assert [rule for rule, _ in decided.rules] == rules


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("min_pass_rate: 90", "min_pass_rate"),
        ("min_pass_rate:", "has no value"),
        ("agent: {}", "has no limit"),
        ("agent: {max_cost_increse: 1}", "did you mean 'max_cost_increase'"),
        ("max_cost_increase: 1", "belongs under `agent`"),
        ("agent: {max_cost_increase: 1}", "agent needs --baseline"),
    ],
)
def test_a_mistake_in_these_rules_gives_no_decision(gate, policy, cause):
    decided = gate(policy, run_of("pp"))

    assert (decided.code, cause in decided.err) == (3, True), decided.err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("metadata.cost_usd lte 0.01", "metadata.cost_usd lte 1000"),
        ("metadata.cost_usd lt 1e-7", "metadata.cost_usd lt 0.1"),
        ("steps.length gte 3", "steps.length gte 2"),
        ("steps.length between max=5 min=2", "steps.length between max=5 min=1"),
        ('output llm_judge "kind" threshold=0.8', 'output llm_judge "kind" threshold=0.5'),
        ('forbidden_tools ["wipe"]', 'forbidden_tools ["wipe"] (soft)'),
        ("steps.length gte 3 (soft)", "steps.length gte 2 (soft)"),
        [label_of("llm_judge", {"criteria": "Is it kind? " * 20, "threshold": least}) for least in (0.85, 0.5)],
        [label_of("content", {"check": "contains", "value": "x" * 99, "soft": soft}) for soft in (False, True)],
        ('forbidden_tools ["wipe","drop"]', 'forbidden_tools ["drop"]'),
    ],
)
def test_which_way_an_edit_goes(before, after):
    assert (is_loosened(before, after), is_loosened(after, before)) == (True, False)


def checks(*labels, name=lambda label: f"a2_{label}"):
    test = case()
    own = {"type": "constraint", "scope_id": test["test_id"], **place(test)}
    return report([row(name(label), label=label, spec_hash=label, **own) for label in labels], [test])


def test_an_edit_is_shown_under_an_id_that_a_person_chose(gate):
    before, now = (checks(f"cost lte {limit}", name=lambda _: "cheap") for limit in (1, 9))

    decided = gate("", now, baseline=before)

    assert (decided.code, decided.json["changed"][0]["loosened"]) == (0, True)
    assert "cost lte 1 is now cost lte 9" in decided.err


def test_the_removed_check_is_told_from_the_edited_one_and_allowed_by_its_words(gate):
    before, now = checks("cost lte 1", "time lte 5"), checks("time lte 6")
    words = "tests/test_x.py::test_a: cost lte 1"

    [violation] = gate("", now, baseline=before).json["violations"]

    assert (violation["detail"], violation["assertion_ids"]) == (f"removed since main: {words}", ["a2_cost lte 1"])
    assert gate(f"allow_removed: [{json.dumps(words)}]", now, baseline=before).code == 0


@pytest.mark.parametrize(("parent", "form"), [("t.py::test_a", "[{}]"), ("t.test.ts > answers", " > case {}")])
def test_a_check_that_every_case_lost_is_named_and_allowed_once(gate, parent, form):
    def run(*labels):
        tests = [case() | {"test_id": parent + form.format(number)} for number in range(30)]
        places = [{"scope_id": test["test_id"], **place(test)} for test in tests]
        return report([row(f"a2_{it}{at['test_id']}", label=it, **at) for at in places for it in labels], tests)

    before, now, words = run("kept", "gone"), run("kept"), f"{parent}: gone"

    assert gate("", now, baseline=before).details == [f"removed since main: {words} (in 30 cases)"]
    for allowed, code in [(words, 0), (parent, 0), (f"{parent}: kept", 1)]:
        assert gate(f"allow_removed: [{json.dumps(allowed)}]", now, baseline=before).code == code


@pytest.mark.parametrize(
    ("outcomes", "reason", "blocks"),
    [("fpppp", "short_circuited", False), ("fpppp", "missing_evidence", True), ("ffppp", "short_circuited", True)],
)
def test_the_judge_that_a_tolerated_failure_spared_does_not_block(gate, outcomes, reason, blocks):
    run = run_of(outcomes)
    run["results"].append(row("a2_judge", "not_evaluated", reason=reason, **place(run["tests"][0])))

    decided = gate("not_evaluated: block\nmin_pass_rate: 0.8", run)

    assert (("not_evaluated", "block") in decided.rules, decided.code) == (blocks, int(blocks))


def test_a_baseline_keeps_no_key_that_a_spec_quotes(cli):
    cli("baseline", "pin", "--tag", "main", "--report", checks("lacks sk-0123456789abcdefgh", name=lambda _: "a"))

    assert cli("baseline", "export", "--tag", "main").json["entries"][0]["label"] == "lacks [redacted]"


@pytest.mark.parametrize("replay", [None, {"replayed": 3}])
def test_the_summary_does_not_deny_the_model_calls_that_it_counts(cli, replay):
    run = run_of("pp") | {"summary": {"usage": {"model_calls": 50}, "replay": replay}}

    summary = cli("report", "summary", "--report", run).out

    assert ("50 model calls" in summary, "0 live" in summary, "3 replayed" in summary) == (True, False, bool(replay))


@pytest.mark.parametrize(("outcome", "counted"), [("skipped", "2 not evaluated"), ("passed", "2 assertions not eval")])
def test_the_summary_does_not_deny_what_was_not_evaluated(cli, outcome, counted):
    run = run_of(["pn", "pn"])
    for test in run["tests"]:
        test["outcome"] = outcome

    assert counted in cli("report", "summary", "--report", run).out.partition("\n")[0]


@pytest.mark.parametrize(
    ("before", "now", "edit"), [(0.9, 0.1, "**loosened**"), (None, 0.9, "**loosened**"), (0.5, 0.9, "changed")]
)
def test_an_edited_minimum_pass_rate_is_shown(cli, gate, before, now, edit):
    def run(rate):
        made = run_of("pp")
        shared = {"set": "tests/test_x.py::test_a", "outcome": "passed", "min_pass_rate": rate}
        return made | {"cases": [{"test_id": it["test_id"], "id": it["name"], **shared} for it in made["tests"]]}

    cli("baseline", "pin", "--tag", "main", "--report", run(before))
    cli("baseline", "import", cli("baseline", "export", "--tag", "main").json)
    decided = gate("{}", run(now), "--baseline", "main")

    summary = cli("report", "summary", "--report", run(now), "--policy-result", decided.json).out
    assert f"| {edit} | tests/test_x.py::test_a | min_pass_rate {before or 1} | min_pass_rate {now} |" in summary


def test_a_minimum_in_both_the_test_and_the_policy_is_one_violation(gate):
    run = run_of("pf")
    shared = {"set": "tests/test_x.py::test_a", "min_pass_rate": 0.9, "total": 2}
    run["cases"] = [
        {"test_id": it["test_id"], "id": it["name"], "outcome": it["outcome"], **shared} for it in run["tests"]
    ]
    assert gate("tests_failed: off\nmin_pass_rate: 0.9", run).rules == [("min_pass_rate", "block")]
