"""Answers one request of MCP's streamable HTTP transport with a world's tools.

Each request gets a stateless server of its own, so nothing outlives it. The SDK's response is collected into a `Reply`,
which the listener delays or loses as it does any other.
"""

from collections.abc import Callable
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec.json import decode

from attestd.loopback import Scope
from attestd.world.definition import WRITING_ROUTES, Definition
from attestd.world.service import Call, Reply, error_reply
from attestd.world.tools import Tool, tools_of
from attestd.world.values import Unfit, to_json


async def answer(definition: Definition, perform: Callable[[Call], Reply], scope: Scope, body: bytes) -> Reply:
    tools, reply = tools_of(definition), Reply(500, b"")
    unread = [{"type": "http.request", "body": body}]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(name, tool) for name, tool in tools.items()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = tools.get(params.name)
            outcome = perform(tool.call(params.arguments or {})) if tool else error_reply(404, "no_such_tool")
        except Unfit as error:
            outcome = error_reply(400, str(error))
        reply.delay_ms, reply.is_lost = outcome.delay_ms, outcome.is_lost
        return _result_of(outcome)

    async def receive() -> Any:
        if not unread:
            await anyio.sleep_forever()
        return unread.pop()

    async def send(message: Any) -> None:
        reply.status = message.get("status", reply.status)
        reply.body += message.get("body", b"")
        if allowed := dict(message.get("headers", ())).get(b"allow"):
            reply.headers["Allow"] = allowed.decode()

    server = Server("attest-world", on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.clear()  # its spans would join the agent's, and count each call twice
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(dict(scope), receive, send)
    return reply


def _described(name: str, tool: Tool) -> types.Tool:
    annotations = types.ToolAnnotations(
        read_only_hint=tool.route not in WRITING_ROUTES,
        destructive_hint=tool.route in ("update", "delete"),
        idempotent_hint=tool.route != "create",
        open_world_hint=False,
    )
    return types.Tool(
        name=name, description=tool.description, input_schema=tool.input_schema(), annotations=annotations
    )


def _result_of(reply: Reply) -> types.CallToolResult:
    value = decode(reply.body) if reply.body else {"deleted": True}
    if has_failed := reply.status >= 400:
        value["status"] = reply.status
        if seconds := reply.headers.get("Retry-After"):
            value["retry_after"] = int(seconds)
    text = types.TextContent(type="text", text=to_json(value).decode())
    return types.CallToolResult(content=[text], structured_content=value, is_error=has_failed)
