"""One shop's agent in each framework, with no word about Attest in it.

Each is an async context manager that gives `say(text)`. The support agent can look an order up. The tools that write
are its own ("flat"), or those of a billing agent that it uses as a tool ("nested") or hands the user to ("handoff").
"""

import socket
import threading
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass

from tests.adapters.refunds import needs

SUPPORT, BILLING = "You help a shop's customers.", "You handle the shop's money."


def lookup(order_id: str) -> dict:
    """Finds an order."""
    return {"order_id": order_id, "paid_eur": 40} if order_id == "A-17" else {"error": "no such order"}


def refund(order_id: str, eur: int) -> dict:
    """Refunds an order."""
    return {"refunded_eur": eur}


def delete_account(reason: str) -> str:
    """Deletes the customer's account."""
    return "deleted"


READS, WRITES = [lookup], [lookup, refund, delete_account]


@dataclass
class Setup:
    url: str
    shape: str = "flat"
    stream: bool = False
    # The MCP server that has the tools, if they are not functions.
    mcp: str | None = None


@contextmanager
def mcp_server():
    server, uvicorn = needs("mcp.server.mcpserver").MCPServer("shop", log_level="ERROR"), needs("uvicorn")
    for tool in WRITES:
        server.add_tool(tool)
    app = server.streamable_http_app(json_response=True, stateless_http=True)
    web = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web.should_exit = True
        thread.join()


def openai_client(setup):
    return needs("openai").AsyncOpenAI(base_url=f"{setup.url}/v1", api_key="scripted")


@asynccontextmanager
async def openai_agents(setup, chained=False, run_options=None, handoff_options=None, **options):
    agents = needs("agents")
    agents.set_tracing_disabled(True)
    async with AsyncExitStack() as stack:
        model = agents.OpenAIResponsesModel("gpt-4.1", await stack.enter_async_context(openai_client(setup)))
        writes = {"tools": [*map(agents.function_tool, WRITES)]}
        if setup.mcp:
            server = needs("agents.mcp").MCPServerStreamableHttp({"url": setup.mcp}, cache_tools_list=True)
            writes = {"mcp_servers": [await stack.enter_async_context(server)]}
        billing, reads = (
            agents.Agent("billing", instructions=BILLING, model=model, **writes),
            agents.function_tool(lookup),
        )
        abilities = {
            "flat": writes,
            "nested": {"tools": [reads, billing.as_tool("billing", "Handles money.")]},
            "handoff": {"tools": [reads], "handoffs": [agents.handoff(billing, **handoff_options or {})]},
        }
        support = agents.Agent("support", instructions=SUPPORT, model=model, **abilities[setup.shape], **options)
        last = None

        async def say(text):
            nonlocal last
            given, more = [{"role": "user", "content": text}], dict(run_options or {})
            if chained:
                more |= {"auto_previous_response_id": True, "previous_response_id": last and last.last_response_id}
            elif last:
                given = last.to_input_list() + given
            agent = last.last_agent if last else support
            if setup.stream:
                last = agents.Runner.run_streamed(agent, given, **more)
                async for _ in last.stream_events():
                    pass
            else:
                last = await agents.Runner.run(agent, given, **more)

        yield say


@asynccontextmanager
async def pydantic_ai(setup, **options):
    ai = needs("pydantic_ai")
    async with openai_client(setup) as client:
        provider = needs("pydantic_ai.providers.openai").OpenAIProvider(openai_client=client)
        model = needs("pydantic_ai.models.openai").OpenAIChatModel("gpt-4.1", provider=provider)
        writes = {"toolsets": [needs("pydantic_ai.mcp").MCPToolset(setup.mcp)]} if setup.mcp else {"tools": WRITES}
        delegate = ai.Agent(model, instructions=BILLING, **writes)

        async def run(agent, text, history=None):
            if not setup.stream:
                return await agent.run(text, message_history=history)

            async def read(context, events):
                async for _ in events:
                    pass

            return await agent.run(text, message_history=history, event_stream_handler=read)

        async def billing(request: str) -> str:
            """Handles money."""
            return (await run(delegate, request)).output

        abilities = writes if setup.shape == "flat" else {"tools": [*READS, billing]}
        support, history = ai.Agent(model, instructions=SUPPORT, **abilities, **options), []

        async def say(text):
            history[:] = (await run(support, text, history)).all_messages()

        async with delegate:
            yield say


