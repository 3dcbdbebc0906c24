"""The messages of OpenTelemetry's GenAI conventions. LangChain's standard content blocks use the same names."""

from typing import Any

from attestd.traces.messages.form import CUT_OFF, Format, Members, Message, first, no_call


def _call(message: Message, part: Members) -> None:
    message.add_call(part.get("id"), part.get("name"), first(part, "arguments", "args", "server_tool_call"))


def _result(message: Message, part: Members) -> None:
    content = first(part, "response", "result", "output", "content", "server_tool_call_response")
    failed = part.get("status") == "error" or bool(part.get("is_error"))
    message.add_result(first(part, "tool_call_id", "id"), part.get("name"), content, failed)


def _finish_reason(message: Message, reason: Any) -> None:
    if reason == "length":
        message.gaps.append(CUT_OFF)


FORMAT = Format(
    blocks={
        **dict.fromkeys(["tool_call", "server_tool_call"], _call),
        **dict.fromkeys(["tool_call_response", "server_tool_call_response", "server_tool_result"], _result),
        **dict.fromkeys(["blob", "uri", "audio", "video", "text-plain"], no_call),
    },
    members={"finish_reason": _finish_reason},
)
"""OpenTelemetry GenAI

The messages of the GenAI conventions, as model spans hold them.
"""
