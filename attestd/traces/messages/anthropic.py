"""Anthropic's Messages API."""

from attestd.traces.messages.form import (
    CUT_OFF,
    Format,
    Members,
    Message,
    Response,
    compaction,
    first,
    no_call,
    other_members,
    text_block,
)
from attestd.traces.messages.usage import tokens_of

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_HOSTED = (
    *("mcp", "web_search", "web_fetch", "advisor", "tool_search"),
    *("code_execution", "bash_code_execution", "text_editor_code_execution"),
)
_INERT = (
    *("thinking", "redacted_thinking", "incomplete_thinking", "image", "document", "search_result", "fallback"),
    *("container_upload", "browser_state", "mcp_tool_listing", "tool_reference", "tool_addition", "tool_removal"),
)


def _call(message: Message, block: Members) -> None:
    message.add_call(first(block, "id", "tool_use_id"), block.get("name"), block.get("input"))


def _incomplete_call(message: Message, block: Members) -> None:
    _call(message, block)
    message.gaps.append(CUT_OFF)


def _result(message: Message, block: Members) -> None:
    content = block.get("content")
    # A hosted tool reports a failure as content of a type such as web_search_tool_result_error.
    failed = isinstance(content, dict) and str(content.get("type")).endswith("_tool_result_error")
    message.add_result(block.get("tool_use_id"), block.get("name"), content, failed or bool(block.get("is_error")))


FORMAT = Format(
    blocks={
        **dict.fromkeys(_CALLS, _call),
        **{f"incomplete_{kind}": _incomplete_call for kind in _CALLS},
        **dict.fromkeys(["tool_result", *(f"{tool}_tool_result" for tool in _HOSTED)], _result),
        **dict.fromkeys(_INERT, no_call),
        "incomplete_text": text_block,
        "compaction": compaction,
    },
    inert_members=("citations", "parsed_output", "container", "context_management", "input_transformations"),
)
"""Anthropic Messages

Tested on real messages, and on every type of block in Anthropic's SDK.
"""


def read_response(response: Members) -> Response | None:
    if not isinstance(response.get("content"), list):
        return None
    return Response(
        [{"role": "assistant", "content": response["content"]}],
        response.get("model"),
        tokens_of(response.get("usage")),
        cut_off=response.get("stop_reason") in ("max_tokens", "model_context_window_exceeded", "server_timeout"),
        unread=other_members(response, "content"),
    )
