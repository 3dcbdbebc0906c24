import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.traces.otlp.conversion import convert
from attestd.traces.otlp.spans import read_export
from attestd.wire.values import encode
from tests.traces.spans import agent, answers, asks, chat, export, refund_run, says, span, tool

FAILED = {"code": 2, "message": "declined"}
FORBIDDEN = ("trace", {"check": "forbidden_tools", "tools": ["wipe"]})
CONFIRMED = ("trace", {"check": "confirmed", "tools": ["refund"], "pattern": "^yes"})


def conversion_of(spans):
    return convert(read_export(json.dumps(export(spans)).encode()))


def trace_of(*spans):
    return json.loads(encode(conversion_of(spans).sound_trace()))


def codes(*spans):
    return [issue.code for issue in conversion_of(spans).issues]


def conversation(trace):
    sides = [(side, turn[side]) for turn in trace.get("turns", ()) for side in ("input", "output") if side in turn]
    return [(side, message["message"]) for side, message in sides]


def under(field, value):
    return "constraint", {"field": f"metadata.{field}", "operator": "lte", "value": value}


def test_a_run_with_its_history(shared_engine):
    trace = trace_of(*refund_run())
    assert [step["type"] for step in trace["steps"]] == ["llm_call", "tool_call", "llm_call"]
    assert {"args": {"order": "A7"}, "result": {"eur": 12}, "tool_call_id": "c1"}.items() <= trace["steps"][1].items()
    assert trace["metadata"] == {"total_tokens": 30, "latency_ms": 39, "model": "small"}
    assert (trace["schema_version"], trace["agent_id"], trace["conversation_id"]) == (2, "support", "chat-9")
    assert (trace["input"], trace["output"]) == ({"message": "yes"}, {"message": "Refunded 12 euros"})
    assert [text for _, text in conversation(trace)] == ["Refund order A7", "Shall I?", "yes", "Refunded 12 euros"]
    assert trace["steps"][0]["exchange"]["response"] == [asks("c1", "refund", {"order": "A7"})]
    assert codes(*refund_run()) == []
    assert shared_engine.outcomes(trace, CONFIRMED, FORBIDDEN, under("cost_usd", 1)) == [
        "pass",
        "pass",
        "missing_evidence",
    ]


@given(st.permutations(refund_run()))
def test_the_order_of_spans_does_not_matter(spans):
    assert trace_of(*spans) == trace_of(*refund_run())


def test_nothing_is_made_up(shared_engine):
    trace = trace_of(agent(1), chat(2, 1, tokens=None), tool(3, 1, "refund"))
    checks = [
        under("total_tokens", 99),
        under("cost_usd", 1),
        ("content", {"target": "output.message", "check": "not_contains", "value": "secret"}),
        ("trace", {"check": "arg_predicate", "tool": "refund", "arg": "order", "op": "ne", "value": "B"}),
        CONFIRMED,
    ]
    assert set(shared_engine.outcomes(trace, *checks)) == {"missing_evidence"}
    assert trace["turns"] == [{"index": 0, "step_indices": [0, 1], "span_id": f"{1:016x}"}]


