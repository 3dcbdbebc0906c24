"""A world as MCP tools, through the official client."""

import json
import sys

import anyio
import httpx
import pytest
from mcp import Client, MCPError

from attest import start_world
from tests.world.support import shop_text

AGENT = """
import anyio, mcp, os
async def main():
    async with mcp.Client(os.environ["SHOP_MCP"]) as shop:
        await shop.call_tool("create_refunds", {"cents": 5})
anyio.run(main)
"""


@pytest.fixture
def file(tmp_path):
    faults = [
        "{resource: refunds, route: create, fault: 429, retry_after: 2, on_requests: [2]}",
        "{resource: refunds, route: create, fault: timeout_after_commit, on_requests: [3]}",
    ]
    (path := tmp_path / "shop.yaml").write_text(shop_text(*faults, more="mcp_url_env: SHOP_MCP\n"))
    return path


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_routes_are_tools_and_faults_strike_them(file, mode):
    async def act(url):
        async with Client(url, mode=mode) as shop:

            async def call(tool, seconds=None, **arguments):
                result = await shop.call_tool(tool, arguments, read_timeout_seconds=seconds)
                assert json.loads(result.content[0].text) == result.structured_content
                assert result.is_error == ("error" in result.structured_content)
                return result.structured_content

            tools = {tool.name: tool for tool in (await shop.list_tools()).tools}
            reads = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
            assert reads == {f"{route}_{name}" for route in ("get", "list") for name in ("orders", "refunds", "notes")}
            assert tools["create_notes"].input_schema["required"] == ["order_id", "text"]
            assert tools["update_notes"].input_schema["required"] == ["order_id", "id"]
            assert [it["order_id"] for it in (await call("list_orders", cents=250))["orders"]] == ["A-18"]
            assert (await call("update_orders", order_id="A-17", status="sent"))["status"] == "sent"
            assert await call("delete_orders", order_id="A-18") == {"deleted": True}
            assert await call("create_notes", order_id="A-18", text="x") == {"error": "orders_not_found", "status": 404}
            assert (await call("create_notes", order_id="A-17", text=1))["status"] == 422
            assert (await call("get_orders"))["error"] == "order_id_is_required"
            assert (await call("create_orders"))["error"] == "no_such_tool"
            assert await call("create_refunds", cents=1) == {"id": "R01", "cents": 1}
            assert await call("create_refunds", cents=2) == {"error": "injected_fault", "status": 429, "retry_after": 2}
            with pytest.raises(MCPError, match=r"(?i)timed out"):
                await call("create_refunds", 0.5, cents=3, idempotency_key="k")
            assert (await call("create_refunds", cents=3, idempotency_key="k"))["id"] == "R02"

    with start_world(file) as world:
        assert world.env == {"SHOP_URL": world.base_url, "SHOP_MCP": world.mcp_url}
        anyio.run(act, world.mcp_url)
        assert (len(world.state()["state"]["refunds"]), world.state()["faults_fired_count"]) == (2, 2)
        assert world._evidence()["uncalled"]["refunds"]["untimed"] == ["read", "refused", "write"]
        assert httpx.post(world.mcp_url, headers={"Origin": "http://page.test"}).status_code == 403
    assert httpx.post(world.mcp_url).status_code == 404


def test_the_command_sets_the_variable(attestd, file):
    run = attestd("world", "--file", file, "--", sys.executable, "-c", AGENT)
    assert (run.returncode, "1 refunds" in run.stderr) == (0, True), run.stderr
