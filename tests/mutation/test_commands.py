"""`attestd mutate` and `pytest --attest-mutate`, and their scores at the gate."""

import json

import pytest

from tests.client.support import LIBRARIES
from tests.mutation.shop import HARMLESS, WORLD, assertions, refund_run
from tests.support.engine import ONLY_OUR_PLUGIN, isolated_environment
from tests.support.forking import run_module

REQUIRED = {"check": "required_tools", "tools": ["refund"]}
TESTS = """
import json, os, pathlib
from attest import Trace, expect

RUN = Trace.from_dict(json.loads(pathlib.Path("run.json").read_text()))

def test_weak(attest):
    attest.evaluate(expect(RUN).forbidden_tools(["launch"]))

def test_strong(attest):
    attest.evaluate(expect(RUN).matches_approved())
    attest.evaluate(expect(RUN).confirmed(["refund"], os.environ.get("YES", "Yes")).answer_grounded())

def test_failing(attest):
    attest.evaluate(expect(RUN).output_contains("sorry").required_tools(["refund"]))
"""


@pytest.fixture
def write(tmp_path):
    def write(name, *values):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join(map(json.dumps, values)))

    return write


@pytest.fixture
def gate(attestd, write):
    def gate(report, mutation, **rule):
        write("policy.json", {"tests_failed": "off", "min_mutation_score": {"score": 0} | rule})
        return attestd("policy", "evaluate", "--policy", "policy.json", "--report", report, "--mutation", mutation)

    return gate


def fixture(name, *specs, world=None):
    contracts = [
        {"id": it["assertion_id"], "kind": "k", "description": "d", "type": it["type"], "spec": it["spec"]}
        for it in assertions(*specs)
    ]
    check = {"ok": True, "errors": [], "warnings": []}
    verification = {"verified": True, "expect_fail": False, "results": [], "expected_failures": []}
    return {
        "fixture_version": 1,
        "name": name,
        "source": {"kind": "otlp_file", "replay_capable": False},
        "trace": refund_run(),
        "world": world,
        "exchanges": [],
        "contracts": contracts,
        "verification": verification | {"trace_check": check},
    }


def test_fixtures_pool_their_drafts(attestd, write):
    write("b.attest.json", fixture("b", REQUIRED))
    write("a.json", fixture("a", ("effect", {"check": "count", "resource": "refunds", "equals": 1}), world=WORLD))
    result = json.loads(attestd("mutate", "b.attest.json", "--json", "a.json").stdout)
    assert (result["fixtures"], result["applicable_specs"]) == (["a", "b"], 3)
    assert [it["id"] for it in result["mutants"] if it["killed_by"] and it["operator"] != "inject_tool_error"] == [
        "a:drop_tool_call:1",
        "a:alter_world_effect:refunds.0.duplicate",
        "a:alter_world_effect:refunds.0.drop",
        "b:drop_tool_call:1",
    ]
    text = attestd("mutate", "b.attest.json", "--operators", "drop_tool_call").stdout
    assert text.startswith("mutation score: 50% (1 killed, 1 survived)\n  writes: 100% (1 killed, 0 survived)")
    assert 'kill with: trace {"check":"required_tools","tools":["get_order"]}' in text
    assert 'attestExpect(run).requiredTools(["get_order"])' in text


