"""Rules that hold for every check on calls, on generated runs."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.support import conversation, on_calls, text, without_steps
from tests.support.traces import call, handover

TOOLS = ["find", "pay", "mail"]
AGENTS = ["desk", "billing"]
# Stands where steps were taken out.
MARK = object()
PAY_ARGS = "steps[?name=='pay'].args"
OPEN = {"result": "state", "op": "eq", "value": "open"}
SMALL = {"arg": "eur", "op": "lt", "value": 9}


def count(operator, value):
    return "constraint", {"field": "steps[?type=='tool_call'].length", "operator": operator, "value": value}


# These do not care which agent made a call.
ON_CALLS = [
    on_calls("required_tools", tools=["pay", "find"]),
    on_calls("forbidden_tools", tools=["mail"]),
    on_calls("contains_in_order", tools=["find", "pay"]),
    on_calls("exact_order", tools=["find", "pay"]),
    on_calls("loop_detection", tool="pay", max_repetitions=1),
    on_calls("tool_order", before="find", after="pay"),
    on_calls("tool_cardinality", tool="pay", max=1, per="id"),
    on_calls("tool_cardinality", tool="pay", min=2, per="id"),
    on_calls("tool_cardinality", tool="find", min=1),
    *(
        on_calls("trajectory", mode=mode, tools=["find", "pay"])
        for mode in ("strict", "unordered", "subset", "superset")
    ),
    on_calls("trajectory", mode="partial_order", order=[["find", "pay"]]),
    on_calls("arg_predicate", tool="pay", **SMALL),
    on_calls("calls_match", calls=[{"tool": "pay", "args": {"id": "A-1"}}], among=["mail"]),
    on_calls("calls_match", calls=[{"tool": "find"}, {"tool": "pay"}], ordered=True),
    on_calls("confirmed", tools=["pay"], pattern="yes"),
    on_calls("precondition", tool="pay", source=["find"], on="id", require=[OPEN, SMALL]),
    on_calls("precondition", tool="pay", source=["find"], require=[]),
    on_calls("grounded", args=["id"], tools=["pay"]),
    ("trace_tree", {"check": "all_tools_called", "tools": ["pay"]}),
    *(count(operator, 2) for operator in ("lte", "gte", "eq")),
    text("contains", PAY_ARGS, "A-1"),
    text("not_contains", PAY_ARGS, "B-2", if_present=True),
    ("schema", {"target": PAY_ARGS, "schema": {"properties": {"eur": {"maximum": 5}}}}),
    text("contains", "conversation", "B-2"),
    text("not_contains", "conversation", "B-2"),
]
ON_EACH_AGENT = [on_calls("no_duplicates"), on_calls("cycle", period=1), on_calls("failure_streak", max=1)]

ids = st.sampled_from(["A-1", "B-2"])
calls = st.builds(
    lambda name, key, eur, state, other, failed: call(
        name, {"id": key, "eur": eur}, result={"state": state, "next": other}, **{"error": {}} if failed else {}
    ),
    st.sampled_from([*TOOLS, "find", "pay"]),
    ids,
    st.sampled_from([5, 10]),
    st.sampled_from(["open", "shut"]),
    ids,
    st.sampled_from([False, False, True]),
)
# What the user says in each turn, and the calls that follow.
talks = st.lists(
    st.tuples(st.sampled_from(["yes", "no", "see A-1"]), st.lists(calls, max_size=3)), min_size=1, max_size=2
)


def with_a_stretch_replaced(data, talk, replace):
    """Replaces some neighbouring steps of one turn, which may be none, with the steps that `replace` gives."""
    turn = data.draw(st.integers(0, len(talk) - 1))
    said, steps = talk[turn]
    start = data.draw(st.integers(0, len(steps)))
    end = data.draw(st.integers(start, len(steps)))
    return [*talk[:turn], (said, [*steps[:start], *replace(steps[start:end]), *steps[end:]]), *talk[turn + 1 :]]


def changes(checks, before, after):
    return [(check, was, now) for check, was, now in zip(checks, before, after, strict=True) if was != now]


@settings(max_examples=300)
@given(talks, st.data())
def test_moving_calls_into_sub_agents_changes_no_verdict(shared_engine, talk, data):
    moved = talk
    for agent in data.draw(st.lists(st.sampled_from(["billing", "stock"]), min_size=1, max_size=3)):
        moved = with_a_stretch_replaced(data, moved, lambda steps, agent=agent: [handover(agent, *steps)])
    before, after = (shared_engine.outcomes(conversation(each), *ON_CALLS) for each in (talk, moved))
    assert changes(ON_CALLS, before, after) == []


@settings(max_examples=200)
@given(talks, st.data(), st.sampled_from(["flag", "no sub-trace", "partial sub-trace", "no steps"]))
def test_hiding_calls_leaves_a_verdict_as_it_was_or_takes_it_away(shared_engine, talk, data, how):
    partial = {"metadata": {"tool_calls_recorded": False}}
    hidden = []

    def hide(steps):
        hidden.extend(steps)
        return [MARK]

    def without(replacement):
        return [
            (said, [new for step in steps for new in (replacement if step is MARK else [step])]) for said, steps in cut
        ]

    cut = with_a_stretch_replaced(data, talk, hide)
    whole = conversation(talk if how == "flag" else without([handover("billing", *hidden)]))
    if how == "flag":
        part = conversation(without([]), **partial)
    elif how == "no sub-trace":
        part = conversation(without([{"type": "agent_call", "name": "billing"}]))
    elif how == "partial sub-trace":
        part = conversation(without([handover("billing", *hidden[1::2], **partial)]))
    else:
        part = conversation(without([without_steps("billing")]))
    checks = [*ON_CALLS, *ON_EACH_AGENT]
    checks += [(kind, spec | {"agent": agent}) for kind, spec in checks if kind != "trace_tree" for agent in AGENTS]
    before, after = (shared_engine.outcomes(each, *checks) for each in (whole, part))
    assert [change for change in changes(checks, before, after) if change[2] != "missing_evidence"] == []


@settings(max_examples=200)
@given(talks, st.lists(calls, max_size=3), st.data())
def test_one_agent_is_judged_as_if_no_other_had_run(shared_engine, talk, others, data):
    checks = [
        check for check in ON_CALLS + ON_EACH_AGENT if check[0] != "trace_tree" and "exact_order" not in str(check)
    ]
    mixed = with_a_stretch_replaced(data, talk, lambda steps: [*steps, handover("billing", *others)])
    limited = [(kind, spec | {"agent": "desk"}) for kind, spec in checks]
    alone, among_others = (
        shared_engine.outcomes(conversation(talk), *checks),
        shared_engine.outcomes(conversation(mixed), *limited),
    )
    assert changes(checks, alone, among_others) == []
