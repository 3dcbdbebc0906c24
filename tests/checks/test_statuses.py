"""Rules about statuses that hold for every type of check."""

import json
import select
import socket

import pytest

from tests.support.engine import ROOT, outcome
from tests.support.traces import call, handover, run, says, thought

VECTORS = json.loads((ROOT / "protocol/vectors/checks.json").read_text(encoding="utf-8"))
JUDGE = "llm_judge", {"target": "output.message"}
SIMILAR = "embedding", {"target": "output.message", "reference": "It left."}


def rows_of_vectors(engine, **members):
    for case in VECTORS["cases"]:
        [row] = engine.rows(VECTORS["traces"][case["trace"]], (case["type"], case["spec"] | members))
        yield case, row


def test_simulation_changes_no_deterministic_verdict(start_engine):
    for case, row in rows_of_vectors(start_engine(ATTEST_SIMULATION=1)):
        assert outcome(row) == case["outcome"], case["name"]


def test_soft_is_known_to_every_type_and_excuses_only_a_miss(shared_engine):
    for case, row in rows_of_vectors(shared_engine, soft=True):
        assert outcome(row) == case["outcome"] or (case["outcome"], outcome(row)) == ("hard_fail", "soft_fail"), case
        if case["outcome"] == "spec_error":
            assert (row["status"], "reason" in row) == ("hard_fail", False), case["name"]


def test_an_unknown_key_breaks_every_spec(shared_engine):
    for case, row in rows_of_vectors(shared_engine, sotf=True):
        assert outcome(row) == "spec_error", case["name"]


def test_a_row_has_a_reason_or_a_failure_class_as_its_status_says(shared_engine):
    rows = [row for _, row in rows_of_vectors(shared_engine)]
    rows += shared_engine.rows(run(), JUDGE, SIMILAR) + shared_engine.rows(run(), JUDGE, SIMILAR, says("paris"))
    assert {(row["status"], "reason" in row, "failure_class" in row) for row in rows} == {
        ("pass", False, False),
        ("soft_fail", False, True),
        ("hard_fail", False, True),
        ("not_evaluated", True, False),
    }


@pytest.mark.parametrize(
    ("check", "members", "sound"),
    [
        *((JUDGE, {"repeat": count}, 1 <= count <= 16) for count in (0, 1, 16, 17)),
        *((check, {"threshold": bar}, 0 < bar <= 1) for check in (JUDGE, SIMILAR) for bar in (0, 1e-9, 1, 1.001)),
        (JUDGE, {"bias_probes": ["verbosity", "position", "self_preference"]}, True),
        (JUDGE, {"bias_probes": ["flattery"]}, False),
        (JUDGE, {"rubric": "kindness"}, False),
        (JUDGE, {"target": None}, False),
        (SIMILAR, {"target": None}, False),
        (says("lyon"), {"target": None}, False),
        (("schema", {"schema": True}), {}, False),
        (("content", {"target": "output.message", "check": "forbidden"}), {"values": []}, False),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else str(value),
)
def test_where_a_spec_stops_being_sound(shared_engine, check, members, sound):
    spec = {name: value for name, value in (check[1] | members).items() if value is not None}
    # Beside a hard failure, so that a sound spec needs no model.
    found = shared_engine.outcomes(run(), (check[0], spec), says("paris"))[0]
    assert found == ("short_circuited" if sound else "spec_error")


def test_forbidden_reads_every_step_of_a_name(shared_engine):
    trace = run("ok", call("pay", {"note": "fine"}), call("pay", {"note": "card 4111"}))
    spec = {"target": "steps[?name=='pay'].args", "values": ["4111"]}
    checks = [("content", {**spec, "check": check}) for check in ("forbidden", "keyword_any")]
    assert [row["trace_node_path"] for row in shared_engine.rows(trace, *checks)] == ["steps[1].args", "steps[0].args"]


@pytest.mark.parametrize(("agent", "expected"), [("stranger", "hard_fail"), ("untimed", "missing_evidence")])
def test_every_timing_check_tells_an_unknown_agent_from_an_untimed_one(shared_engine, agent, expected):
    specs = [
        {"check": "agent_ordered_before", "agent_a": "a", "agent_b": agent},
        {"check": "agents_overlap", "agent_a": "a", "agent_b": agent},
        {"check": "agent_wall_time_under", "agent_id": agent, "max_ms": 99},
        {"check": "ordered_agents", "groups": [["a"], [agent]]},
    ]
    checks = [("trace_tree", spec) for spec in specs]
    assert shared_engine.outcomes(VECTORS["traces"]["timed"], *checks) == [expected] * 4


@pytest.mark.parametrize(
    ("figure", "name"), [("cost_usd", "cost"), ("total_tokens", "tokens"), ("latency_ms", "latency")]
)
def test_every_aggregate_needs_the_figure_of_each_agent_that_called_a_model(shared_engine, figure, name):
    check = "trace_tree", {"check": f"aggregate_{name}", "operator": "lt", "value": 5}
    traces = [
        run("ok", handover("b", call("find"))),
        run("ok", handover("b", call("find")), metadata={figure: 1}),
        run("ok", handover("b", thought()), metadata={figure: 1}),
        run("ok", handover("b", thought()), metadata={figure: 9}),
    ]
    found = [shared_engine.outcomes(trace, check)[0] for trace in traces]
    assert found == ["missing_evidence", "pass", "missing_evidence", "hard_fail"]


def test_a_schema_reference_opens_no_connection(shared_engine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        checks = [("schema", {"target": "output", "schema": {key: address}}) for key in ("$ref", "$schema")]
        assert shared_engine.outcomes(run(), *checks) == ["spec_error"] * 2
        assert select.select([server], [], [], 0)[0] == []