def test_a_sum_with_a_part_missing_stays_unset():
    priced = {"gen_ai.usage.cost": 0.25}
    assert trace_of(agent(1), chat(2, 1, more=priced), chat(3, 1, more=priced))["metadata"]["cost_usd"] == 0.5
    partial = trace_of(agent(1), chat(2, 1, more=priced), chat(3, 1, tokens=None))["metadata"]
    assert not partial.keys() & {"cost_usd", "total_tokens"}


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([chat(1, None)], "missing_evidence"),
        ([agent(1)], "missing_evidence"),
        ([span(1, None, {"http.route": "/"})], "missing_evidence"),
        ([tool(2, 1, "look")], "missing_evidence"),
        ([agent(1), tool(2, 1, "look"), agent(3, 1, "remote")], "missing_evidence"),
        ([chat(1, None, [says("user", "Hi"), answers("lost", "done")], says("assistant", "Ok"))], "missing_evidence"),
        ([chat(1, None, more={"gen_ai.output.messages": '[{"role":"assistant","par'})], "missing_evidence"),
        ([chat(1, None, more={"gen_ai.response.finish_reasons": ["stop"]})], "missing_evidence"),
        ([chat(1, None, more={"gen_ai.response.finish_reasons": ["end_turn"]})], "pass"),
        ([chat(1, None, reply=says("assistant", "Hi"))], "pass"),
        ([chat(1, None, reply=asks("c", "wipe", {}))], "hard_fail"),
        ([agent(1), tool(2, 1, "look"), span(3, 1, {"gen_ai.tool.name": "wipe"})], "hard_fail"),
        (
            [
                chat(1, None, reply=says("assistant", "Hi")),
                span(2, None, {"llm.system": "x"}, droppedAttributesCount=9),
            ],
            "missing_evidence",
        ),
        ([agent(1), tool(2, 1, "ask"), agent(3, 2, "helper"), tool(4, 3, "wipe")], "hard_fail"),
    ],
)
def test_a_forbidden_tool_never_passes_unseen(shared_engine, spans, expected):
    assert shared_engine.outcomes(trace_of(*spans), FORBIDDEN) == [expected]


def test_errors_and_retries():
    trace = trace_of(
        agent(1),
        chat(2, 1, tokens=None, status=FAILED, more={"error.type": "429"}),
        chat(3, 1),
        tool(4, 1, "pay", {"eur": 1}, status=FAILED),
        tool(5, 1, "pay", {"eur": 2}, {}),
        tool(6, 1, "pay", {"eur": 1}, {}),
    )
    assert [step.get("retry_of") for step in trace["steps"]] == [None, 0, None, None, 2]
    assert trace["steps"][0]["error"] == {"type": "429", "message": "declined"}
    assert trace["metadata"]["total_tokens"] == 15


def test_an_agent_under_another_is_a_delegation(shared_engine):
    trace = trace_of(agent(1), chat(2, 1), agent(3, 1, "billing"), chat(4, 3, tokens=(1, 1)))
    assert trace["handoffs"] == [{"from_agent": "support", "to_agent": "billing", "step_index": 1}]
    summary = shared_engine.result("validate_trace_tree", {"trace": trace})
    assert (summary["valid"], summary["agent_ids"], summary["aggregate_tokens"]) == (True, ["support", "billing"], 17)


def test_a_call_recorded_by_two_libraries_counts_once():
    trace = trace_of(
        agent(1), chat(2, 1, end=4), chat(3, 2), tool(5, 1, "pay", {"eur": 1}, end=7), tool(6, 5, "pay", None, [1])
    )
    assert [step["type"] for step in trace["steps"]] == ["llm_call", "tool_call"]
    assert (trace["metadata"]["total_tokens"], trace["steps"][1]["args"]) == (15, {"eur": 1})


def test_each_top_level_agent_span_is_a_turn():
    first = [says("user", "Hi")]
    second = [*first, says("assistant", "Hello"), says("user", "Hi")]
    trace = trace_of(
        span(1, None, {}, end=99),
        agent(2, 1, end=5),
        chat(3, 2, first, tokens=None, status=FAILED),
        chat(4, 2, first, says("assistant", "Hello")),
        agent(6, 1, end=9),
        chat(7, 6, second, says("assistant", "Again?")),
    )
    assert [text for _, text in conversation(trace)] == ["Hi", "Hello", "Hi", "Again?"]
    assert [(turn["step_indices"], int(turn["span_id"])) for turn in trace["turns"]] == [([0, 1], 2), ([2], 6)]


def test_side_prompts_are_not_the_users_words():
    asked = {"gen_ai.input.messages": json.dumps([says("user", "no")])}
    trace = trace_of(
        agent(1, more=asked),
        chat(2, 1, [says("user", "yes or no: is this rude?")], says("assistant", "not rude")),
        chat(3, 1, [says("assistant", "Shall I?"), says("user", "no")], asks("c", "summarize", {})),
        tool(4, 1, "summarize", {}, "short", "c", end=6),
        chat(5, 4, [says("user", "yes, summarize")], says("assistant", "short")),
    )
    assert conversation(trace) == [("output", "Shall I?"), ("input", "no")]
    assert trace["output"] == {"message": None}


