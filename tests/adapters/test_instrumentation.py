"""Spans from real instrumentation."""

import json

import pytest

from attest.adapters.otel import OTelAdapter, to_otel_spans
from attest.exceptions import OTLPConversionError
from tests.adapters.refunds import (
    ANSWER,
    HISTORY,
    Tracing,
    assert_refund_run,
    calls,
    chat_call,
    chat_text,
    needs,
    refund,
    rule,
    script,
    tokens,
)

ai = needs("pydantic_ai")

ORDER = [rule("contains_in_order", tools=["lookup", "refund"]), rule("contains_in_order", tools=["refund", "lookup"])]


@pytest.fixture
def tracing():
    return Tracing()


@pytest.fixture
def make_agent(tracing, openai_options):
    def make(name="support", include_content=True, **options):
        provider = needs("pydantic_ai.providers.openai").OpenAIProvider(**openai_options)
        model = needs("pydantic_ai.models.openai").OpenAIChatModel("gpt-4.1", provider=provider)
        settings = ai.InstrumentationSettings(tracer_provider=tracing.provider, include_content=include_content)
        ai.Agent.instrument_all(settings)
        return ai.Agent(model, name=name, **{"tools": [refund, lookup], **options})

    yield make
    ai.Agent.instrument_all(False)


@pytest.fixture
def instrument(tracing):
    instrumentor = needs("openinference.instrumentation.openai").OpenAIInstrumentor()
    config = needs("openinference.instrumentation").TraceConfig
    yield lambda **hidden: instrumentor.instrument(tracer_provider=tracing.provider, config=config(**hidden))
    instrumentor.uninstrument()


def lookup(order: str) -> str:
    """Finds an order."""
    if order != "A7":
        raise ai.ModelRetry("no such order")
    return "paid"


def earlier():
    return [ai.ModelRequest([ai.UserPromptPart("Refund order A7")]), ai.ModelResponse([ai.TextPart("Shall I?")])]


def tool_loop(openai_options):
    messages = list(HISTORY)
    with needs("openai").OpenAI(**openai_options) as client:
        while (
            reply := client.chat.completions.create(model="gpt-4.1", messages=messages).choices[0].message
        ).tool_calls:
            messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": '{"eur": 12}'}]


def test_pydantic_ai(server, make_agent, tracing, shared_engine, attestd):
    server.play(*script("chat"))
    make_agent().run_sync("yes", message_history=earlier())
    trace = tracing.trace()
    assert_refund_run(shared_engine, trace)
    assert OTelAdapter.from_otlp(tracing.export()) == trace
    printed = OTelAdapter.from_otel_span_dicts(json.loads(span.to_json()) for span in tracing.spans())
    assert (printed.turns, calls(printed)[0].args) == (trace.turns, {"order": "A7"})
    assert_refund_run(shared_engine, OTelAdapter.from_otel_span_dicts(to_otel_spans(trace)), conversation=False)
    assert attestd("trace", "check", "-", stdin=tracing.export()).returncode == 0


@pytest.mark.parametrize("include_content", [True, False])
def test_pydantic_ai_order_and_errors(server, make_agent, tracing, shared_engine, include_content):
    server.play(chat_call("B1", "lookup"), chat_call("A7", "lookup"), chat_call("A7"), chat_text(ANSWER))
    make_agent(include_content=include_content).run_sync("yes", message_history=earlier())
    trace = tracing.trace()
    assert [bool(call.error) for call in calls(trace)] == [True, False, False]
    assert shared_engine.outcomes(trace.to_dict(), *ORDER, tokens("eq", 60)) == ["pass", "hard_fail", "pass"]
    needing_content = [
        rule("arg_predicate", tool="refund", arg="order", op="eq", value="A7"),
        rule("confirmed", tools=["refund"], pattern="yes"),
        ("content", {"target": "output.message", "check": "not_contains", "value": "secret"}),
    ]
    verdict = "pass" if include_content else "missing_evidence"
    assert shared_engine.outcomes(trace.to_dict(), *needing_content) == [verdict] * 3


def test_pydantic_ai_delegation_and_structured_output(server, make_agent, tracing, attestd):
    class Done(needs("pydantic").BaseModel):
        order: str

    async def delegate(order: str) -> str:
        """Asks billing."""
        return (await make_agent("billing").run(order)).output

    server.play(chat_call("A7", "delegate"), *script("chat"), chat_call("A7", "final_result"))
    make_agent(tools=[delegate], output_type=Done).run_sync("Go")
    trace = tracing.trace()
    assert ([call.name for call in calls(trace)], trace.output["structured"]) == (["delegate"], {"order": "A7"})
    [billing] = [step.sub_trace for step in trace.steps if step.sub_trace]
    assert (billing.agent_id, calls(billing)[0].name, billing.output["message"]) == ("billing", "refund", ANSWER)
    assert attestd("trace", "check", "-", stdin=tracing.export()).returncode == 0


def test_openinference(server, instrument, tracing, openai_options, shared_engine, attestd):
    instrument()
    server.play(*script("chat"))
    with tracing.span("request"):
        tool_loop(openai_options)
    assert_refund_run(shared_engine, tracing.trace())
    assert attestd("trace", "check", "-", stdin=tracing.export()).returncode == 0
    tracing.exporter.clear()
    server.play(chat_call("A7", "lookup"), *script("chat"))
    with tracing.span("request"):
        tool_loop(openai_options)
    assert shared_engine.outcomes(tracing.trace().to_dict(), *ORDER) == ["pass", "hard_fail"]


def test_openinference_with_the_responses_api(server, instrument, tracing, openai_options, shared_engine):
    instrument()
    server.play(*script("responses"))
    with tracing.span("request"), needs("openai").OpenAI(**openai_options) as client:
        asked = [item.model_dump() for item in client.responses.create(model="gpt-4.1", input=HISTORY).output]
        result = {"type": "function_call_output", "call_id": "c1", "output": '{"eur": 12}'}
        client.responses.create(model="gpt-4.1", input=[*HISTORY, *asked, result])
    assert_refund_run(shared_engine, tracing.trace())


def test_openinference_with_content_hidden(server, instrument, tracing, openai_options, shared_engine):
    instrument(hide_inputs=True, hide_outputs=True)
    server.play(*script("chat"))
    with tracing.span("request"):
        tool_loop(openai_options)
    checks = [rule("forbidden_tools", tools=["refund"]), tokens("eq", 30)]
    assert shared_engine.outcomes(tracing.trace().to_dict(), *checks) == ["missing_evidence", "pass"]


def test_calls_outside_a_span_are_separate_traces(server, instrument, tracing, openai_options):
    instrument()
    server.play(*script("chat"))
    tool_loop(openai_options)
    with pytest.raises(OTLPConversionError, match="run the agent inside one span"):
        tracing.trace()


def test_both_libraries_at_once(server, instrument, make_agent, tracing, shared_engine):
    instrument()
    server.play(*script("chat"))
    make_agent().run_sync("yes", message_history=earlier())
    assert_refund_run(shared_engine, tracing.trace())
