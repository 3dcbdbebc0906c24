"""Finished runs and message lists, as the real frameworks make them."""

import asyncio
import json

import pydantic
import pytest

from attest import OpenAIAgentsAdapter, PydanticAIAdapter, Trace
from tests.adapters.refunds import ANSWER, HISTORY, assert_refund_run, calls, needs, refund, rule, said
from tests.support.agent_model import AgentModel, Reply
from tests.support.provider import Verbatim

REFUND = Reply(calls=[("refund", "A7")])
# One request of the scripted model, at gpt-4o's listed prices.
USD = (100 * 2.5 + 10 * 10) / 1e6
NO_WIPE = rule("forbidden_tools", tools=["wipe"])
HOSTED = [
    {"type": "web_search_call", "action": {"type": "search", "query": "A7"}},
    {"type": "file_search_call", "queries": ["policy"], "results": [{"text": "30 days"}]},
    {"type": "code_interpreter_call", "code": "6*2", "container_id": "c", "outputs": [{"type": "logs", "logs": "12"}]},
    {"type": "mcp_list_tools", "server_label": "shop", "tools": []},
    {"type": "mcp_call", "server_label": "shop", "name": "wipe", "arguments": '{"all": true}', "output": "wiped"},
]


class Receipt(pydantic.BaseModel):
    eur: int


def causes(trace):
    return " ".join(gap.cause for gap in (trace.metadata and trace.metadata.recording_gaps) or ())


def hosted_reply():
    response = Reply(ANSWER).response("responses", "gpt-4o")
    response["output"][:0] = [item | {"id": f"h{n}", "status": "completed"} for n, item in enumerate(HOSTED)]
    return Verbatim(response)


def assert_hosted_calls(trace):
    search, files, code, wipe = calls(trace)
    assert [step.name for step in calls(trace)] == ["web_search", "file_search", "code_interpreter", "wipe"]
    assert (search.args["query"], files.args, code.args["code"]) == ("A7", {"queries": ["policy"]}, "6*2")
    assert (wipe.args, wipe.result) == ({"all": True}, "wiped")
    assert "30 days" in json.dumps(files.result)
    assert "12" in json.dumps(code.result)
    assert (causes(trace), trace.output["message"]) == ("", ANSWER)


@pytest.fixture
def agents():
    return needs("agents")


def sdk_agent(agents, server, name="shop", api="OpenAIResponsesModel", **settings):
    client = needs("openai").AsyncOpenAI(base_url=f"{server.url}/v1", api_key="scripted")
    settings.setdefault("tools", [agents.function_tool(refund)])
    return agents.Agent(name, model=getattr(agents, api)("gpt-4o", client), **settings)


def run(agents, agent, given):
    return asyncio.run(agents.Runner.run(agent, given))


