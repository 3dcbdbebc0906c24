"""OpenAI's Responses API, whose calls and results are items of their own beside the messages."""

from attestd.traces.messages.form import (
    ChatReader,
    Format,
    Members,
    Message,
    Response,
    compaction,
    first,
    list_in,
    no_call,
    other_members,
    text_block,
)
from attestd.traces.messages.usage import tokens_of
from attestd.wire.trace import Gap

_RUN_BY_PROVIDER = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
_ANSWERED_BY_ITEM = (
    *("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch"),
    *("clock", "video_metadata", "video_read"),
)
_OUTPUTS = ("output", "outputs", "results", "result", "tools")
_BOOKKEEPING = (
    "type",
    "id",
    "call_id",
    "status",
    "error",
    "caller",
    "created_by",
    "fingerprint",
    "container_id",
    "signature",
)


def _call(message: Message, item: Members) -> None:
    """A built-in tool is named by its type. One that the provider ran carries its own result."""
    tool, call_id = item["type"].removesuffix("_call"), first(item, "call_id", "id")
    # An image's `action` is only a word, beside its prompt.
    arguments = None if tool == "image_generation" else first(item, "arguments", "input", "action", "operation")
    output = first(item, *_OUTPUTS)
    if tool == "web_search" and isinstance(arguments, dict) and "sources" in arguments:
        output = output or (arguments["sources"] and {"sources": arguments["sources"]})
        arguments = other_members(arguments, "sources")
    is_named = tool in ("function", "custom_tool", "mcp", "mcp_approval_request")
    if arguments is None and not is_named:
        arguments = other_members(item, *_BOOKKEEPING, *_OUTPUTS) or None
    call = message.add_call(call_id, item.get("name") if is_named else tool, arguments)
    call.approval_id = str(item.get("approval_request_id") or "") or None
    failed = bool(item.get("error")) or item.get("status") == "failed"
    if failed or output is not None or (tool in _RUN_BY_PROVIDER and item.get("status") == "completed"):
        message.add_result(call_id, None, item.get("error") or output, failed)


def _output(message: Message, item: Members) -> None:
    failed = item.get("status") == "failed" or None
    message.add_result(first(item, "call_id", "id"), item.get("name"), first(item, *_OUTPUTS), failed)


def _approval(message: Message, item: Members) -> None:
    if item.get("approve") is False:
        message.add_result(item.get("approval_request_id"), None, item.get("reason") or "not approved", True)


def _reference(message: Message, item: Members) -> None:
    message.role = "unknown"
    message.gaps.append(Gap("an item_reference stands for an item that the provider keeps", "Send the item itself."))


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    """A reference may leave its type out."""
    is_reference = given.get("id") and not any(other_members(given, "id").values())
    return [read({"type": "item_reference"})] if is_reference else None


FORMAT = Format(
    blocks={
        **dict.fromkeys(["input_text", "output_text"], text_block),
        **dict.fromkeys(["input_image", "input_file", "reasoning_text", "summary_text"], no_call),
    },
    items={
        **{f"{tool}_call": _call for tool in (*_RUN_BY_PROVIDER, *_ANSWERED_BY_ITEM, "tool_search")},
        **{f"{tool}_call_output": _output for tool in _ANSWERED_BY_ITEM},
        **dict.fromkeys(["program", "mcp_approval_request"], _call),
        **dict.fromkeys(["program_output", "tool_search_output"], _output),
        **dict.fromkeys(["reasoning", "mcp_list_tools", "additional_tools"], no_call),
        **dict.fromkeys(["compaction_trigger", "configuration_update"], no_call),
        **dict.fromkeys(["current_time_reminder", "reasoning_deadline"], no_call),
        "mcp_approval_response": _approval,
        "compaction": compaction,
        "item_reference": _reference,
    },
    convert=_convert,
    marks=("id",),
)
"""OpenAI Responses

An item reference makes the record incomplete. Tested on real messages, and on every type of item in OpenAI's SDK.
"""


def read_response(response: Members) -> Response | None:
    if response.get("object") != "response":
        return None
    settings = ("instructions", "text", "prompt", "context_management", "moderation", "max_tool_calls")
    return Response(
        list_in(response.get("output")),
        response.get("model"),
        tokens_of(response.get("usage")),
        cut_off=response.get("status") not in (None, "completed"),
        server_state=next((name for name in ("previous_response_id", "conversation") if response.get(name)), None),
        structured=response.get("output_parsed"),
        unread=other_members(response, "output", "output_parsed", "output_text", *settings),
    )
