import json

import pytest

from tests.support.engine import batch_params, outcome
from tests.support.traces import call, handover, run, says

JUDGE = "llm_judge", {"target": "output.message", "criteria": "Polite?", "model": None}
SIMILAR = "embedding", {"target": "output.message", "reference": "It left."}
PLUGIN = "plugin", {"plugin_id": "tone"}
FEW_STEPS = "constraint", {"field": "steps.length", "operator": "lt", "value": 9}


def submit(engine, assertion_id="c0", plugin_name="tone", **verdict):
    params = {"trace_id": "run-1", "plugin_name": plugin_name, "assertion_id": assertion_id, "result": verdict}
    return engine.result("submit_plugin_result", params)


def test_rows_come_back_by_layer(shared_engine):
    params = batch_params(run(), JUDGE, SIMILAR, PLUGIN, says("a"), says("b"), FEW_STEPS, ("mood", {}))
    rows = shared_engine.result("evaluate_batch", params)["results"]
    assert [row["assertion_id"] for row in rows] == ["c6", "c5", "c3", "c4", "c2", "c1", "c0"]
    assert [row.get("layer") for row in rows] == [None, 2, 4, 4, 8, 5, 6]


def test_a_row_echoes_its_assertion(shared_engine):
    spec = {"value": "café", "target": "output.message", "check": "contains"}
    assertion = {"assertion_id": "a", "type": "content", "spec": spec, "scope_id": "test_x", "request_id": "r"}
    [row] = shared_engine.result("evaluate_batch", {"trace": run(), "assertions": [assertion]})["results"]
    assert (row["type"], row["scope_id"], row["request_id"], row["threshold_source"]) == (
        "content",
        "test_x",
        "r",
        "static",
    )
    assert row["spec_hash"] == "ebf4cd09d16c1722de62724bbb028b762ea293e2e07be0f86ddd94ebdca0239b"
    assert (row["failure_class"], row["actual"]) == ("broken_code", "Your parcel left Lyon")


def test_a_partial_keyword_miss_earns_its_share(shared_engine):
    keywords = "content", {"target": "output.message", "check": "keyword_all", "values": ["lyon", "a", "b", "z"]}
    assert shared_engine.rows(run(), keywords)[0]["score"] == 0.5


def test_a_typo_is_named_with_the_nearest_key(shared_engine):
    [row] = shared_engine.rows(run(), says("x", case_sensitve=True))
    assert row["explanation"] == "invalid content spec: case_sensitve: unknown key (did you mean 'case_sensitive'?)"


def test_a_key_of_another_check_is_a_mistake(shared_engine):
    [row] = shared_engine.rows(run(), says("lyon", values=["nice"]))
    assert (outcome(row), "values" in row["explanation"]) == ("spec_error", True)
    world = {"world_version": 1, "definition_sha256": "0" * 64, "state": {"stays": [{"id": 1}]}}
    spec = {"check": "count", "resource": "stays", "equals": 1, "fields": ["id"], "world": world}
    [row] = shared_engine.rows(run(), ("effect", spec))
    assert (outcome(row), "fields" in row["explanation"]) == ("spec_error", True)


@pytest.mark.parametrize(
    ("cheap", "expected"),
    [
        (says("nice"), "short_circuited"),
        (says(""), "short_circuited"),
        (("mood", {}), "short_circuited"),
        (says("nice", soft=True), "provider_not_configured"),
        (("constraint", {"field": "metadata.cost_usd", "operator": "lt", "value": 1}), "provider_not_configured"),
        (("plugin", {}), "provider_not_configured"),
    ],
)
def test_only_cheap_hard_failures_short_circuit(shared_engine, cheap, expected):
    assert shared_engine.outcomes(run(), JUDGE, cheap)[0] == expected


def test_simulation_still_refuses_broken_specs(start_engine):
    engine = start_engine(initialize=False, ATTEST_SIMULATION=" Yes ")
    assert engine.initialize(required_capabilities=["simulation_mode"])["compatible"]
    broken = "embedding", {**SIMILAR[1], "threshold": 0}
    assert engine.outcomes(run(), JUDGE, SIMILAR, broken) == ["simulation", "simulation", "spec_error"]