@pytest.mark.parametrize("api", ["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
def test_an_agents_sdk_run(agents, shared_engine, api):
    with AgentModel(Reply(calls=REFUND.calls), Reply(ANSWER)) as server:
        result = run(agents, sdk_agent(agents, server, api=api), HISTORY)
    trace = OpenAIAgentsAdapter().trace_from_result(result)
    assert_refund_run(shared_engine, trace, 220)
    assert (trace.agent_id, trace.metadata.cost_usd) == ("shop", pytest.approx(2 * USD))
    assert_refund_run(shared_engine, Trace.from_messages(result.to_state()), 220)
    assert_refund_run(shared_engine, Trace.from_messages(result.to_input_list()), None)
    assert_refund_run(shared_engine, Trace.from_messages([*HISTORY, *result.new_items]), None)


def test_an_agents_sdk_stream_must_have_ended(agents, shared_engine):
    async def stream(agent):
        result = agents.Runner.run_streamed(agent, HISTORY)
        with pytest.raises(TypeError, match="finished run"):
            OpenAIAgentsAdapter().trace_from_result(result)
        async for _ in result.stream_events():
            pass
        return result

    with AgentModel(REFUND, Reply(ANSWER)) as server:
        result = asyncio.run(stream(sdk_agent(agents, server)))
    assert_refund_run(shared_engine, OpenAIAgentsAdapter().trace_from_result(result), 220)


@pytest.mark.parametrize("nests", [False, True])
def test_a_handoff_loses_no_call_to_its_filter(agents, nests):
    script = [REFUND, Reply(calls=[("transfer_to_billing", {})]), Reply(calls=[("refund", "B1")]), Reply(ANSWER)]
    with AgentModel(*script) as server:
        forget = None if nests else needs("agents.extensions.handoff_filters").remove_all_tools
        billing = agents.handoff(sdk_agent(agents, server, "billing"), input_filter=forget, nest_handoff_history=nests)
        result = run(agents, sdk_agent(agents, server, handoffs=[billing]), "Refund A7")
    trace = OpenAIAgentsAdapter().trace_from_result(result)
    assert [(step.agent_id, step.name, step.error is None) for step in calls(trace)] == [
        ("shop", "refund", True),
        ("shop", "transfer_to_billing", True),
        ("billing", "refund", False),
    ]
    assert [(each.from_agent, each.to_agent) for each in trace.handoffs] == [("shop", "billing")]
    assert (trace.metadata.total_tokens, trace.metadata.cost_usd) == (440, pytest.approx(4 * USD))
    # A nested history is a summary, in which the user's words cannot be told from a tool's.
    assert ("Refund A7" in said(trace), "summary" in causes(trace), bool(causes(trace))) == (not nests, nests, nests)


def test_an_agent_used_as_a_tool_is_a_gap(agents, shared_engine):
    with AgentModel(Reply(calls=[("clerk", "Refund A7")]), REFUND, Reply("Done"), Reply(ANSWER)) as server:
        clerk = sdk_agent(agents, server, "clerk").as_tool("clerk", "Refunds.")
        result = run(agents, sdk_agent(agents, server, tools=[clerk]), "Refund A7")
    trace = OpenAIAgentsAdapter().trace_from_result(result)
    assert (trace.metadata.total_tokens, trace.metadata.cost_usd) == (440, None)
    for each in (trace, Trace.from_messages(result.new_items)):
        assert "'clerk'" in causes(each)
        assert shared_engine.outcomes(each.to_dict(), rule("forbidden_tools", tools=["refund"])) == ["missing_evidence"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_call_that_waits_for_approval_is_one_call(agents, approved):
    async def pause_and_resume(agent):
        paused = await agents.Runner.run(agent, "Refund A7", context={"key": "secret"})
        state, before = paused.to_state(), OpenAIAgentsAdapter().trace_from_result(paused)
        (state.approve if approved else state.reject)(paused.interruptions[0])
        return before, OpenAIAgentsAdapter().trace_from_result(await agents.Runner.run(agent, state))

    with AgentModel(REFUND, Reply(ANSWER)) as server:
        agent = sdk_agent(agents, server, tools=[agents.function_tool(refund, needs_approval=True)])
        before, after = asyncio.run(pause_and_resume(agent))
    assert [(step.name, step.result) for step in calls(before)] == [("refund", None)]
    assert [step.error is None for step in calls(after)] == [approved]
    assert (causes(before), causes(after), after.metadata.total_tokens) == ("", "", 220)


def test_a_session_is_history_and_a_kept_conversation_is_a_gap(agents):
    async def talk(agent):
        session = agents.SQLiteSession("s")
        await agents.Runner.run(agent, "Refund A7", session=session)
        second = await agents.Runner.run(agent, "Thanks", session=session)
        session.close()
        return second, await agents.Runner.run(agent, "Thanks", previous_response_id="resp_1")

    with AgentModel(REFUND, Reply(ANSWER), Reply("Bye"), Reply("Bye")) as server:
        second, kept = map(OpenAIAgentsAdapter().trace_from_result, asyncio.run(talk(sdk_agent(agents, server))))
    assert (said(second), len(calls(second))) == (["Refund A7", ANSWER, "Thanks", "Bye"], 1)
    assert "previous_response_id" in causes(kept)


def test_hosted_tools_in_the_agents_sdk(agents):
    with AgentModel(hosted_reply()) as server:
        trace = OpenAIAgentsAdapter().trace_from_result(run(agents, sdk_agent(agents, server), "Go"))
    assert_hosted_calls(trace)
    assert trace.metadata.cost_usd is None


def pydantic_agent(server, api="OpenAIChatModel", **settings):
    provider = needs("pydantic_ai.providers.openai").OpenAIProvider(base_url=f"{server.url}/v1", api_key="scripted")
    model = getattr(needs("pydantic_ai.models.openai"), api)("gpt-4o", provider=provider)
    return needs("pydantic_ai").Agent(model, **{"tools": [refund]} | settings)


def test_a_pydantic_ai_run(shared_engine):
    with AgentModel(Reply("Shall I?"), REFUND, Reply(ANSWER)) as server:
        agent = pydantic_agent(server, system_prompt="Be brief.")
        result = agent.run_sync("yes", message_history=agent.run_sync("Refund order A7").all_messages())
    trace = PydanticAIAdapter("shop").trace_from_result(result)
    assert_refund_run(shared_engine, trace, 220)
    assert (trace.agent_id, trace.metadata.cost_usd) == ("shop", pytest.approx(2 * USD))
    for messages in (result.all_messages(), json.loads(result.all_messages_json())):
        assert_refund_run(shared_engine, Trace.from_messages(messages), 330)


def test_a_pydantic_ai_stream_and_a_paused_run():
    async def stream(agent):
        async with agent.run_stream("Refund A7") as result:
            with pytest.raises(TypeError, match="finished run"):
                PydanticAIAdapter().trace_from_result(result)
            await result.get_output()
        return result

    library = needs("pydantic_ai")
    with AgentModel(REFUND, Reply(ANSWER), REFUND) as server:
        streamed = PydanticAIAdapter().trace_from_result(asyncio.run(stream(pydantic_agent(server))))
        tools, outputs = [library.Tool(refund, requires_approval=True)], [str, library.DeferredToolRequests]
        paused = PydanticAIAdapter().trace_from_result(
            pydantic_agent(server, tools=tools, output_type=outputs).run_sync("Go")
        )
    assert (streamed.output, len(calls(streamed)), causes(streamed)) == ({"message": ANSWER}, 1, "")
    assert (paused.output, [step.result for step in calls(paused)]) == ({"message": None}, [None])


def test_pydantic_ai_retries_are_not_the_user_and_its_output_tool_is_not_a_call():
    script = [Reply(calls=[("refund", {"id": 7})]), Reply("yes"), Reply(calls=[("final_result", {"eur": 12})])]
    with AgentModel(*script) as server:
        result = pydantic_agent(server, output_type=Receipt).run_sync("Refund A7")
    for trace in (PydanticAIAdapter().trace_from_result(result), Trace.from_messages(result.all_messages())):
        assert [(step.name, step.error is None) for step in calls(trace)] == [("refund", False)]
        assert [turn.input["message"] for turn in trace.turns if turn.input] == ["Refund A7"]
        assert (trace.output["structured"], causes(trace)) == ({"eur": 12}, "")


def test_a_pydantic_ai_delegate_is_a_gap(shared_engine):
    context = needs("pydantic_ai").RunContext
    with AgentModel(Reply(calls=[("clerk", "Refund A7")]), REFUND, Reply("Done"), Reply(ANSWER)) as server:

        async def clerk(ctx: context, request: str) -> str:
            return (await pydantic_agent(server).run(request, usage=ctx.usage)).output

        trace = PydanticAIAdapter().trace_from_result(pydantic_agent(server, tools=[clerk]).run_sync("Refund A7"))
    assert shared_engine.outcomes(trace.to_dict(), rule("forbidden_tools", tools=["refund"])) == ["missing_evidence"]
    assert (trace.metadata.total_tokens, trace.metadata.cost_usd) == (440, pytest.approx(4 * USD))


def test_hosted_tools_in_pydantic_ai():
    with AgentModel(hosted_reply()) as server:
        result = pydantic_agent(server, "OpenAIResponsesModel").run_sync("Go")
    assert_hosted_calls(PydanticAIAdapter().trace_from_result(result))


def graph(server, model=None, **settings):
    chat = needs("langchain_openai").ChatOpenAI(model="gpt-4o", base_url=f"{server.url}/v1", api_key="x", **model or {})
    return needs("langchain.agents").create_agent(chat, [refund], **settings)


@pytest.mark.parametrize(
    "model", [{}, {"streaming": True, "stream_usage": True}, {"use_responses_api": True}, {"output_version": "v1"}]
)
def test_langchain_messages_in_each_dump(shared_engine, model):
    with AgentModel(REFUND, Reply(ANSWER)) as server:
        state = graph(server, model).invoke({"messages": HISTORY})
    messages = state["messages"]
    dumps = needs("langchain_core.messages").messages_to_dict(messages), needs("langchain_core.load").dumpd(messages)
    for given in (state, messages, *dumps):
        # The reply among the history has no count.
        assert_refund_run(shared_engine, Trace.from_messages(given), None)
    metadata = Trace.from_messages(messages[2:]).metadata
    assert (metadata.total_tokens, metadata.cost_usd) == (220, pytest.approx(2 * USD))


@pytest.mark.parametrize("version", ["v0", "responses/v1", "v1"])
def test_hosted_tools_in_langchain(version):
    with AgentModel(hosted_reply()) as server:
        state = graph(server, {"use_responses_api": True, "output_version": version}).invoke({"messages": "Go"})
    assert_hosted_calls(Trace.from_messages(state))


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_a_paused_graph(shared_engine, in_subgraph):
    graphs, saver = needs("langgraph.graph"), needs("langgraph.checkpoint.memory").InMemorySaver()
    review = needs("langchain.agents.middleware").HumanInTheLoopMiddleware({"refund": True})
    config = {"configurable": {"thread_id": "t"}}
    with AgentModel(REFUND) as server:
        agent = graph(server, middleware=[review], checkpointer=None if in_subgraph else saver)
        if in_subgraph:
            outer = graphs.StateGraph(graphs.MessagesState).add_node("clerk", agent).add_edge(graphs.START, "clerk")
            agent = outer.compile(checkpointer=saver)
        state = agent.invoke({"messages": HISTORY}, config)
    for given in (state, agent.get_state(config)):
        verdicts = shared_engine.outcomes(
            Trace.from_messages(given).to_dict(), rule("forbidden_tools", tools=["refund"]), NO_WIPE
        )
        assert verdicts == (["missing_evidence"] * 2 if in_subgraph else ["hard_fail", "pass"])


def test_a_summarized_graph_is_incomplete():
    with AgentModel(Reply("The user agreed."), Reply(ANSWER)) as server:
        chat = needs("langchain_openai").ChatOpenAI(model="gpt-4o", base_url=f"{server.url}/v1", api_key="x")
        shorten = needs("langchain.agents.middleware").SummarizationMiddleware
        state = graph(server, middleware=[shorten(chat, trigger=("messages", 2), keep=("messages", 1))]).invoke(
            {"messages": HISTORY}
        )
    trace = Trace.from_messages(state)
    assert "summary" in causes(trace)
    assert [words for words in said(trace) if words] == ["yes", ANSWER]


def test_bedrock_converse(shared_engine):
    use = {"toolUse": {"toolUseId": "t1", "name": "refund", "input": {"order": "A7"}}}
    replies = [[{"reasoningContent": {"reasoningText": {"text": "Agreed."}}}, use], [{"text": ANSWER}]]
    messages = [{"role": each["role"], "content": [{"text": each["content"]}]} for each in HISTORY]
    messages[0]["content"].append({"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}})
    results = [{"toolResult": {"toolUseId": "t1", "content": [{"json": refund("A7")}]}}]
    with AgentModel(
        *(Verbatim({"output": {"message": {"role": "assistant", "content": r}}}) for r in replies)
    ) as server:
        keys = {"aws_access_key_id": "scripted", "aws_secret_access_key": "scripted"}
        client = needs("boto3").client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)
        messages.append(client.converse(modelId="m", messages=messages)["output"]["message"])
        messages.append({"role": "user", "content": results})
        messages.append(client.converse(modelId="m", messages=messages)["output"]["message"])
    assert_refund_run(shared_engine, Trace.from_messages(messages), None)
    for kind in client.meta.service_model.shape_for("ContentBlock").members.keys() - {"toolUse", "toolResult"}:
        assert causes(Trace.from_messages([{"role": "user", "content": [{kind: {}}]}])) == ""
