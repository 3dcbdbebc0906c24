"""`not` passes only a run that shows the opposite."""

import pytest

from tests.checks.support import on_calls, text
from tests.support.traces import call, handover, run

MAILS = "steps[?name=='mail'].args"
PARTIAL = {"metadata": {"tool_calls_recorded": False}}


def negated(check):
    return check[0], check[1] | {"not": True}


def on_tree(check, **spec):
    return "trace_tree", {"check": check, **spec}


@pytest.mark.parametrize(
    ("bodies", "members", "expected"),
    [
        (["hello", "bye"], {}, "pass"),
        (["hello", "the pin is 4411"], {}, "hard_fail"),
        ([None, "the pin is 4411"], PARTIAL, "hard_fail"),
        (["hello", None], {}, "missing_evidence"),
        (["hello", "bye"], PARTIAL, "missing_evidence"),
        ([], {}, "hard_fail"),
    ],
)
def test_a_text_must_be_absent_from_every_step_of_that_name(shared_engine, bodies, members, expected):
    trace = run("ok", *({"type": "tool_call", "name": "mail", "args": it and {"body": it}} for it in bodies), **members)
    checks = [
        text("contains", MAILS, "4411"),
        text("regex_match", MAILS, r"\d{4}"),
        ("content", {"check": "keyword_any", "target": MAILS, "values": ["4411", "iban"]}),
    ]
    assert shared_engine.outcomes(trace, *map(negated, checks)) == [expected] * 3


@pytest.mark.parametrize(
    "check",
    [
        on_tree("agent_output_contains", agent_id="stok", value="4411"),
        on_tree("agent_wall_time_under", agent_id="stok", max_ms=5),
        on_tree("agents_overlap", agent_a="stock", agent_b="biling"),
        on_tree("cross_agent_data_flow", from_agent="stock", to_agent="biling", field="message"),
        on_tree("cross_agent_data_flow", from_agent="stock", to_agent="billing", field="mesage"),
        on_calls("states", tool="fnd", result="pin"),
    ],
)
def test_a_rule_with_nothing_to_judge_passes_neither_way(shared_engine, check):
    trace = run("4411", call("find", {}, result={"pin": 4411}), handover("stock"), handover("billing"))
    assert shared_engine.outcomes(trace, check, negated(check)) == ["hard_fail", "missing_evidence"]


def test_an_agent_can_be_forbidden(shared_engine):
    checks = [negated(on_tree("agent_called", agent_id=name)) for name in ("billing", "stock")]
    assert shared_engine.outcomes(run("ok", handover("stock")), *checks) == ["pass", "hard_fail"]
