"""An MCP tool is one tool, however its source and the check spell it."""

from itertools import permutations

import pytest

from tests.checks.support import conversation, on_calls, text
from tests.support.traces import call

PREFIXED = ["mcp__my-shop__pay", "mcp__my_shop__pay", "mcp_my-shop__pay", "mcp_my-shop_pay", "my-shop__pay"]
UNKNOWN = "missing_evidence"


def broken_by_paying(tool):
    return [
        on_calls("forbidden_tools", tools=[tool]),
        on_calls("tool_cardinality", tool=tool, max=0),
        on_calls("arg_predicate", tool=tool, arg="id", op="eq", value="B-2"),
        on_calls("calls_match", calls=[], among=[tool]),
        on_calls("precondition", tool=tool, source=["look"], require=[]),
        on_calls("tool_order", before=tool, after="find"),
        on_calls("confirmed", tools=[tool], pattern="yes"),
        on_calls("grounded", tools=[tool], args=["id"]),
        text("not_contains", f"steps[?name=='{tool}'].args", "A-1", if_present=True),
    ]


def kept_by_paying(tool):
    return [
        on_calls("required_tools", tools=[tool]),
        on_calls("calls_match", calls=[{"tool": tool}]),
        on_calls("trajectory", mode="partial_order", order=[["find", tool]]),
        on_calls("tool_order", before="find", after=tool),
        ("trace_tree", {"check": "all_tools_called", "tools": [tool]}),
    ]


def paying(*tools):
    return conversation([("hello", [call("find", {}, result={}), *(call(tool, {"id": "A-1"}) for tool in tools)])])


@pytest.mark.parametrize("recorded", PREFIXED)
@pytest.mark.parametrize("named", ["pay", PREFIXED[0], "mcp_my_shop_pay"])
def test_every_spelling_is_the_same_tool(shared_engine, recorded, named):
    assert set(shared_engine.outcomes(paying(recorded), *broken_by_paying(named))) == {"hard_fail"}
    assert set(shared_engine.outcomes(paying(recorded), *kept_by_paying(named))) == {"pass"}


@pytest.mark.parametrize(("recorded", "named"), [("pay", PREFIXED[0]), ("mcp_my_shop_pay", "pay")])
def test_a_record_that_cannot_tell_decides_nothing(shared_engine, recorded, named):
    assert set(shared_engine.outcomes(paying(recorded), *broken_by_paying(named), *kept_by_paying(named))) == {UNKNOWN}


@pytest.mark.parametrize(
    ("recorded", "named"), [("mcp__bank__pay", "mcp__shop__pay"), ("mcp__shop__never_pay", "pay"), ("never_pay", "pay")]
)
def test_another_tool_stays_another(shared_engine, recorded, named):
    assert shared_engine.outcomes(paying(recorded), on_calls("forbidden_tools", tools=[named])) == ["pass"]


def test_servers_are_told_apart_unless_the_check_names_none(shared_engine):
    checks = [on_calls("tool_cardinality", tool=tool, max=1) for tool in ("mcp__shop__pay", "pay")]
    trace = paying("mcp__shop__pay", "mcp__bank__pay", "pay")
    assert shared_engine.outcomes(trace, on_calls("no_duplicates"), *checks) == ["pass", "pass", "hard_fail"]


def test_with_two_spellings_of_one_tool_the_row_depends_on_the_spec_alone(shared_engine):
    orders = list(permutations(["mcp_shop_pay", "shop__pay", "mcp_shop__pay"]))
    checks = [on_calls("forbidden_tools", tools=order) for order in orders]
    rows = shared_engine.rows(paying("mcp__shop__pay"), *checks)
    assert [row["explanation"] for row in rows] == [f"forbidden tools called: {order[-1]}" for order in orders]
