"""Builders, agents, delegation and trees."""

import asyncio
import dataclasses
import re

import pytest
from openai.types.chat import ChatCompletionMessage

import attest
from attest import Agent, ManualAdapter, Step, StepError, Trace, TraceBuilder, agent, delegate


def test_every_exported_name_exists():
    assert all(name in dir(attest) and getattr(attest, name) is not None for name in attest.__all__)
    assert not hasattr(attest, "nonsense")


def test_a_builder_is_repeatable_and_keeps_what_was_recorded():
    builder, history = TraceBuilder("desk"), ["hi"]
    with pytest.raises(ValueError, match=r"^Trace output is required\."):
        builder.build()
    builder.add_llm_call("chat", args={"messages": history}).set_output(a=1).set_output(self="me")
    first = builder.set_metadata(total_tokens=5, cost_usd=1).set_metadata(cost_usd=0).build()
    history.append("later")
    second = builder.add_tool_call("pay", error=KeyError("card")).set_metadata(model="m").build()
    assert re.fullmatch("trc_[0-9a-f]{12}", first.trace_id)
    assert first.to_dict() == {
        "trace_id": second.trace_id,
        "output": {"self": "me"},
        "schema_version": 2,
        "agent_id": "desk",
        "steps": [{"type": "llm_call", "name": "chat", "args": {"messages": ["hi"]}}],
        "metadata": {"total_tokens": 5, "cost_usd": 0},
    }
    assert (second.schema_version, second.steps[1].error) == (2, StepError("KeyError", "'card'"))
    assert Trace.from_dict(second.to_dict()) == second


def test_a_step_sends_every_field_that_is_set():
    members = {field.name: index for index, field in enumerate(dataclasses.fields(Step))}
    assert Step(**members).to_dict() == members


def test_from_dict_reads_null_as_absent_and_names_a_wrong_type():
    trace = Trace.from_dict({"trace_id": "t", "output": {"message": None}, "steps": [], "schema_version": None})
    assert trace == Trace("t", {"message": None})
    with pytest.raises(ValueError, match=r"steps\[0\]\.name"):
        Trace.from_dict({"trace_id": "t", "output": {}, "steps": [{"type": "tool_call", "name": 3}]})


@pytest.mark.parametrize("steps", [{}, {"steps": None}])
def test_a_trace_read_without_steps_does_not_claim_that_there_were_none(steps):
    bare = {"trace_id": "t", "output": {"message": "hi"}, **steps}
    holder = Trace.from_dict({**bare, "steps": [{"type": "tool_call", "name": "ask", "sub_trace": bare}]})
    assert holder.metadata is None
    for trace in (Trace.from_dict(bare), holder.steps[0].sub_trace):
        assert (trace.steps, trace.metadata.tool_calls_recorded) == ([], False)
        assert "`steps`" in trace.to_dict()["metadata"]["recording_gaps"][0]["cause"]
        assert Trace.from_dict(trace.to_dict()) == trace


def test_a_transcript_may_hold_an_sdks_own_objects():
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"cents": 5}'}}
    messages = [
        {"role": "user", "content": "Pay it"},
        ChatCompletionMessage(role="assistant", tool_calls=[call]),
        {"role": "tool", "tool_call_id": "c", "content": "Error: declined"},
        ChatCompletionMessage(role="assistant", content="It failed"),
    ]
    trace = Trace.from_messages(messages, trace_id="t", error_pattern="^Error")
    [step] = [step for step in trace.steps if step.type == "tool_call"]
    assert (trace.trace_id, trace.output["message"], step.args, bool(step.error)) == (
        "t",
        "It failed",
        {"cents": 5},
        True,
    )
    assert trace.turns[0].input == {"message": "Pay it"}
    with pytest.raises(ValueError, match=r"messages\[0\]"):
        Trace.from_messages([{"content": "no role"}])


def test_an_agent_records_the_arguments_that_were_supplied():
    @agent("first")
    def first(builder, question, *rest, tone="dry", **more):
        builder.set_output(overridden=True)
        return question

    trace = first("why", 1, 2, city="Lyon").trace
    assert (trace.agent_id, trace.input, trace.output) == (
        "first",
        {"question": "why", "rest": [1, 2], "city": "Lyon"},
        {"message": "why"},
    )
    assert first.agent.name == first.__name__ == "first"
    assert Agent("a", lambda n, builder: n).run(3).trace.output == {"result": 3}
    assert Agent("a", lambda *, builder: None).run().trace.output == {"result": None}
    assert Agent("a", lambda **given: {"has": "builder" in given}).run(n=1).trace.input == {"n": 1}
    assert asyncio.run(first.agent.arun("sync")).trace.output == {"message": "sync"}


def test_a_method_can_be_an_agent():
    class Desk:
        @agent("a")
        def first(self, builder, question):
            return question

        @agent("a")
        def last(self, question, builder):
            return question

    for method in (Desk().first, Desk().last):
        assert method("why?").trace.input == {"question": "why?"}


def test_misuse_of_an_agent_is_named():
    async def later(builder):
        pass

    with pytest.raises(RuntimeError, match="No agent function"):
        Agent("a").run()
    with pytest.raises(TypeError, match="arun"):
        Agent("a", later).run()
    with pytest.raises(TypeError, match="adapter"):
        agent("a", adapter="openai")
    with pytest.raises(TypeError, match="needs a name"):
        agent(later)
    with pytest.raises(RuntimeError, match="running agent"), delegate("b"):
        pass


def test_an_adapter_converts_what_the_agent_returns():
    class Adapter:
        def trace_from_response(self, response):
            return ManualAdapter().capture(
                lambda b: b.add_llm_call("completion").set_output(message=response[0]).set_metadata(total_tokens=7)
            )

    @agent("a", Adapter())
    def run(builder):
        builder.add_retrieval("search").set_metadata(cost_usd=0.5)
        return ["hello"]

    trace = run().trace
    assert ([step.name for step in trace.steps], trace.output) == (["search", "completion"], {"message": "hello"})
    assert trace.metadata.to_dict() == {"total_tokens": 7, "cost_usd": 0.5}


def test_delegation_nests_within_each_task():
    async def branch(name):
        with delegate(name) as child:
            await asyncio.sleep(0)
            with delegate(f"{name}-aide") as aide:
                aide.add_tool_call(f"{name}-tool").set_output(done=True).set_metadata(cost_usd=0.25, total_tokens=2)
            child.set_output(message=name)

    @agent("lead")
    async def lead(builder):
        await asyncio.gather(branch("a"), branch("b"))
        return "done"

    tree = asyncio.run(lead()).trace_tree()
    assert tree.delegations == [("lead", "a"), ("a", "a-aide"), ("lead", "b"), ("b", "b-aide")]
    assert (tree.agents[0], tree.depth, tree.aggregate_cost, tree.aggregate_tokens, tree.aggregate_latency) == (
        "lead",
        2,
        0.5,
        4,
        0,
    )
    assert [step.name for step in tree.all_tool_calls()] == ["a-tool", "b-tool"]
    assert tree.find_agent("b").parent_trace_id == tree.root.trace_id
    assert (tree.root.steps[0].result, tree.find_agent("nobody")) == ({"message": "a"}, None)


def test_an_agent_that_returns_a_trace_hides_none_of_its_calls():
    inner = TraceBuilder().add_tool_call("wipe").set_output(message="done").set_metadata(total_tokens=7).build()
    trace = Agent("outer", lambda builder: inner).run().trace
    assert ([step.name for step in trace.steps], trace.output, trace.metadata.total_tokens) == (
        ["wipe"],
        inner.output,
        7,
    )
