import asyncio

import pytest

from attest.adapters.langchain import LangChainAdapter, LangChainCallbackHandler
from tests.adapters.refunds import ANSWER, HISTORY, assert_refund_run, calls, chat_call, chat_text, needs, refund, rule
from tests.adapters.refunds import said as conversation
from tests.support.provider import Fail

agents = needs("langchain.agents")
middleware = needs("langchain.agents.middleware")
memory = needs("langgraph.checkpoint.memory")
tools = needs("langchain_core.tools")

THREAD = {"configurable": {"thread_id": "t1"}}


@pytest.fixture
def model(openai_options):
    return needs("langchain_openai").ChatOpenAI(model="gpt-4.1", max_retries=0, **openai_options)


def run(runnable, given, **config):
    adapter = LangChainAdapter()
    with adapter.capture() as handler:
        runnable.invoke(given, {"callbacks": [handler], **config})
    return adapter.trace


def test_an_agent(server, model, shared_engine):
    server.play(chat_call("A7"), chat_text(ANSWER))
    trace = run(agents.create_agent(model, [refund], system_prompt="Be brief"), {"messages": HISTORY})
    assert_refund_run(shared_engine, trace)
    assert [step.name for step in trace.steps] == ["gpt-4.1", "refund", "gpt-4.1"]
    assert (calls(trace)[0].result, trace.input) == ({"output": {"eur": 12}}, {"message": "yes"})


def test_an_async_agent(server, model, shared_engine):
    server.play(chat_call("A7"), chat_text(ANSWER))
    handler = LangChainCallbackHandler()
    asyncio.run(agents.create_agent(model, [refund]).ainvoke({"messages": HISTORY}, {"callbacks": [handler]}))
    assert_refund_run(shared_engine, handler.build_trace())
    with pytest.raises(RuntimeError, match="already"):
        handler.build_trace()


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_checkpointed_conversation(server, model, shared_engine, from_the_start):
    server.play(chat_text("Shall I?"), chat_call("A7"), chat_text(ANSWER))
    graph, handler = (
        agents.create_agent(model, [refund], checkpointer=memory.InMemorySaver()),
        LangChainCallbackHandler(),
    )
    graph.invoke({"messages": HISTORY[:1]}, {"callbacks": [handler] * from_the_start, **THREAD})
    graph.invoke({"messages": [("user", "yes")]}, {"callbacks": [handler], **THREAD})
    trace = handler.build_trace()
    assert_refund_run(shared_engine, trace, total_tokens=45 if from_the_start else 30)
    assert trace.conversation_id == "t1"


def test_a_call_that_waits_for_approval(server, model, shared_engine):
    server.play(chat_call("A7"), chat_text(ANSWER))
    approval = middleware.HumanInTheLoopMiddleware({"refund": True})
    graph = agents.create_agent(model, [refund], middleware=[approval], checkpointer=memory.InMemorySaver())
    paused = run(graph, {"messages": HISTORY}, **THREAD)
    assert calls(paused)[0].error.type == "not_run"
    approve = needs("langgraph.types").Command(resume={"decisions": [{"type": "approve"}]})
    assert_refund_run(shared_engine, run(graph, approve, **THREAD), total_tokens=15)


def test_failed_and_unknown_tools(server, model):
    def declined(order: str):
        """Always fails."""
        raise tools.ToolException("card declined")

    server.play(chat_call("A7", "declined"), chat_call("A7", "invented"), chat_call("B1"))
    handled = tools.StructuredTool.from_function(declined, handle_tool_error=True)
    adapter = LangChainAdapter()
    with pytest.raises(LookupError), adapter.capture() as handler:
        agents.create_agent(model, [handled, refund]).invoke({"messages": HISTORY}, {"callbacks": [handler]})
    assert [(call.name, call.error.type) for call in calls(adapter.trace)] == [
        ("declined", "tool_error"),
        ("invented", "tool_error"),
        ("refund", "LookupError"),
    ]
    assert (calls(adapter.trace)[2].result, adapter.trace.output) == ({"error": "no order B1"}, {"message": None})


def test_an_agent_inside_a_tool(server, model, shared_engine):
    def delegate(order: str):
        """Asks billing."""
        return agents.create_agent(model, [refund]).invoke({"messages": [("user", "do it")]})["messages"][-1].text

    server.play(chat_call("A7", "delegate"), chat_call("A7"), chat_text("inner"), chat_text(ANSWER))
    trace = run(agents.create_agent(model, [delegate]), {"messages": HISTORY})
    [outer] = calls(trace)
    assert [call.name for call in (outer, *calls(outer.sub_trace))] == ["delegate", "refund"]
    assert conversation(trace)[2:] == ["yes", ANSWER]


def test_a_retrieval_chain(server, model):
    store = needs("langchain_core.vectorstores").InMemoryVectorStore.from_texts(
        ["Refunds take a day"], needs("langchain_core.embeddings").DeterministicFakeEmbedding(size=4)
    )
    prompt = needs("langchain_core.prompts").ChatPromptTemplate.from_template("{context}\n{question}")
    parser = needs("langchain_core.output_parsers").StrOutputParser()
    server.play(Fail(500), chat_text("A day"))
    retrying = model.with_retry(wait_exponential_jitter=False)
    trace = run({"context": store.as_retriever(), "question": str} | prompt | retrying | parser, "How long?")
    assert [(step.type, step.retry_of) for step in trace.steps] == [
        ("retrieval", None),
        ("llm_call", None),
        ("llm_call", 1),
    ]
    assert trace.steps[0].result["documents"][0]["text"] == "Refunds take a day"
    assert conversation(trace) == ["How long?", "A day"]


def test_a_streamed_chain():
    fake = needs("langchain_core.language_models").GenericFakeChatModel(messages=iter(["In Lyon now"]))
    chain = needs("langchain_core.prompts").ChatPromptTemplate.from_template("{input}") | fake
    handler = LangChainCallbackHandler()
    assert len(list(chain.stream({"input": "Where?"}, {"callbacks": [handler]}))) > 1
    assert conversation(handler.build_trace()) == ["Where?", "In Lyon now"]


def test_a_handler_that_saw_nothing_proves_nothing(shared_engine):
    trace = LangChainCallbackHandler().build_trace().to_dict()
    assert shared_engine.outcomes(trace, rule("forbidden_tools", tools=["wipe"])) == ["missing_evidence"]