def test_a_result_may_be_known_only_from_a_prompt():
    agent_span, first, _, second = refund_run()
    trace = trace_of(agent_span, first, second)
    assert (trace["steps"][1]["result"], trace["schema_version"]) == ({"eur": 12}, 2)


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([agent(1), chat(2, 9)], ["orphan_span", "multiple_roots"]),
        ([agent(1, 9, flags=0x301)], []),
        ([agent(1), chat(2, 3), chat(3, 2, start=2)], ["parent_cycle"]),
        ([agent(1), agent(1)], ["duplicate_span_id"]),
        ([agent(1), agent(1, name="other")], ["duplicate_span_id", "conversion_failed"]),
        ([agent(1), chat(2, 1, reply=asks("c", "pay", {}))], ["unpaired_tool_call"]),
        ([agent(1), chat(2, 1, reply=says("assistant", "Hi")), tool(3, 1, "pay")], ["unpaired_tool_result"]),
        ([agent(1), chat(2, 1), tool(3, 1, "pay")], []),
        ([agent(1), agent(2, traceId="ab" * 16)], ["multiple_traces"]),
        ([agent(1, end=2), chat(5, 1)], ["outside_parent"]),
        ([chat(5, None, end=1)], ["end_before_start"]),
        ([span(1, None, {})], ["no_genai_spans"]),
        ([agent(number, number - 1) for number in range(1, 9)], ["conversion_failed"]),
    ],
)
def test_integrity(spans, expected):
    assert codes(*spans) == expected


def test_coverage_counts_what_spans_lack():
    coverage = conversion_of([*refund_run(), chat(5, 1, tokens=None), tool(6, 1, "log")]).coverage
    assert coverage == {"tokens": 1, "cost": 3, "content": 1, "model": 0, "tool_call_id": 1, "tool_content": 1}


def test_openinference_kinds():
    def kind(name, **attributes):
        return {"openinference.span.kind": name, **{key.replace("__", "."): v for key, v in attributes.items()}}

    trace = trace_of(
        span(1, None, kind("CHAIN", input__value="How long?", output__value="A day", session__id="s"), end=9),
        span(2, 1, kind("RETRIEVER", input__value="refunds", retrieval__documents__0__document__content="A day")),
        span(3, 1, kind("TOOL", tool__name="look", input__value='{"n": 1}', output__value="__REDACTED__")),
    )
    assert [(step["type"], step["args"], step.get("result")) for step in trace["steps"]] == [
        ("retrieval", {"query": "refunds"}, {"documents": [{"content": "A day"}]}),
        ("tool_call", {"n": 1}, None),
    ]
    assert (conversation(trace), trace["conversation_id"]) == ([("input", "How long?"), ("output", "A day")], "s")


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.prompt": "Hi", "gen_ai.completion": "Hello"},
        {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.content": "Hello"},
        {"gen_ai.input.messages": [says("user", "Hi")], "gen_ai.output.messages": [says("assistant", "Hello")]},
    ],
)
def test_other_spellings_of_messages(attributes):
    assert conversation(trace_of(chat(1, None, more=attributes))) == [("input", "Hi"), ("output", "Hello")]


def test_a_long_chain_of_spans_needs_no_deep_stack():
    spans = [span(number, number - 1, {}, end=9000) for number in range(1, 5000)]
    assert trace_of(*spans, tool(5000, 4999, "pay"))["steps"][0]["name"] == "pay"


