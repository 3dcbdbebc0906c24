import asyncio

import pytest

from attest.adapters.llamaindex import LlamaIndexInstrumentationHandler
from tests.adapters.refunds import ANSWER, HISTORY, assert_refund_run, calls, chat_call, chat_text, needs, refund, said

core = needs("llama_index.core")
workflow = needs("llama_index.core.agent.workflow")
llms = needs("llama_index.core.llms")


@pytest.fixture
def llm(server):
    return needs("llama_index.llms.openai").OpenAI("gpt-4.1", api_base=f"{server.url}/v1", api_key="scripted")


async def converse(agent):
    with LlamaIndexInstrumentationHandler() as handler:
        await agent.run("yes", chat_history=[llms.ChatMessage(**message) for message in HISTORY[:2]])
    return handler.build_trace()


def test_a_function_agent(server, llm, shared_engine):
    server.play(chat_call("A7"), chat_text(ANSWER))
    trace = asyncio.run(converse(workflow.FunctionAgent(tools=[refund], llm=llm, streaming=False)))
    assert_refund_run(shared_engine, trace)
    assert (calls(trace)[0].result, trace.metadata.model) == ({"eur": 12}, "gpt-4.1")


def test_a_react_agent_whose_calls_are_only_text(server, llm, shared_engine):
    acts = 'Thought: go\nAction: refund\nAction Input: {"order": "A7"}'
    server.play(chat_text(acts), chat_text(f"Thought: done\nAnswer: {ANSWER}"))
    trace = asyncio.run(converse(workflow.ReActAgent(tools=[refund], llm=llm, streaming=False)))
    assert_refund_run(shared_engine, trace, conversation=False)
    assert [turn.input["message"] for turn in trace.turns if turn.input] == ["Refund order A7", "yes"]


def test_a_streaming_agent():
    block = needs("llama_index.core.base.llms.types").ToolCallBlock
    replies = iter(
        [[block(tool_call_id="c", tool_name="refund", tool_kwargs={"order": "A7"})], [llms.TextBlock(text=ANSWER)]]
    )
    mock = needs("llama_index.core.llms.mock").MockFunctionCallingLLM(
        response_generator=lambda *_, **__: llms.ChatMessage(role="assistant", blocks=next(replies))
    )
    trace = asyncio.run(converse(workflow.FunctionAgent(tools=[refund], llm=mock)))
    assert [step.type for step in trace.steps] == ["llm_call", "tool_call", "llm_call"]
    assert (said(trace)[-1], trace.metadata.total_tokens) == (ANSWER, None)


def test_failed_and_unknown_tools(server, llm):
    server.play(chat_call("B1"), chat_call("A7", "invented"), chat_text("Sorry"))
    trace = asyncio.run(converse(workflow.FunctionAgent(tools=[refund], llm=llm, streaming=False)))
    assert [(call.name, call.error.type) for call in calls(trace)] == [
        ("refund", "LookupError"),
        ("invented", "tool_error"),
    ]


def test_a_query_engine(server, llm):
    nodes = [needs("llama_index.core.schema").TextNode(text="Refunds take a day", id_="n1")]
    engine = core.VectorStoreIndex(nodes, embed_model=core.MockEmbedding(embed_dim=4)).as_query_engine(llm=llm)
    server.play(chat_text("A day"))
    with LlamaIndexInstrumentationHandler() as handler:
        engine.query("How long?")
    engine.query("After the handler is detached")
    trace = handler.build_trace(cost_usd=0.01)
    assert [step.name for step in trace.steps] == ["retrieve", "chat_completion"]
    assert trace.steps[0].result["nodes"][0]["node_id"] == "n1"
    assert (said(trace), trace.metadata.cost_usd) == (["How long?", "A day"], 0.01)


def test_concurrent_captures_stay_apart():
    tool = needs("llama_index.core.tools").FunctionTool.from_defaults(refund)

    async def capture(barrier, times):
        with LlamaIndexInstrumentationHandler() as handler:
            await barrier.wait()
            for _ in range(times):
                await tool.acall(order="A7")
            await barrier.wait()
        return [call.args for call in calls(handler.build_trace("Go", "Done"))]

    async def both():
        barrier = asyncio.Barrier(2)
        return await asyncio.gather(capture(barrier, 1), capture(barrier, 2))

    assert asyncio.run(both()) == [[{"order": "A7"}], [{"order": "A7"}] * 2]
