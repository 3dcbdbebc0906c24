"""Pydantic AI's requests and responses, as `all_messages()` gives them."""

from typing import Any

from attestd.traces.messages.form import (
    CUT_OFF,
    ChatReader,
    Format,
    Members,
    Message,
    arguments_of,
    first,
    list_in,
    object_in,
)
from attestd.traces.messages.hosted import hosted_name
from attestd.wire.values import as_text, payload

_CALLS = ("tool-call", "builtin-tool-call")
_RETURNS = ("tool-return", "builtin-tool-return")
# What the framework tells the model, and a reply's parts that are neither words nor calls.
_INERT = (
    *("system-prompt", "retry-prompt", "retry-feedback", "capability", "thinking", "file"),
    *("instruction", "instruction-delta", "instruction-digest", "instruction-baseline"),
    *("tool-availability-delta", "capability-load-delta", "model-settings-delta"),
)


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    if given.get("kind") not in ("request", "response") or "parts" not in given:
        return None
    parts = [object_in(part) for part in list_in(given["parts"])]
    if given["kind"] == "request":
        return [message for part in parts for message in _request(part, read)]
    blocks = [_block(part, given) for part in parts if not _gives_output(part)]
    reply = read({"role": "assistant", "content": [block for block in blocks if block]})
    for part in filter(_gives_output, parts):
        reply.structured = payload(arguments_of(part.get("args")))
        reply.text = as_text(reply.structured)
    # The usage of a reply leaves out that of the attempts before it.
    reply.bill(given.get("model_name"), None if given.get("failed_attempts") else given.get("usage"))
    if given.get("finish_reason") == "length" or given.get("state") not in (None, "complete"):
        reply.gaps.append(CUT_OFF)
    return [reply]


def _request(part: Members, read: ChatReader) -> list[Message]:
    kind = part.get("part_kind")
    if kind == "user-prompt":
        content = part.get("content")
        return [read({"role": "user", "content": content if isinstance(content, str) else _texts(content)})]
    if kind == "speech" and part.get("speaker") == "user":
        return [read({"role": "user", "content": [_block(part, {})]})]
    block = None if _gives_output(part) else _block(part, {})
    return [read({"role": "tool", "parts": [block]})] if block else []


def _texts(content: Any) -> list[Any]:
    """The rest is media."""
    items = [item.get("content") if isinstance(item, dict) else item for item in list_in(content)]
    return [item for item in items if isinstance(item, str)]


def _gives_output(part: Members) -> bool:
    """The framework asks for structured output as a call of this tool."""
    return str(part.get("tool_name")).startswith("final_result") and part.get("tool_kind") in (None, "output")


def _block(part: Members, response: Members) -> Members | None:
    kind, call_id = part.get("part_kind"), part.get("tool_call_id")
    if kind in _CALLS:
        name, args = part.get("tool_name"), payload(arguments_of(part.get("args") or {}))
        if kind == "builtin-tool-call":
            name = hosted_name(name, response.get("model_name"), part.get("provider_name"))
            if str(name).startswith("mcp_server") and isinstance(args, dict):
                if args.get("action") == "list_tools":
                    return None
                name, args = args.get("tool_name") or name, args.get("tool_args", args)
        return {"type": "tool_call", "id": call_id, "name": name, "args": args}
    if kind in _RETURNS or (kind == "retry-prompt" and part.get("tool_name")):
        name, content = part.get("tool_name"), part.get("content")
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        if kind == "builtin-tool-return":
            if str(name).startswith("mcp_server") and isinstance(content, dict):
                if "tools" in content:
                    return None
                content, failed = content.get("error") or content.get("output", content), failed or content.get("error")
            name = None  # its call may have been renamed
        return {"type": "tool_call_response", "id": call_id, "name": name, "result": content, "is_error": failed}
    if kind in ("text", "speech"):
        return {"type": "text", "text": first(part, "content", "transcript")}
    if kind == "compaction":
        return {"type": "compaction"}
    return None if kind in _INERT else {"type": f"part_kind {kind}"}


FORMAT = Format(convert=_convert, marks=("kind",))
"""Pydantic AI

Messages as `all_messages()` gives them. If every reply has its usage and the record is complete, the trace has tokens
and a cost at list prices. Tested on real messages from 2.85.
"""
