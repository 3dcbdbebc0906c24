"""What models write inside their text: reasoning in `<think>` tags, and tool calls."""

import json
import re
from typing import Any

from attestd.traces.messages.form import Message, first, result_of
from attestd.traces.messages.mini_swe_agent import read_commands, read_output
from attestd.wire.embedded import embedded_json
from attestd.wire.trace import Gap
from attestd.wire.values import payload

_OPENS_REASONING = re.compile(r"<think(?:ing)?>")
_CLOSES_REASONING = re.compile(r"</think(?:ing)?>")
# A tag that is never closed takes the rest of the text, which keeps the search linear.
_CALL = re.compile(r"<tool_call>(.*?)(</tool_call>|\Z)|<function=([\w.-]{1,200})>(.*?)(</function>|\Z)", re.DOTALL)
_RESULT = re.compile(r"<tool_response>(.*?)(</tool_response>|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([\w.-]{1,200})>(.*?)(</parameter>|\Z)", re.DOTALL)
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,15})?")
_OPENHANDS_RESULT = re.compile(r"\s*EXECUTION RESULT of \[([\w.-]{1,200})\]:")
CALL_MARKUP = re.compile(
    r"<(?i:/?(?:[a-z]{1,12}[:_])?(?:tool|function)_?calls?)>|</?(?:tool_use|tool_code|use_mcp_tool)>"
    r"|<execute_[a-z]{1,12}>|<function=|<invoke name=|\[TOOL_CALLS\]|to=functions\."
    r"|<[|\uff5c](?:tool[_\u2581]call|python_tag)|```(?:tool_code|tool_call|mswea_bash_command)"
)
_RESULT_MARKUP = re.compile(
    r"\s*<(?:tool_response|tool_result|function_results|returncode|exception)>|\s*EXECUTION RESULT of \["
)
TEXT_REMEDY = "Record each call in `tool_calls`, and its result in a `tool` message."


def read_tags(message: Message, where: str) -> None:
    """Leaves in `message.text` only what was said."""
    text = message.text or ""
    if message.role == "assistant":
        answer = _without_reasoning(text) if "think" in text else text
        if CALL_MARKUP.search(text):
            answer = _without_calls(message, answer)
            # A call among the reasoning is a draft, unless no other call follows it.
            if found := CALL_MARKUP.search(answer if message.calls else text):
                message.gaps.append(Gap(f"{where} has a call written as text ({found[0]})", TEXT_REMEDY))
        message.text = answer
    elif message.role == "user" and _RESULT_MARKUP.match(text):
        if not read_tagged_results(message, text):
            message.gaps.append(Gap(f"{where} has a tool's result written as text", TEXT_REMEDY))
            message.withheld = True
        message.text = None


def read_tagged_results(message: Message, text: str, call_id: object = None) -> bool:
    """False unless the whole text is results in a form that is known."""
    if not _RESULT_MARKUP.match(text):
        return False
    if found := _OPENHANDS_RESULT.match(text):
        message.add_result(call_id, found[1], text[found.end() :].strip())
        return True
    results = _RESULT.findall(text)
    if not results or not all(closed for _, closed in results) or _RESULT.sub("", text).strip():
        return read_output(message, text, call_id)
    for content, _ in results:
        match payload(result_of(content.strip())):
            # Hermes names the tool beside its result.
            case {"name": str(name), "content": result, **rest} if rest.keys() <= {"tool_call_id"}:
                message.add_result(call_id, name, result)
            case _:
                message.add_result(call_id, None, content.strip())
    return True


def _without_reasoning(text: str) -> str:
    """A chat template may supply the opening tag, so that only the closing one is in the text."""
    *closed, rest = _CLOSES_REASONING.split(text)
    if closed and not _OPENS_REASONING.search(closed[0]):
        closed[0] = ""
    if _OPENS_REASONING.match(rest.lstrip()):
        rest = ""
    return "".join([*(_OPENS_REASONING.split(piece, 1)[0] for piece in closed), rest]).strip() if closed else rest


def _without_calls(message: Message, text: str) -> str:
    """Reads the calls whose form is exact: a closed tag around one JSON object, or around closed parameters."""
    recorded = {(call.name, bytes(call.args)) for call in message.calls}

    def read(found: re.Match[str]) -> str:
        if found[2] and found[1].lstrip().startswith("<function=") and "<tool_call>" not in found[1]:
            return _CALL.sub(read, found[1])  # Qwen puts one form inside the other
        members = _members(found[1] or found[4] or "") if found[2] or found[5] else None
        if members is None:
            return found[0]
        name, arguments = found[3], members
        if not name:
            name, arguments = members.get("name"), first(members, "arguments", "parameters")
            if not name or not isinstance(name, str) or members.keys() - {"name", "arguments", "parameters", "id"}:
                return found[0]
        call = message.add_call(None, name, arguments or {})
        if (call.name, bytes(call.args)) in recorded:  # the server parsed it too, and left the text in
            message.calls.pop()
        return ""

    return read_commands(message, _CALL.sub(read, text)).strip()


def _members(body: str) -> Any:
    if parsed := embedded_json(body, "{"):
        return payload(parsed)
    found = _PARAMETER.findall(body)
    members = {name: _typed(value.removeprefix("\n").removesuffix("\n")) for name, value, closed in found if closed}
    return None if len(members) < len(found) or _PARAMETER.sub("", body).strip() else members


def _typed(value: str) -> Any:
    """A parameter does not say its type, so text that spells a JSON value reads as that value."""
    return json.loads(value) if _SCALAR.fullmatch(value) else payload(result_of(value))
