import json
from pathlib import Path

import pytest

from tests.gate.reports import case, report, row, save, trials

VECTORS = Path(__file__).parents[3] / "shared" / "contract" / "vectors"
needs_vectors = pytest.mark.skipif(not VECTORS.is_dir(), reason="upstream's vectors are not beside the repository")

TROUBLED = report(
    [
        row("a", "hard_fail", type="content", failure_class="broken_code"),
        row("b", "hard_fail", layer=3, type="content", failure_class="broken_code"),
        row("c", "soft_fail", type="llm_judge", failure_class="flaky_judge"),
        row("d", "not_evaluated"),
        row("e", "not_evaluated", reason="provider_auth"),
    ],
    [case("x", "failed"), case("y", "failed"), case("z")],
    total_cost=0.5,
    budget_exceeded=True,
)
FAILED_TEST = report([row()], [case(outcome="failed")])


def test_every_rule_reports_in_a_fixed_order(gate):
    policy = """
        min_mutation_score: {score: 0.8}
        failure_classes: {flaky_judge: {max: 0, severity: warn}, broken_code: {max: 1}}
        max_cost_usd: 0.25
        layers:
          6: {max_soft_fails: 0, severity: warn}
          4: {max_hard_fails: 0}
          3: {max_hard_fails: 1}
          0: {max_hard_fails: 1, max_soft_fails: 1}
    """
    result = gate(policy, TROUBLED, "--mutation", {"score": 0.5})
    assert result.code == 1
    assert [tuple(found.values()) for found in result.json["violations"]] == [
        ("layer.0.max_hard_fails", "got 2 hard failures on layer 0 (limit 1)", "block"),
        ("layer.4.max_hard_fails", "got 1 hard failures on layer 4 (limit 0)", "block"),
        ("layer.6.max_soft_fails", "got 1 soft failures on layer 6 (limit 0)", "warn"),
        ("max_cost_usd", "total cost $0.500000 exceeds limit $0.250000", "block"),
        ("failure_class.broken_code", "got 2 broken_code failures (limit 1)", "block"),
        ("failure_class.flaky_judge", "got 1 flaky_judge failures (limit 0)", "warn"),
        ("not_evaluated", "2 assertions not evaluated (provider_auth: 1, simulation: 1)", "warn"),
        ("tests_failed", "2 tests failed: tests/test_x.py::x, tests/test_x.py::y", "block"),
        ("budget_exceeded", "a session went over its soft-failure budget", "block"),
        ("min_mutation_score", "mutation score is 0.5 (minimum 0.8)", "block"),
    ]


def test_a_clean_report_passes_with_an_empty_list(gate):
    assert gate("", report([row()], [case()])).json == {"violations": [], "exit_code": 0, "passed": True}


def test_top_level_severity_reaches_only_the_rules_that_inherit(gate):
    policy = "severity: warn\nmax_cost_usd: 0\nlayers: {0: {max_hard_fails: 0, severity: block}}"
    assert gate(policy, TROUBLED).rules == [
        ("layer.0.max_hard_fails", "block"),
        ("max_cost_usd", "warn"),
        ("not_evaluated", "warn"),
        ("tests_failed", "block"),
        ("budget_exceeded", "warn"),
    ]


@pytest.mark.parametrize(
    ("policy", "current", "code"),
    [
        ("", FAILED_TEST, 1),
        ("# only a comment\n", FAILED_TEST, 1),
        ("tests_failed: warn", FAILED_TEST, 2),
        ("tests_failed: off  # for now", FAILED_TEST, 0),
        ("\ufeff---\r\n\r\ntests_failed: 'off'\r\n", FAILED_TEST, 0),
        ("tests_failed: false", FAILED_TEST, 0),
        ('tests_failed: ""\nseverity:\nlayers:\nallow_removed:\nblock_on_regression: no', FAILED_TEST, 1),
        ("", report([row(status="hard_fail")]), 0),
        ("severity: block", report([row(status="not_evaluated")]), 2),
        ("not_evaluated: block", report([row(status="mystery")]), 1),
        ("", report(tests=[case()], tests_collected=9), 1),
        ("tests_failed: warn", report([row(status="pass")], [case()], tests_collected=9), 2),
        ("max_cost_usd: 1e-3", report([row(cost=0.002)]), 1),
        ("layers: {'4': {max_hard_fails: 0}}", report([row(status="hard_fail", layer=0, type="content")]), 1),
    ],
)
def test_exit_code(gate, policy, current, code):
    assert gate(policy, current).code == code


def test_shards_count_together_and_a_limit_may_be_met_exactly(gate):
    first, second = report(total_cost=0.1), report(total_cost=0.2)
    assert gate("max_cost_usd: 0.3\nnothing_evaluated: off", first, "--report", second).code == 0
    assert gate("max_cost_usd: 0.29", first, "--report", second).code == 1
    assert gate("", first, "--report", report() | {"tests": None}).code == 3