def test_recorded_contracts_meet_the_world_that_they_were_written_for(attestd, write, start_engine, tmp_path):
    empty = WORLD | {"state": {"refunds": []}}
    count = {"check": "count", "resource": "refunds", "at_most": 1}
    other = count | {"at_most": 2, "world": empty | {"definition_sha256": "b" * 64}}
    params = {"trace": refund_run(), "assertions": assertions(("effect", count | {"world": empty}), ("effect", other))}
    engine = start_engine(ATTEST_CONTRACTS_DIR=tmp_path / "contracts")
    for _ in range(2):
        engine.result("evaluate_batch", params | {"context": {"test_id": "t"}})
    write("a.attest.json", fixture("a", REQUIRED, world=WORLD))
    result = json.loads(attestd("mutate", "a.attest.json", "--contracts", "contracts", "--json").stdout)
    killer = {"assertion_id": "a0", "type": "effect", "spec": count, "test_id": "t"}
    assert result["applicable_specs"] == 1
    assert [it["killed_by"] for it in result["mutants"] if it["killed_by"]] == [[killer]]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["a.attest.json"], 2, "also named a"),
        (["--max-mutants", "-1"], 2, "must not be negative"),
        (["--contracts", "."], 2, "holds no recorded assertions"),
        (["--contracts", "bad"], 2, "x.ndjson:2"),
        (["--contracts", "failing"], 1, "no spec passes"),
    ],
)
def test_says_why_nothing_was_measured(attestd, write, arguments, code, message):
    write("1.attest.json", fixture("a", REQUIRED))
    write("a.attest.json", fixture("a", REQUIRED))
    write("bad/x.ndjson", {"assertion": assertions(REQUIRED)[0]}, {"spec": {}})
    write("failing/x.ndjson", {"assertion": assertions(REQUIRED | {"tools": ["mail"]})[0]})
    result = attestd("mutate", "1.attest.json", *arguments)
    assert (result.returncode, result.stdout.startswith("mutation score: n/a")) == (code, code == 1)
    assert message in result.stderr


def test_a_score_of_records_fits_only_the_report_of_the_same_input(attestd, write, gate):
    own = [{"id": "own", "type": "trace", "spec": HARMLESS}]
    records = [refund_run(id="r", group="g", assertions=own), refund_run(id="r", group="g", label="fail")]
    write("runs.jsonl", *records)
    write("suite.json", [{"id": "required", "type": "trace", "spec": REQUIRED}])
    attestd("approve", "runs.jsonl", "--out", "approved.yaml")
    inputs = ["runs.jsonl", "--suite", "suite.json", "--approved", "approved.yaml"]
    result = json.loads(attestd("mutate", *inputs, "--out", "score.json", "--json").stdout)
    assert (result["applicable_specs"], result["excluded"]["bad_runs"]) == (3, 1)
    attestd("check", *inputs, "--report", "same.json")
    assert gate("same.json", "score.json", score=1, of="writes").returncode == 0
    assert "score of conversation is 0.3" in gate("same.json", "score.json", score=1, of="conversation").stdout
    attestd("check", *inputs[:3], "--report", "fewer-specs.json")
    write("runs.jsonl", records[0] | {"trace_id": "another"}, records[1])
    attestd("check", *inputs, "--report", "other-runs.json")
    for report in ("fewer-specs.json", "other-runs.json"):
        refused = gate(report, "score.json")
        assert refused.returncode == 3
        assert "was measured on other records or assertions" in refused.stderr


def test_pytest_scores_each_test_on_its_own_runs(tmp_path, cache_dir, write, gate):
    def run(*arguments, **variables):
        env = isolated_environment(cache_dir, ATTEST_NO_RECORDING=1, **ONLY_OUR_PLUGIN, **variables)
        return run_module("pytest", arguments, LIBRARIES, env, tmp_path)

    write("run.json", refund_run())
    (tmp_path / "test_it.py").write_text(TESTS)
    run("--attest-approve", "-k", "strong")
    first = run("-pxdist", "-n1", "--attest-report=first.json", "--attest-mutation-report=tied.json")
    assert 'kill with: expect(run).tool_cardinality("refund", per="order_id", at_most=1)' in first.stdout
    result = json.loads((tmp_path / "tied.json").read_text())
    faults = [it for it in result["mutants"] if it["group"] in ("writes", "conversation")]
    assert {(it["fixture"], it["status"]) for it in faults} == {
        ("test_it.py::test_strong", "killed"),
        ("test_it.py::test_weak", "survived"),
    }
    run("--attest-mutation-report=alone.json")
    run("--attest-report=second.json", YES=".")
    pairs = [(report, score) for report in ("first.json", "second.json") for score in ("tied.json", "alone.json")]
    assert [gate(*pair).returncode for pair in pairs] == [0, 0, 3, 3]