def test_a_plugin_verdict_is_reported_once(shared_engine):
    submit(shared_engine, status="hard_fail", score=0)
    assert submit(shared_engine, status="soft_fail", score=0.4, explanation="curt") == {"accepted": True}
    [row] = shared_engine.rows(run(), PLUGIN)
    assert (row["status"], row["score"], row["explanation"]) == ("soft_fail", 0.4, "curt")
    assert shared_engine.outcomes(run(), PLUGIN) == ["missing_evidence"]


def test_another_plugins_verdict_does_not_count(shared_engine):
    submit(shared_engine, plugin_name="length", status="pass", score=1)
    [row] = shared_engine.rows(run(), PLUGIN)
    assert (row["status"], "length" in row["explanation"], "tone" in row["explanation"]) == ("hard_fail", True, True)


@pytest.mark.parametrize(
    "verdict", [{"status": "not_evaluated", "score": 0}, {"status": "pass", "score": 1.1}, {"status": "pass"}]
)
def test_bad_plugin_verdicts(shared_engine, verdict):
    params = {"trace_id": "t", "plugin_name": "p", "assertion_id": "a", "result": verdict}
    assert shared_engine.error("submit_plugin_result", params)["code"] == 1002


def test_a_request_id_repeats_the_answer_only_to_the_same_question(start_engine):
    engine = start_engine()

    def ask(trace, kind, spec):
        assertion = {"assertion_id": "c0", "type": kind, "spec": spec, "request_id": "r1"}
        return outcome(engine.result("evaluate_batch", {"trace": trace, "assertions": [assertion]})["results"][0])

    assert ask(run(), *PLUGIN) == "missing_evidence"
    submit(engine, status="pass", score=1)
    assert [ask(run(), *PLUGIN), ask(run(), *PLUGIN)] == ["pass", "pass"]
    assert engine.result("query_drift", {"assertion_id": "c0"})["report"]["count"] == 0  # one score, none before it
    assert ask(run("other"), *PLUGIN) == "missing_evidence"
    assert ask(run(), *says("nice")) == "hard_fail"


def test_soft_failures_have_a_session_limit(start_engine):
    engine = start_engine(ATTEST_MAX_SOFT_FAILURES=1)
    batches = [batch_params(run(), says(word, soft=True)) for word in ("nice", "nice", "lyon")]
    flags = [engine.result("evaluate_batch", batch).get("budget_exceeded") for batch in batches]
    assert flags == [None, True, None]


def test_tree_summary(shared_engine):
    trace = run(
        "ok", handover("b", handover("c"), metadata={"total_tokens": 5}), agent_id="a", metadata={"total_tokens": 2}
    )
    summary = shared_engine.result("validate_trace_tree", {"trace": trace})
    assert [summary[key] for key in ("valid", "depth", "agent_ids", "aggregate_tokens")] == [
        True,
        2,
        ["a", "b", "c"],
        7,
    ]


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([handover("b"), handover("b")], "duplicate trace_id"),
        ([handover("b", parent_trace_id="other")], "parent_trace_id"),
        ([call("b", type="agent_call")], "no sub_trace"),
    ],
)
def test_unsound_trees(shared_engine, steps, problem):
    summary = shared_engine.result("validate_trace_tree", {"trace": run("ok", *steps)})
    assert (summary["valid"], problem in summary["errors"][0]) == (False, True)


def test_contracts_are_recorded_privately(start_engine, tmp_path):
    engine = start_engine(ATTEST_CONTRACTS_DIR=tmp_path / "contracts")
    engine.rows(run(), says("lyon"), ("mood", {}), context={"test_id": "test_x", "line": 3})
    [file] = (tmp_path / "contracts").iterdir()
    assertion = {"assertion_id": "c0", "type": "content", "spec": says("lyon")[1]}
    assert json.loads(file.read_text()) == {"test_id": "test_x", "line": 3, "assertion": assertion}
    assert file.stat().st_mode & 0o777 == 0o600