@pytest.mark.parametrize(("mutation", "code"), [({"score": 0.8}, 0), ({"score": None}, 1), ({}, 3), ({"score": 80}, 3)])
def test_mutation_score(gate, mutation, code):
    assert gate("min_mutation_score: {score: 0.8}", report([row("a", "pass")]), "--mutation", mutation).code == code


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("# gate\ntest_failed: off", "policy.yaml:2: test_failed: unknown key (did you mean 'tests_failed'?)"),
        (
            "layers:\n  0:\n    max_hard_fail: 0",
            ":3: layers.0.max_hard_fail: unknown key (did you mean 'max_hard_fails",
        ),
        ("regression: {}\nconfidence: 0.9", ":2: confidence: unknown key here; it belongs under `regression`"),
        ("layers:\n  0: {}\n  9: {}", ":3: layers.9: a layer is a number from 0"),
        ("layers: {0: {}, '0': {}}", "names a layer twice"),
        ("layers:\n  0:\n    max_hard_fails:", ":3: layers.0.max_hard_fails: has no value"),
        ("layers: {0: {max_hard_fails: -1}}", "greater than or equal to 0"),
        ("layers: {0: {max_hard_fails: true}}", "must be a whole number"),
        ("failure_classes:\n  broken-code: {max: 0}", ":2: failure_classes.broken-code: unknown failure class (did"),
        ("severity: fatal", ":1: severity: must be 'block' or 'warn', not 'fatal'"),
        ("not_evaluated: off", "must be 'block' or 'warn'"),
        ("max_cost_usd: .nan", "finite"),
        ("max_cost_usd: $5", "max_cost_usd: must be a number"),
        ("regression: {confidence: 95}", "regression.confidence: must be less than 1"),
        ("regression: {tolerance: 1}", "regression.tolerance: must be less than 1"),
        ("regression:", "write `regression: {}`"),
        ("allow_removed:\n  - abc\n  - 1234567890123456", ":3: allow_removed[1]: is read as a number"),
        ("min_mutation_score: {}", "min_mutation_score.score: is required"),
        ("severity: warn\nseverity: block", ":2: invalid YAML: found duplicate key"),
        ("- layers", "must be an object"),
        ("7: x", "policy.yaml:1:"),
        ("regression: {}", "regression needs --baseline"),
        ("block_on_regression: true", "block_on_regression needs --baseline"),
        ("min_mutation_score: {score: 0}", "min_mutation_score needs --mutation"),
    ],
)
def test_a_mistake_in_the_policy_is_named(gate, policy, message):
    result = gate(policy, report())
    assert result.code == 3
    assert message in result.err


def test_a_json_policy(cli):
    policy = {"layers": {"0": {"max_hard_fails": 0}}}
    assert cli("policy", "evaluate", "--policy", policy, "--report", report([row(status="hard_fail")])).code == 1


@pytest.mark.parametrize(
    "arguments", [[], ["judge"], ["evaluate"], ["evaluate", "--policy", "p", "--report", "r", "-x"]]
)
def test_bad_usage_is_not_mistaken_for_a_warning(cli, arguments):
    assert cli("policy", *arguments).code == 3


def test_a_truncated_report_gives_no_verdict(attestd, tmp_path):
    save(tmp_path / "policy.json", {})
    (tmp_path / "cut.json").write_text(json.dumps(TROUBLED)[:-40])
    done = attestd("policy", "evaluate", "--policy", "policy.json", "--report", "cut.json")
    assert (done.returncode, done.stdout) == (3, "")
    assert "cut.json" in done.stderr
    assert "truncated" in done.stderr


@needs_vectors
def test_upstream_verdict_vectors(gate):
    policy = (VECTORS / "verdicts" / "policy.yaml").read_text()
    vectors = {path.stem: json.loads(path.read_text()) for path in (VECTORS / "verdicts").glob("*.json")}
    got = {name: gate(policy, report(vector["results"])).code for name, vector in vectors.items()}
    assert got
    assert got == {name: vector["expected"]["policyExit"] for name, vector in vectors.items()}


@needs_vectors
def test_upstream_report_vectors(gate):
    got = {f"{path.parent.name}/{path.name[:3]}": gate("", path).code for path in VECTORS.glob("report-v2/*/*.json")}
    assert got == {"valid/003": 1, "valid/007": 0, "valid/008": 1, "invalid/003": 1, "invalid/006": 3, "invalid/007": 3}


def test_one_report_given_twice_is_not_twice_the_evidence(gate, tmp_path):
    forty = report(trials("a", 40, 40))
    save(tmp_path / "shard.json", forty)
    assert gate("regression: {}", "shard.json", baseline=forty).json["verdict"] == "inconclusive"
    result = gate("regression: {}", "shard.json", tmp_path / "shard.json", baseline=forty)
    assert (result.code, "more than once" in result.err) == (3, True)


def test_a_refusal_that_quotes_its_input_starts_no_workflow_command(gate, cli):
    planted = "x\n::error::y ##[error]z"
    entry = {"assertion_id": planted, "status": "pass"}
    exported = {"tag": "t", "id_scheme": 2}
    for result in (
        gate("", report(tests=[case(planted, planted)])),
        cli("baseline", "import", {**exported, "entries": [entry, entry]}),
        cli("baseline", "import", {**exported, "entries": [{**entry, planted: 1}]}),
    ):
        [line] = result.err.splitlines()
        assert ("::error::y" in line, "##[" in line) == (True, False)
