"""The OpenAI Agents SDK's run items, and the items of its JavaScript edition, which respell the Responses API's."""

from attestd.traces.messages.form import (
    ChatReader,
    Format,
    Members,
    Message,
    first,
    hidden_agent,
    object_in,
    other_members,
)

# A handoff may replace the conversation with a message that opens like this.
NESTED_HISTORY = "For context, here is the conversation so far between the user and the previous agent"
_RENAMED = {"function_call_result": "function_call_output", "computer_call_result": "computer_call_output"}


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    if "raw_item" not in given and "rawItem" not in given:
        return [read(_as_in_api(given))] if "callId" in given or given.get("type") == "hosted_tool_call" else None
    message = read(_as_in_api(object_in(first(given, "raw_item", "rawItem"))))
    if message.role != "user":
        message.speaker = _name(first(given, "agent", "source_agent", "sourceAgent"))
    message.hands_to = _name(first(given, "target_agent", "targetAgent"))
    message.repeats = given.get("type") == "tool_approval_item"
    if object_in(given.get("tool_origin")).get("type") == "agent_as_tool":
        message.omissions += [hidden_agent(call.name) for call in message.calls]
    return [message]


def _name(agent: object) -> str | None:
    name = object_in(agent).get("name")
    return name if isinstance(name, str) else None


def _as_in_api(given: Members) -> Members:
    item, kind = other_members(given, "callId", "providerData"), str(given.get("type"))
    if kind == "hosted_tool_call":
        data = object_in(given.get("providerData"))
        return other_members(item, "name") | {"type": given.get("name")} | data
    if "callId" in given:
        item |= {"type": _RENAMED.get(kind, kind), "call_id": given["callId"] or given.get("call_id")}
        if isinstance(output := item.get("output"), dict) and output.get("type") == "text":
            item["output"] = output.get("text")
        # It marks the result of a call that was rejected or aborted.
        if kind == "function_call_result" and item.get("status") == "incomplete":
            item["status"] = "failed"
    return item


FORMAT = Format(inert_members=("provider_data",), convert=_convert, marks=("type", "raw_item", "rawItem"))
"""OpenAI Agents SDK

Run items and `RunState` show when an agent is used as a tool, and the record is then incomplete. In JavaScript only
`RunState` shows it. Tested on real messages.
"""
