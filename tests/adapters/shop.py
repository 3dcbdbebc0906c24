"""One refund desk, built in each framework: alone, with an agent as a tool, and with a hand-off.

Each function runs the conversation's last turn against the scripted model, and returns its trace. The agent `support`
talks to the user. In the shapes with two agents, `billing` has the tools.
"""

import asyncio
from contextlib import contextmanager

from attest.adapters.google_adk import GoogleADKAdapter
from attest.adapters.langchain import LangChainAdapter
from tests.adapters.refunds import Tracing, needs

REQUEST, QUESTION = "Refund order A-17.", "Shall I refund 40 euros?"
BROKEN_STORE = "archive"


def tools(failure=RuntimeError):
    """`failure` is what the framework lets a tool raise. With None, the tool returns its error."""

    def lookup(order_id: str, store: str) -> dict:
        """Finds an order."""
        if store != BROKEN_STORE:
            return {"total": 40}
        if failure is None:
            return {"error": "the store is down", "total": 40}
        raise failure("the store is down")

    def refund(order_id: str, amount: int) -> dict:
        """Refunds an order."""
        return {"refunded": True}

    def delete_account(reason: str) -> dict:
        """Deletes the customer's account."""
        return {"deleted": True}

    return [lookup, refund, delete_account]


def history(answer):
    said = [("user", REQUEST), ("assistant", QUESTION), ("user", answer)]
    return [{"role": role, "content": text} for role, text in said]


def pydantic_ai(url, shape, answer):
    ai, tracing = needs("pydantic_ai"), Tracing()
    provider = needs("pydantic_ai.providers.openai").OpenAIProvider(base_url=f"{url}/v1", api_key="scripted")
    model = needs("pydantic_ai.models.openai").OpenAIChatModel("small", provider=provider)
    billing = ai.Agent(model, name="billing", tools=tools(ai.ModelRetry))

    async def ask_billing(request: str) -> str:
        """Asks billing."""
        return (await billing.run(request)).output

    options = {
        "delegate": {"tools": [ask_billing]},
        "handoff": {"output_type": ai.ToolOutput(ask_billing, name="transfer_to_billing")},
    }
    support = ai.Agent(model, name="support", **options.get(shape, {"tools": tools(ai.ModelRetry)}))
    earlier = [ai.ModelRequest([ai.UserPromptPart(REQUEST)]), ai.ModelResponse([ai.TextPart(QUESTION)])]

    async def drain(context, events):
        async for _ in events:
            pass

    ai.Agent.instrument_all(ai.InstrumentationSettings(tracer_provider=tracing.provider))
    try:
        asyncio.run(
            support.run(answer, message_history=earlier, event_stream_handler=drain if shape == "streamed" else None)
        )
    finally:
        ai.Agent.instrument_all(False)
    return tracing.trace()


@contextmanager
def _instrumented(sdk, instrumentor):
    tracing = Tracing()
    sdk.set_trace_processors([])  # the default one uploads to OpenAI
    sdk.set_tracing_disabled(False)
    instrumentor.instrument(tracer_provider=tracing.provider)
    try:
        yield tracing
    finally:
        instrumentor.uninstrument()
        sdk.set_tracing_disabled(True)
        sdk.set_trace_processors([])


def _agents_sdk(url, shape, answer, instrumentor, api):
    sdk = needs("agents")
    model = getattr(sdk, api)("small", needs("openai").AsyncOpenAI(base_url=f"{url}/v1", api_key="scripted"))
    common = {"model": model, "model_settings": sdk.ModelSettings(include_usage=True)}
    own_tools = [sdk.function_tool(tool) for tool in tools()]
    billing = sdk.Agent("billing", tools=own_tools, **common)
    options = {
        "delegate": {"tools": [billing.as_tool("ask_billing", "Asks billing.")]},
        "handoff": {"handoffs": [billing]},
    }
    support = sdk.Agent("support", **options.get(shape, {"tools": own_tools}), **common)

    async def run():
        if shape != "streamed":
            await sdk.Runner.run(support, history(answer))
            return
        async for _ in sdk.Runner.run_streamed(support, history(answer)).stream_events():
            pass

    with _instrumented(sdk, instrumentor) as tracing:
        asyncio.run(run())
    return tracing.trace()


