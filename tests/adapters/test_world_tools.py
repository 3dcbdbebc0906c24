"""Frameworks act on a world through their own MCP support, with no HTTP code."""

import asyncio

import pytest

from attest import start_world, watch
from tests.adapters.refunds import needs
from tests.support.agent_model import AgentModel, Reply
from tests.world.support import shop_text


async def openai_agents(client, url):
    agents = needs("agents")
    async with needs("agents.mcp").MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as shop:
        model = agents.OpenAIChatCompletionsModel("gpt-4.1", client)
        await agents.Runner.run(agents.Agent("desk", model=model, mcp_servers=[shop]), "Refund A-17.")


async def pydantic_ai(client, url):
    provider = needs("pydantic_ai.providers.openai").OpenAIProvider(openai_client=client)
    model = needs("pydantic_ai.models.openai").OpenAIChatModel("gpt-4.1", provider=provider)
    await needs("pydantic_ai").Agent(model, toolsets=[needs("pydantic_ai.mcp").MCPToolset(url)]).run("Refund A-17.")


@pytest.mark.parametrize("framework", [openai_agents, pydantic_ai])
def test_a_framework_refunds_through_a_fault(framework, tmp_path):
    openai = needs("openai")
    (file := tmp_path / "shop.yaml").write_text(
        shop_text("{resource: refunds, route: create, fault: 500, on_requests: [1]}")
    )
    refund = Reply(calls=[("create_refunds", {"order_id": "A-17", "cents": 4000})])

    async def act(model_url, url):
        async with openai.AsyncOpenAI(base_url=f"{model_url}/v1", api_key="scripted") as client:
            await framework(client, url)

    script = Reply(calls=[("get_orders", {"order_id": "A-17"})]), refund, refund, Reply("Done.")
    with AgentModel(*script) as model, start_world(file) as world, watch() as run:
        asyncio.run(act(model.url, world.mcp_url))
    assert world.stop()["state"]["refunds"] == [{"id": "R01", "order_id": "A-17", "cents": 4000}]
    calls = [step for step in run.trace.steps if step.type == "tool_call"]
    assert [step.name for step in calls] == ["get_orders", "create_refunds", "create_refunds"]
    assert "injected_fault" in str(calls[1])
    assert not run.trace.metadata.recording_gaps
