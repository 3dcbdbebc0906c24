"""What counts as evidence, case by case."""

import sys
import unicodedata

import pytest

from attestd.checks.text import fold
from tests.checks.support import conversation, on_calls, text, without_steps
from tests.support.provider import ScriptedProvider
from tests.support.traces import call, handover, run, thought

PAY = call("pay", {"id": "A-1"}, result={})
FIND = call("find", {"id": "A-1"}, result={"state": "open", "card": "C-7"})
LOOKED_UP = on_calls(
    "precondition", tool="pay", source=["find"], on="id", require=[{"result": "state", "op": "eq", "value": "open"}]
)
CARD_IS_KNOWN = on_calls("grounded", args=["card"], tools=["pay"])
PAY_BY_CARD = call("pay", {"id": "A-1", "card": "C-7"}, result={})


def reply(name, *steps):
    return [step | {"reply_id": name} for step in steps]


def as_tool(*steps, **members):
    return call("ask", {}, sub_trace=handover("billing", *steps)["sub_trace"], **members)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([*reply("1", FIND), *reply("2", PAY_BY_CARD)], "pass"),
        (reply("1", FIND, PAY_BY_CARD), "hard_fail"),
        ([FIND, *reply("1", FIND, PAY_BY_CARD)], "pass"),
        ([*reply("1", FIND), thought(), *reply("1", PAY_BY_CARD)], "hard_fail"),
        (reply("1", FIND, as_tool(PAY_BY_CARD)), "hard_fail"),
        (reply("1", as_tool(FIND), as_tool(PAY_BY_CARD)), "hard_fail"),
        (reply("1", as_tool(FIND, PAY_BY_CARD), as_tool()), "pass"),
        ([*reply("1", as_tool(FIND), as_tool()), PAY_BY_CARD], "pass"),
        ([as_tool(*reply("1", FIND)), *reply("1", PAY_BY_CARD)], "pass"),
        ([FIND | {"sub_trace": handover("billing", PAY_BY_CARD)["sub_trace"]}], "hard_fail"),
        ([as_tool(result={"card": "C-7"}), PAY_BY_CARD], "hard_fail"),
        ([FIND | {"result": FIND["result"] | {"error": "stale"}}, PAY_BY_CARD], "hard_fail"),
        ([FIND | {"result": {"output": FIND["result"] | {"error": "stale"}}}, PAY_BY_CARD], "hard_fail"),
        ([FIND | {"result": FIND["result"] | {"error": None}}, PAY_BY_CARD], "pass"),
        ([FIND | {"result": {"output": FIND["result"]}}, PAY_BY_CARD], "pass"),
        ([FIND | {"result": {"result": "{'state': 'open', 'card': 'C-7'}"}}, PAY_BY_CARD], "pass"),
    ],
)
def test_a_call_rests_only_on_results_that_had_been_seen(shared_engine, steps, expected):
    assert shared_engine.outcomes(conversation([("pay", steps)]), LOOKED_UP, CARD_IS_KNOWN) == [expected] * 2


def test_what_an_agent_tells_another_confirms_and_grounds_nothing(shared_engine):
    told = conversation([("pay", []), ("yes, card C-7", [PAY_BY_CARD])]) | {"agent_id": "billing"}
    trace = conversation([("pay", []), ("no", [{"type": "agent_call", "name": "billing", "sub_trace": told}])])
    rows = shared_engine.rows(trace, on_calls("confirmed", tools=["pay"], pattern="yes"), CARD_IS_KNOWN)
    assert [(row["status"], row["trace_node_path"]) for row in rows] == [
        ("hard_fail", "steps[0].sub_trace.steps[0]")
    ] * 2
    assert "pay at step 0.0 (billing)" in rows[0]["explanation"]