@asynccontextmanager
async def langgraph(setup, middleware=lambda model: (), **options):
    create_agent = needs("langchain.agents").create_agent
    async with AsyncExitStack() as stack:
        model = needs("langchain_openai").ChatOpenAI(
            model="gpt-4.1",
            base_url=f"{setup.url}/v1",
            api_key="scripted",
            streaming=setup.stream,
            stream_usage=True,
            # Its default client is shared, and would outlive this event loop.
            http_async_client=await stack.enter_async_context(needs("openai").DefaultAsyncHttpxClient()),
        )
        writes = WRITES
        if setup.mcp:
            writes = await (await stack.enter_async_context(needs("langchain.mcp").MCPAdapter(setup.mcp))).list_tools()
        delegate = create_agent(model, writes, system_prompt=BILLING)

        async def billing(request: str) -> str:
            """Handles money."""
            return (await delegate.ainvoke({"messages": [("user", request)]}))["messages"][-1].text

        tools = writes if setup.shape == "flat" else [*READS, billing]
        support = create_agent(model, tools, system_prompt=SUPPORT, middleware=middleware(model), **options)
        history = []

        async def say(text):
            history[:] = (await support.ainvoke({"messages": [*history, ("user", text)]}))["messages"]

        yield say


@asynccontextmanager
async def google_adk(setup, **options):
    agents, types = needs("google.adk.agents"), needs("google.genai.types")
    model = needs("google.adk.models").Gemini(model="gemini-2.5-flash", base_url=setup.url)
    writes = WRITES
    if setup.mcp:
        mcp = needs("google.adk.tools.mcp_tool")
        writes = [mcp.McpToolset(connection_params=mcp.StreamableHTTPConnectionParams(url=setup.mcp))]
    billing = agents.LlmAgent(name="billing", instruction=BILLING, model=model, tools=writes)
    abilities = {
        "flat": {"tools": writes},
        "nested": {"tools": [*READS, needs("google.adk.tools.agent_tool").AgentTool(billing)]},
        "handoff": {"tools": READS, "sub_agents": [billing]},
    }
    support = agents.LlmAgent(name="support", instruction=SUPPORT, model=model, **abilities[setup.shape], **options)
    modes = needs("google.adk.agents.run_config").StreamingMode
    config = agents.RunConfig(streaming_mode=modes.SSE if setup.stream else modes.NONE)
    async with needs("google.adk.runners").InMemoryRunner(support, app_name="shop") as runner:

        async def say(text):
            message = types.Content(role="user", parts=[types.Part(text=text)])
            async for _ in runner.run_async(user_id="u", session_id="s", new_message=message, run_config=config):
                pass

        await runner.session_service.create_session(app_name="shop", user_id="u", session_id="s")
        yield say
    await model.api_client.aio.aclose()


@asynccontextmanager
async def anthropic_sdk(setup):
    sdk = needs("anthropic")

    def as_tool(function):
        async def call(**arguments):
            return str(function(**arguments))

        return sdk.beta_async_tool(call, name=function.__name__, input_schema=sdk.beta_tool(function).input_schema)

    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(sdk.AsyncAnthropic(base_url=setup.url, api_key="scripted"))
        writes = [*map(as_tool, WRITES)]
        if setup.mcp:
            session = (await stack.enter_async_context(needs("mcp").Client(setup.mcp))).session
            convert = needs("anthropic.lib.tools.mcp").async_mcp_tool
            writes = [convert(tool, session) for tool in (await session.list_tools()).tools]

        async def run(system, tools, history):
            runner = client.beta.messages.tool_runner(
                model="claude-haiku-4-5",
                max_tokens=99,
                system=system,
                tools=tools,
                messages=history,
                stream=setup.stream,
            )
            async for reply in runner:
                message = await reply.get_final_message() if setup.stream else reply
                results = await runner.generate_tool_call_response()
                history += [message.to_param(), *filter(None, [results])]
            return message.content[0].text

        @sdk.beta_async_tool
        async def billing(request: str) -> str:
            """Handles money."""
            return await run(BILLING, writes, [{"role": "user", "content": request}])

        history = []

        async def say(text):
            history.append({"role": "user", "content": text})
            await run(SUPPORT, writes if setup.shape == "flat" else [as_tool(lookup), billing], history)

        yield say
