"""LangChain's messages, from Python or JavaScript: as `model_dump`, `messages_to_dict` or `dumpd` writes them."""

from typing import Any

from attestd.traces.messages.form import (
    CUT_OFF,
    SUMMARY,
    ChatReader,
    Format,
    Members,
    Message,
    Role,
    first,
    hidden_agent,
    list_in,
    no_call,
    object_in,
    other_members,
)
from attestd.traces.messages.gemini import hosted_calls
from attestd.traces.messages.hosted import hosted_name
from attestd.wire.trace import Gap

_ROLES: dict[str, Role] = {"human": "user", "ai": "assistant"}
_KINDS = (*_ROLES, "system", "tool", "function", "chat", "generic", "remove")
# `tool_calls` and `invalid_tool_calls` repeat these blocks.
_CALL_BLOCKS = ("tool_call", "tool_call_chunk", "invalid_tool_call", "functionCall")
_READ = (
    *("type", "tool_calls", "invalid_tool_calls", "tool_call_chunks"),
    *("additional_kwargs", "response_metadata", "usage_metadata"),
)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_REMOVED = Gap("a RemoveMessage stands for messages that are gone", "Keep every message of the run.")


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    kind, members = _unwrapped(given)
    if kind not in _KINDS:
        return None
    if kind == "remove":
        return [Message("unknown", gaps=[_REMOVED])]
    extra, about = object_in(members.get("additional_kwargs")), object_in(members.get("response_metadata"))
    if extra.get("lc_source") == "summarization":
        return [Message("unknown", omissions=[SUMMARY])]
    model = first(about, "model_name", "model", "model_id")
    calls = [*list_in(members.get("tool_calls")), *list_in(members.get("invalid_tool_calls"))]
    calls = calls or [each for each in list_in(members.get("tool_call_chunks")) if object_in(each).get("name")]
    # Some integrations leave the calls in `additional_kwargs`, in the provider's own form.
    chat = other_members(extra, "tool_outputs", *(("tool_calls", "function_call") if calls else ()))
    chat = {name: value for name, value in chat.items() if not name.startswith("__")} | other_members(members, *_READ)
    chat["role"] = members.get("role") if kind in ("chat", "generic") else kind
    if calls:
        chat["tool_calls"] = calls
    if kind == "ai":
        blocks = _blocks(members.get("content"), calls, model, about.get("model_provider"))
        chat["content"] = [*_hosted_calls(blocks, extra, about), *blocks]
    message = read(chat)
    message.speaker = members.get("name") if kind in _ROLES and isinstance(members.get("name"), str) else None
    if kind == "ai":
        message.bill(model, members.get("usage_metadata"))
        reason = first(about, "finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
        if str(reason).lower() in _CUT_OFF or about.get("status") == "incomplete":
            message.gaps.append(CUT_OFF)
        # Deep Agents start a sub-agent with this tool.
        if any(call.name == "task" and b'"subagent_type"' in bytes(call.args) for call in message.calls):
            message.omissions.append(hidden_agent("task"))
    return [message]


def _unwrapped(given: Members) -> tuple[str | None, Members]:
    kind, members = given.get("type"), given
    if kind == "constructor" and "lc" in given:
        members = object_in(given.get("kwargs"))
        kind = members.get("type") or next(reversed(list_in(given.get("id"))), None)
    elif isinstance(given.get("data"), dict) and "content" not in given:
        members = given["data"]
    elif "content" not in given or ("role" in given and "additional_kwargs" not in given):
        return None, given
    return str(kind).removesuffix("Chunk").removesuffix("Message").lower(), members


def _blocks(content: Any, calls: list[Any], *hints: object) -> list[Any]:
    """The content without the blocks that repeat the `calls`, which in a streamed reply may lack arguments."""
    ids = {str(call["id"]) for call in map(object_in, calls) if call.get("id")}
    blocks, listings = [], set()
    for block in content if isinstance(content, list) else [content] * bool(content):
        if isinstance(block, dict) and block.get("type") == "non_standard":
            block = block.get("value")
        if isinstance(block, dict):
            kind = block.get("type")
            if (calls and kind in _CALL_BLOCKS) or (kind != "text" and str(first(block, "call_id", "id")) in ids):
                continue
            if kind == "server_tool_call" and block.get("name") == "mcp_list_tools":
                listings.add(str(block.get("id")))
            if listings and str(first(block, "tool_call_id", "toolCallId", "id")) in listings:
                continue
            block = _standard(block, *hints)
        blocks.append(block)
    return blocks


def _standard(block: Members, *hints: object) -> Members:
    match block.get("type"):
        case "server_tool_call" | "server_tool_call_chunk":
            name = hosted_name(block.get("name"), *hints)
            if name == "remote_mcp":
                name = object_in(block.get("extras")).get("tool_name") or name
            return block | {"type": "server_tool_call", "name": name}
        case "server_tool_call_result":  # JavaScript's name
            return block | {"type": "server_tool_result", "tool_call_id": first(block, "toolCallId", "tool_call_id")}
    return block


def _hosted_calls(blocks: list[Any], extra: Members, about: Members) -> list[Any]:
    """Those that an integration keeps outside the content."""
    typed = [block for block in blocks if isinstance(block, dict)]
    ids = {str(block.get("id")) for block in typed}
    items = [item for item in map(object_in, list_in(extra.get("tool_outputs"))) if str(item.get("id")) not in ids]
    if any(block.get("type") == "server_tool_call" for block in typed):
        return items
    grounding = first(about, "grounding_metadata", "groundingMetadata")
    return items + hosted_calls(grounding, first(about, "url_context_metadata", "urlContextMetadata"))


FORMAT = Format(
    roles=_ROLES, blocks=dict.fromkeys(["reasoning_content", "media"], no_call), convert=_convert, marks=("type",)
)
"""LangChain

Messages as `model_dump`, `messages_to_dict` or `dumpd` writes them. If every reply has its usage and the record is
complete, the trace has tokens and a cost at list prices.

The record is incomplete after a summary or a `RemoveMessage`, with a Deep Agents `task`, or if a graph is paused inside
a node. A later human message with another `name` may be an agent's report. It does not count as the user's words, and
makes the record incomplete.

Tested on real messages from the OpenAI integration in both languages. Other providers' blocks are written from the
source only, and `task` from its documented shape.
"""