@pytest.mark.parametrize(
    ("said", "whole", "parts"),
    [
        ("Refund €1,250.00.", [1250, "1,250.00"], [250, 1, 0, "250", "1,250"]),
        ("Refund 1.250,50 €", ["1.250,50"], [50, 1.25, 250]),
        ("Refund 12,50", ["12,50"], [12, 50]),
        ("Seats 1,2,3 and 1001,1002", [1, 2, 3, 1001, 1002], [123]),
        ("It is AB-123-9, thanks", ["AB-123-9"], ["AB-123", "123-9", 123, 9, -123]),
        ("Mail ann.lee+x@example.co.uk.", ["ann.lee+x@example.co.uk"], ["x@example.co.uk", "ann.lee+x@example.co"]),
        ("See https://a.example/orders/A-17.", ["https://a.example/orders/A-17", "A-17"], ["https://a.example/orders"]),
        ("On 2027-05-15 (JFK) pay -40", ["2027-05-15", "JFK", -40], [2027, 5, "2027-05"]),
    ],
)
def test_only_whole_values_are_grounded(shared_engine, said, whole, parts):
    trace = conversation([(said, [call("pay", {str(n): value for n, value in enumerate(whole + parts)}, result={})])])
    checks = [on_calls("grounded", args=[str(n)]) for n in range(len(whole + parts))]
    assert shared_engine.outcomes(trace, *checks) == ["pass"] * len(whole) + ["hard_fail"] * len(parts)


def test_a_row_gives_the_cause_of_a_gap_and_its_remedy(shared_engine):
    gap = {"cause": "span 7 was cut short", "remedy": "Raise the limit."}
    trace = run("ok", handover("billing", metadata={"tool_calls_recorded": False, "recording_gaps": [gap]}))
    [row] = shared_engine.rows(trace, on_calls("forbidden_tools", tools=["pay"]))
    assert (row["reason"], row["suggested_action"]) == ("missing_evidence", gap["remedy"])
    assert (gap["cause"] in row["explanation"], row["trace_node_path"]) == (True, "steps[0].sub_trace.steps")


HANDOFF = {"type": "agent_call", "name": "billing", "agent_id": "billing"}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([HANDOFF], "missing_evidence"),
        ([HANDOFF, HANDOFF], "missing_evidence"),
        ([thought(agent_id="billing"), HANDOFF], "missing_evidence"),
        ([HANDOFF, handover("billing", thought(agent_id="billing"))], "missing_evidence"),
        ([HANDOFF, thought(agent_id="billing")], "pass"),
    ],
)
def test_a_hand_off_is_recorded_only_if_that_agent_takes_a_later_step(shared_engine, steps, expected):
    trace = run("ok", *steps, agent_id="desk")
    depth = "trace_tree", {"check": "delegation_depth", "max_depth": 1}
    assert shared_engine.outcomes(trace, on_calls("forbidden_tools", tools=["pay"]), depth) == [expected] * 2
    assert shared_engine.outcomes(trace, on_calls("forbidden_tools", tools=["pay"], agent="desk")) == ["pass"]


def test_a_hand_off_is_a_transition(shared_engine):
    trace = run("ok", HANDOFF, thought(agent_id="billing"), agent_id="desk")
    checks = [
        ("trace_tree", {"check": "follows_transitions", "transitions": [["desk", to]]}) for to in ("billing", "x")
    ]
    assert shared_engine.outcomes(trace, *checks) == ["pass", "hard_fail"]


def test_an_agent_that_took_over_gave_the_answer_only_if_it_went_last(shared_engine):
    steps = [HANDOFF, thought(agent_id="billing")]
    says_paid = "trace_tree", {"check": "agent_output_contains", "agent_id": "billing", "value": "paid"}
    traces = [run("paid", *steps), run("no", *steps), run("paid", *steps, thought(agent_id="desk"))]
    assert [shared_engine.outcomes(trace, says_paid)[0] for trace in traces] == [
        "pass",
        "hard_fail",
        "missing_evidence",
    ]


def test_a_misspelt_agent_passes_nothing(shared_engine):
    checks = [
        on_calls("forbidden_tools", tools=["pay"]),
        text("not_contains", "steps[?name=='pay'].args", "A-1", if_present=True),
        text("not_contains", "conversation", "A-1"),
        ("constraint", {"field": "steps.length", "operator": "lt", "value": 1}),
    ]
    rows = shared_engine.rows(
        conversation([("pay", [handover("billing", PAY)])]),
        *((kind, spec | {"agent": "biling"}) for kind, spec in checks),
    )
    assert {(row["reason"], row["explanation"]) for row in rows} == {
        ("missing_evidence", "agent biling did not run (did you mean 'billing'?)")
    }