def agents_sdk(url, shape, answer, api="OpenAIResponsesModel"):
    instrumentor = needs("openinference.instrumentation.openai_agents").OpenAIAgentsInstrumentor()
    return _agents_sdk(url, shape, answer, instrumentor, api)


def agents_sdk_chat(url, shape, answer):
    return agents_sdk(url, shape, answer, "OpenAIChatCompletionsModel")


def agents_sdk_genai(url, shape, answer, api="OpenAIChatCompletionsModel"):
    instrumentor = needs("opentelemetry.instrumentation.openai_agents").OpenAIAgentsInstrumentor()
    return _agents_sdk(url, shape, answer, instrumentor, api)


def langgraph(url, shape, answer):
    agents, graphs, lc_tools = needs("langchain.agents"), needs("langgraph.graph"), needs("langchain_core.tools")
    model = needs("langchain_openai").ChatOpenAI(
        model="small", base_url=f"{url}/v1", api_key="scripted", stream_usage=True
    )
    own_tools = [lc_tools.tool(tool) for tool in tools(lc_tools.ToolException)]
    own_tools[0].handle_tool_error = True
    billing = agents.create_agent(model, own_tools, name="billing")

    def ask_billing(request: str) -> str:
        """Asks billing."""
        return billing.invoke({"messages": [("user", request)]})["messages"][-1].text

    def transfer_to_billing(request: str):
        """Hands the conversation to billing."""
        command = needs("langgraph.types").Command
        return command(goto="billing", graph=command.PARENT, update={"messages": [("user", request)]})

    options = {"delegate": [ask_billing], "handoff": [transfer_to_billing]}
    graph = agents.create_agent(model, options.get(shape, own_tools), name="support")
    if shape == "handoff":
        team = graphs.StateGraph(graphs.MessagesState).add_node("support", graph).add_node("billing", billing)
        graph = team.add_edge(graphs.START, "support").compile()
    adapter = LangChainAdapter()
    with adapter.capture() as handler:
        arguments = {"messages": history(answer)}, {"callbacks": [handler]}
        if shape == "streamed":
            list(graph.stream(*arguments, stream_mode="messages"))
        else:
            graph.invoke(*arguments)
    return adapter.trace


def adk(url, shape, answer):
    agents, types = needs("google.adk.agents"), needs("google.genai.types")
    model = needs("google.adk.models").Gemini(model="gemini-test", base_url=url)
    billing = agents.LlmAgent(name="ask_billing" if shape == "delegate" else "billing", model=model, tools=tools(None))
    options = {
        "delegate": {"tools": [needs("google.adk.tools.agent_tool").AgentTool(billing)]},
        "handoff": {"sub_agents": [billing]},
    }
    support = agents.LlmAgent(name="support", model=model, **options.get(shape, {"tools": tools(None)}))
    settings = needs("google.adk.agents.run_config")
    config = settings.RunConfig(streaming_mode=settings.StreamingMode["SSE" if shape == "streamed" else "NONE"])

    async def run():
        runner = needs("google.adk.runners").InMemoryRunner(support, app_name="shop")
        session = await runner.session_service.create_session(app_name="shop", user_id="u", session_id="s")
        for author, role, text in [("user", "user", REQUEST), ("support", "model", QUESTION)]:
            content = types.Content(role=role, parts=[types.Part(text=text)])
            await runner.session_service.append_event(
                session, needs("google.adk.events").Event(author=author, content=content)
            )
        return await GoogleADKAdapter().capture_async(runner, "u", "s", answer, run_config=config)

    return asyncio.run(run())
