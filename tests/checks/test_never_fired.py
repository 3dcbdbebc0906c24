"""A rule that had nothing to judge says so, and one on a misspelt tool is an error."""

import pytest

from attestd import core
from attestd.runs.never_fired import NeverFired
from attestd.wire.messages import Assertion
from attestd.wire.trace import OfferedTool, Step, Trace
from attestd.wire.values import raw
from tests.checks.support import on_calls, text


def row(assertion, called=(), offered=None, steps=()):
    calls = [Step("tool_call", name, raw({"n": 1}), raw({})) for name in called]
    tools = offered and [*map(OfferedTool, offered)]
    trace = Trace("t", raw({"message": "ok"}), 2, steps=[*calls, *steps], offered_tools=tools)
    return core.evaluate(trace, core.compile([Assertion("a", assertion[0], raw(assertion[1]))]))[0]


def rules_on(tool):
    return [
        on_calls("loop_detection", tool=tool, max_repetitions=1),
        on_calls("tool_order", before="find", after=tool),
        on_calls("tool_cardinality", tool=tool, max=1),
        on_calls("arg_predicate", tool=tool, arg="n", op="eq", value=1),
        on_calls("confirmed", tools=[tool], pattern="yes"),
        on_calls("precondition", tool=tool, source=["find"], require=[]),
        on_calls("grounded", args=["n"], tools=[tool]),
        text("contains", f"steps[?name=='{tool}'].args", "1", if_present=True),
    ]


@pytest.mark.parametrize("rule", rules_on("refund"))
def test_a_row_says_that_it_met_no_call(rule):
    idle = row(rule, ["find"])
    assert (idle.status, idle.vacuous) == ("pass", True)
    assert idle.explanation.endswith("so the rule never fired")
    assert not row(rule, ["find", "refund"]).vacuous


def test_a_rule_against_any_call_is_met_by_none():
    for rule in [on_calls("forbidden_tools", tools=["wipe"]), on_calls("tool_cardinality", tool="wipe", max=0)]:
        assert (row(rule).status, row(rule).vacuous) == ("pass", False)


def test_a_rule_that_fired_in_any_part_of_the_run_is_not_listed():
    first, second = rules_on("refund")[0], rules_on("wipe")[0]
    whole = NeverFired()
    for test, called in [("one", []), ("two", ["refund"])]:
        (part := NeverFired()).note([row(first, called), row(second, called)], test)
        whole.add(part)
    assert [(rule.place, "wipe" in rule.label, rule.rows) for rule in whole.rules()] == [("one", True, 2)]


def test_every_rule_refuses_a_near_miss():
    more = [
        on_calls("forbidden_tools", tools=["refnud"], soft=True),
        on_calls("calls_match", calls=[{"tool": "refnud"}]),
        on_calls("trajectory", mode="partial_order", order=[["find", "refnud"]]),
        ("trace_tree", {"check": "all_tools_called", "tools": ["refnud"]}),
    ]
    for rule in rules_on("refnud") + more:
        found = row(rule, offered=["find", "refund"])
        assert (found.status, found.failure_class) == ("hard_fail", "spec_error"), rule
        assert "did you mean 'refund'" in found.explanation


def test_which_names_are_near_misses():
    offered = ["get_user", "get_users", "lock_account", "mcp__shop__refund", "search_v1", "cancel_reservation"]
    typos = ["getUser", "user_get", "get_usr", "refunds", "mcp__shpo__refund", "cancel_resevaton"]
    real = [*offered, "refund", "shop__refund", "set_user", "unlock_account", "search_v2", "wipe", "get_userz"]
    found = [
        name
        for name in typos + real
        if row(on_calls("forbidden_tools", tools=[name]), ["get_userz"], offered).failure_class == "spec_error"
    ]
    assert found == typos


def test_a_name_may_be_a_tool_of_an_agent_whose_tools_are_not_known():
    helper = Step("agent_call", "helper", sub_trace=Trace("s", raw({}), steps=[]))
    assert row(on_calls("forbidden_tools", tools=["refunds"]), offered=["refund"], steps=[helper]).status == "pass"


def test_a_row_names_every_offending_step():
    found = row(on_calls("forbidden_tools", tools=["wipe"]), ["wipe", "find", "wipe", "wipe"])
    assert [found.trace_node_path, *found.other_paths] == ["steps[0]", "steps[2]", "steps[3]"]


def test_a_mismatch_shows_what_differs():
    wrong = row(on_calls("calls_match", calls=[{"tool": "refund", "args": {"n": 2}}]), ["refund"])
    assert (wrong.expected, wrong.actual) == ('refund({"n":2})', 'refund({"n":1}) at step 0')
    declined = Step("tool_call", "refund", result=raw("Error: declined"))
    failed = row(on_calls("calls_match", calls=[{"tool": "refund"}]), steps=[declined])
    assert failed.actual == "refund failed at step 0: Error: declined"