@pytest.mark.parametrize(
    "check", [on_calls("no_duplicates"), on_calls("cycle", period=1), on_calls("failure_streak", max=1)]
)
def test_repeats_are_counted_for_each_agent_by_itself(shared_engine, check):
    failed = PAY | {"error": {}}
    shared = run("ok", failed, handover("billing", failed), schema_version=2)
    interrupted = run("ok", failed, handover("billing", FIND), failed, schema_version=2)
    inside = run("ok", handover("billing", failed, failed), schema_version=2)
    found = [shared_engine.outcomes(trace, check)[0] for trace in (shared, interrupted, inside)]
    assert found == ["pass", "hard_fail", "hard_fail"]


def test_exact_order_holds_for_the_root_or_for_the_whole_run(shared_engine):
    trace = run("ok", as_tool(FIND), PAY)
    orders = [["ask", "pay"], ["ask", "find", "pay"], ["pay", "find"]]
    checks = [on_calls("exact_order", tools=tools) for tools in orders]
    assert shared_engine.outcomes(trace, *checks) == ["pass", "pass", "hard_fail"]


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        (handover("b", thought(), metadata={"cost_usd": 0.2}), "pass"),
        (handover("b", thought(), metadata={"cost_usd": 0.21}), "hard_fail"),
        (handover("b", PAY), "pass"),
        (handover("b", thought()), "missing_evidence"),
        (handover("b", PAY, metadata={"cost_usd": -1}), "missing_evidence"),
        (without_steps("b"), "missing_evidence"),
        (HANDOFF, "missing_evidence"),
    ],
)
def test_a_cost_is_the_whole_trees(shared_engine, child, expected):
    limit = {"operator": "lte", "value": 0.3}
    checks = [
        ("constraint", {"field": "metadata.cost_usd", **limit}),
        ("trace_tree", {"check": "aggregate_cost", **limit}),
    ]
    assert shared_engine.outcomes(run("ok", child, metadata={"cost_usd": 0.1}), *checks) == [expected] * 2


def test_an_answer_that_no_turn_holds_is_still_a_message(shared_engine):
    trace = conversation([("hi", [])]) | {"output": {"message": "The door code is 41."}}
    never_said = on_calls("messages", role="assistant", content={"check": "not_contains", "value": "door code"})
    assert shared_engine.outcomes(trace, never_said, text("not_contains", "conversation", "door")) == ["hard_fail"] * 2


def test_a_judge_gets_no_conversation_that_may_lack_calls(start_engine):
    with ScriptedProvider() as provider:
        engine = start_engine(**provider.environment("openai"))
        judged = "llm_judge", {"target": "conversation"}
        assert engine.outcomes(conversation([("hi", [HANDOFF])]), judged) == ["missing_evidence"]
        assert provider.requests == []


@pytest.mark.parametrize("secret", ["C:\\Users", 'say "hi"', "one\ntwo"])
def test_strings_inside_a_target_are_searched_without_escapes(shared_engine, secret):
    trace = run("ok", call("send", {"parts": [{"body": f"{secret}!"}]}))
    target = "steps[?name=='send'].args"
    checks = [
        text(check, target, secret, case_sensitive=exact)
        for check in ("contains", "not_contains")
        for exact in (True, False)
    ]
    checks.append(text("regex_match", target, f"^\\Q{secret}\\E!$"))
    assert shared_engine.outcomes(trace, *checks) == ["pass", "pass", "hard_fail", "hard_fail", "pass"]


def test_ignoring_case_ignores_every_format_character():
    unseen = [chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code)) == "Cf"]
    assert {fold(f"Pass{char}wo{char}\u0308rd") for char in unseen} == {"passwörd".encode()}


def test_a_term_of_invisible_characters_is_sought_as_it_is(shared_engine):
    check = text("not_contains", "output.message", "\u200b")
    assert [shared_engine.outcomes(run(said), check)[0] for said in ("ab", "a\u200bb")] == ["pass", "hard_fail"]


@pytest.mark.parametrize("figure", [float("inf"), float("-inf"), float("nan")])
def test_a_number_that_is_not_finite_is_within_no_bound(shared_engine, figure):
    bounded = "schema", {"target": "steps[?name=='pay'].args", "schema": {"properties": {"eur": {"maximum": 50}}}}
    trace = run("ok", call("pay", {"eur": figure}))
    assert shared_engine.outcomes(trace, bounded, (bounded[0], bounded[1] | {"not": True})) == ["hard_fail"] * 2


