"""The Vercel AI SDK's model messages, and its UI messages, in which one message holds every step of a run."""

from typing import Any

from attestd.traces.messages.form import (
    CUT_OFF,
    FORMAT_REMEDY,
    ChatReader,
    Format,
    Members,
    Message,
    first,
    hidden_agent,
    list_in,
    no_call,
    object_in,
    other_members,
)
from attestd.wire.display import clip
from attestd.wire.trace import Gap

_FAILED = ("error-text", "error-json", "execution-denied")
_OUTPUTS = ("text", "json", "content", *_FAILED)
_INERT = (
    *("source", "source-url", "source-document", "reasoning-file", "redacted-reasoning"),
    *("tool-approval-request", "tool-approval-response"),
)
_UI_PREFIXES = ("tool-", "data-", "step-start", "dynamic-tool", "steering-message")


def _name(part: Members) -> object:
    """The SDK puts a prefix on the tools of an MCP server that the provider calls."""
    name = part.get("toolName")
    return name.removeprefix("mcp.") if isinstance(name, str) and part.get("providerExecuted") else name


def _call(message: Message, part: Members) -> None:
    message.add_call(part.get("toolCallId"), _name(part), first(part, "input", "args"))


def _result(message: Message, part: Members) -> None:
    output, failed = first(part, "output", "result"), bool(part.get("isError"))
    if isinstance(output, dict) and output.get("type") in _OUTPUTS and ("value" in output or output["type"] in _FAILED):
        failed, output = output["type"] in _FAILED, output.get("value", output.get("reason") or "not approved")
    if isinstance(output, dict) and (output.get("role") == "assistant" or {"steps", "totalUsage"} <= output.keys()):
        message.omissions.append(hidden_agent(str(part.get("toolName") or part.get("toolCallId"))))
    # A hosted tool's result is in the message that has its call.
    name = None if message.role == "assistant" else part.get("toolName")
    message.add_result(part.get("toolCallId"), name, output, failed)


def _custom(message: Message, part: Members) -> None:
    if str(part.get("kind")).endswith(".compaction"):
        message.compacts = True
    else:
        message.gaps.append(Gap(clip(f"a part has the unknown kind {part.get('kind')!r}"), FORMAT_REMEDY))


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    parts = given.get("parts")
    if not isinstance(parts, list) or not any(map(_is_ui_part, parts)):
        return None
    # Version 4 repeats the parts in these members.
    rest = other_members(given, "parts", "content", "toolInvocations")
    messages: list[Message] = []
    steps: list[list[Members]] = [[]]
    for part in map(object_in, parts):
        if part.get("type") in ("step-start", "steering-message"):
            steps.append([])
        if part.get("type") != "step-start":
            steps[-1].append(part)
    for step in steps:
        if step and step[0].get("type") == "steering-message":
            messages.append(read({"role": "user", "parts": list_in(step.pop(0).get("parts"))}))
        if step:
            messages += _step(step, rest, read)
            rest = {"role": rest.get("role")}
    return messages or [read(rest)]


def _is_ui_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("tool-call", "tool-result", *_INERT):
        return "state" in part
    return isinstance(kind, str) and kind.startswith(_UI_PREFIXES)


def _step(parts: list[Members], members: Members, read: ChatReader) -> list[Message]:
    said: list[Members] = []
    results: list[Members] = []
    is_cut_off = False
    for part in parts:
        kind = str(part.get("type"))
        is_cut_off |= part.get("state") in ("streaming", "input-streaming")
        if not _is_ui_part(part):
            said.append(part)
        elif not kind.startswith("data-"):  # the application's own data, which the model never sees
            use = object_in(part.get("toolInvocation")) or part
            call = {"toolName": kind.removeprefix("tool-")} | use | {"input": first(use, "input", "rawInput", "args")}
            said.append(call | {"type": "tool-call"})
            if output := _output(use):
                result = {"type": "tool-result", "toolCallId": use.get("toolCallId"), "output": output}
                (said if use.get("providerExecuted") else results).append(result)
    reply = read(members | {"content": said})
    reply.gaps += [CUT_OFF] * is_cut_off
    return [reply, read({"role": "tool", "content": results})] if results else [reply]


def _output(use: Members) -> Members | None:
    approval = object_in(use.get("approval"))
    if use.get("state") == "output-error":
        return {"type": "error-text", "value": use.get("errorText")}
    if use.get("state") == "output-denied" or approval.get("approved") is False:
        return {"type": "execution-denied", "reason": approval.get("reason")}
    if use.get("state") in ("output-available", "result") and not use.get("preliminary"):
        return {"type": "json", "value": first(use, "output", "result")}
    return None


FORMAT = Format(
    blocks={"tool-call": _call, "tool-result": _result, "custom": _custom, **dict.fromkeys(_INERT, no_call)},
    inert_members=("provider_options", "provider_metadata", "experimental_attachments"),
    convert=_convert,
    marks=("parts",),
)
"""Vercel AI SDK

UI messages and model messages. Tested on real messages from versions 6 and 7. Versions 4 and 5 are read from their
documented shape only.
"""