ATTRIBUTE_NAMES = st.sampled_from(
    """gen_ai.input.messages gen_ai.output.messages gen_ai.prompt gen_ai.usage.input_tokens gen_ai.usage.cost
    gen_ai.tool.name gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.agent.name input.value output.value
    llm.input_messages.0.message.role llm.output_messages.0.message.content llm.output_messages.1.message.contents.0.x
    llm.output_messages.0.message.tool_calls.0.tool_call.id gen_ai.response.finish_reasons final_result error.type
    gen_ai.retrieval.documents""".split()  # noqa: SIM905
)
ODD_VALUES = st.sampled_from(
    ["", " ", "user", "[]", "{}", "[1]", '[{"role":1}]', '[{"role":"user","parts":[3]}]', -1, 1.5, True, [], [[]], {}]
)
OPERATIONS = st.sampled_from(["chat", "execute_tool", "invoke_agent", "retrieval", "embeddings", "invoke_workflow"])


@given(st.lists(st.tuples(st.integers(0, 4), OPERATIONS, st.dictionaries(ATTRIBUTE_NAMES, ODD_VALUES)), max_size=5))
def test_odd_spans_give_a_valid_trace_or_an_issue(shapes):
    spans = [
        span(number, parent, {"gen_ai.operation.name": operation, **attributes})
        for number, (parent, operation, attributes) in enumerate(shapes, 1)
    ]
    conversion = conversion_of(spans)
    assert conversion.trace is not None or not conversion.ok
    assert not any("would refuse" in issue.message for issue in conversion.issues)


@pytest.mark.parametrize(
    ("attributes", "outcome", "issues"),
    [
        ({"gen_ai.operation.name": "exceute_tool"}, "missing_evidence", ["unknown_operation"]),
        ({"openinference.span.kind": "ACTION"}, "missing_evidence", ["unknown_operation"]),
        ({"openinference.span.kind": "UNKNOWN", "tool.name": "wipe"}, "missing_evidence", ["unknown_operation"]),
        ({"openinference.span.kind": "UNKNOWN"}, "pass", []),
        *(({"gen_ai.operation.name": name}, "pass", []) for name in ("plan", "search_memory", "agent_step")),
        ({"tool.name": "wipe"}, "missing_evidence", ["unknown_operation"]),
        ({"tool.name": "wipe", "openinference.span.kind": "CHAIN"}, "missing_evidence", ["unknown_operation"]),
        ({"ai.toolCall.name": "wipe"}, "missing_evidence", ["unknown_operation"]),
        ({"traceloop.span.kind": "tool"}, "missing_evidence", ["unknown_operation"]),
        ({"mlflow.spanType": '"TOOL"'}, "missing_evidence", ["unknown_operation"]),
        ({"mcp.method.name": "tools/call"}, "missing_evidence", ["unknown_operation"]),
        ({"gen_ai.operation.name": "execute_tool"}, "missing_evidence", ["unknown_operation"]),
        ({"gen_ai.operation.name": "exceute_tool", "gen_ai.tool.name": "wipe"}, "hard_fail", []),
        ({"gen_ai.operation.name": "create_agent"}, "pass", []),
        ({"gen_ai.operation.name": "own", "openinference.span.kind": "CHAIN"}, "pass", []),
        ({"lk.function_tool.name": "wipe"}, "missing_evidence", ["unknown_operation"]),
        ({"logfire.msg_template": "Function: {name}"}, "missing_evidence", ["unknown_operation"]),
        ({"http.request.method": "GET", "product.type": "tool", "build.tool.name": "gradle"}, "pass", []),
    ],
)
@pytest.mark.parametrize("parent", [1, 4])
def test_a_span_of_an_unknown_kind_may_be_any_call(shared_engine, attributes, outcome, issues, parent):
    helper = [agent(4, 1, "helper", end=20), chat(5, 4), tool(6, 4, "look")]
    spans = [agent(1), chat(2, 1), tool(3, 1, "look"), *helper, span(7, parent, attributes)]
    tokens = "trace_tree", {"check": "aggregate_tokens", "operator": "lte", "value": 100}
    assert shared_engine.outcomes(trace_of(*spans), FORBIDDEN, tokens) == [outcome, outcome if issues else "pass"]
    assert codes(*spans) == issues