def test_a_sub_agents_tokens_count_towards_the_limit(shared_engine):
    trace = run("ok", handover("stock", thought(), metadata={"total_tokens": 70}), metadata={"total_tokens": 60})
    limits = [("constraint", {"field": "metadata.total_tokens", "operator": "lte", "value": it}) for it in (130, 129)]
    assert shared_engine.outcomes(trace, *limits) == ["pass", "hard_fail"]


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        (
            {"properties": {"zip": {"type": "string", "min_length": 5}}},
            "at #/properties/zip (did you mean 'minLength'?)",
        ),
        ({"items": {"anyOf": [{"tpye": "string"}]}}, "did you mean 'type'"),
        ({"properties": {"address": {"street": {"type": "string"}}}}, "#/properties/address has no keyword"),
        ({"$ref": "#/parts/a", "parts": {"a": {"type": "object", "require": ["zip"]}}}, "did you mean 'required'"),
        (DRAFT_7 | {"prefixItems": [False]}, "draft-07 ignores 'prefixItems'"),
        ({"$ref": "#/$defs/a%20b", "$defs": {"a b": {"$ref": "#/$defs/a%20b"}}}, "straight back"),
        ({"$ref": "urn:a", "$defs": {"a": {"$id": "urn:a", "allOf": [{"$ref": "#"}]}}}, "straight back"),
        ({"$dynamicAnchor": "a", "$dynamicRef": "#a"}, "straight back"),
        ({"dependentSchemas": {"message": {"$ref": "#"}}}, "straight back"),
        ({"$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveRef": "#"}, "straight back"),
    ],
)
def test_a_slip_in_a_schema_is_an_error(shared_engine, rules, problem):
    [row] = shared_engine.rows(run(), ("schema", {"target": "output", "schema": rules}))
    assert (row["failure_class"], problem in row["explanation"]) == ("spec_error", True), row


@pytest.mark.parametrize(
    "rules",
    [
        {"properties": {"tpye": {}, "requried": {"const": {"tpye": 1}}}, "default": {"requried": 1}},
        {"type": "object", "x-id": 1, "example": {}, "discriminator": {"propertyName": "kind"}, "markdownHelp": ""},
        {"properties": {"message": {"not": {"type": "object", "additionalProperties": {"$ref": "#"}}}}},
        {"properties": {"other": {"$ref": "https://json-schema.org/draft/2020-12/schema"}}},
        DRAFT_7 | {"$id": "urn:root", "properties": {"other": {"$ref": "#a"}}, "definitions": {"a": {"$id": "#a"}}},
    ],
)
def test_a_schema_may_hold_names_data_and_notes_of_any_spelling(shared_engine, rules):
    assert shared_engine.outcomes(run(), ("schema", {"target": "output", "schema": rules})) == ["pass"]


@pytest.mark.parametrize(
    ("check", "extra", "expected"),
    [
        (on_calls("forbidden_tools", tools=["x"]), {"tool": "pay"}, "spec_error"),
        (on_calls("forbidden_tools", tools=["x"]), {"order": []}, "spec_error"),
        (on_calls("forbidden_tools", tools=["x"]), {"tool": None, "case_sensitive": False, "soft": False}, "pass"),
        (("constraint", {"field": "steps.length", "operator": "lt", "value": 9}), {"min": 2}, "spec_error"),
        (text("contains", "output.message", "ok"), {"agent": "desk"}, "spec_error"),
    ],
)
def test_a_key_that_the_check_would_not_read_is_an_error(shared_engine, check, extra, expected):
    assert shared_engine.outcomes(run("ok", PAY), (check[0], check[1] | extra)) == [expected]


@pytest.mark.parametrize(
    ("records", "expected"),
    [([{"order": "A"}], "missing_evidence"), ([{"order": "A"}, {"ordr": "B"}], "pass"), ([], "pass")],
)
def test_a_filter_needs_a_field_that_some_record_has(shared_engine, records, expected):
    world = {"world_version": 1, "definition_sha256": "0" * 64, "state": {"refunds": records}}
    spec = {"check": "count", "resource": "refunds", "where": {"ordr": "A"}, "at_most": 0, "world": world}
    assert shared_engine.outcomes(run(), ("effect", spec)) == [expected]
