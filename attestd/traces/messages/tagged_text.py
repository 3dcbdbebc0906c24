"""What models write inside their text: reasoning in `<think>` tags, and tool calls."""

import re

from attestd.traces.messages.form import Message, first
from attestd.wire.embedded import embedded_json
from attestd.wire.trace import Gap
from attestd.wire.values import payload

_OPENS_REASONING = re.compile(r"<think(?:ing)?>")
_CLOSES_REASONING = re.compile(r"</think(?:ing)?>")
# A tag that is never closed takes the rest of the text, which keeps the search linear.
_CALL = re.compile(r"<tool_call>(.*?)(</tool_call>|\Z)|<function=([\w.-]{1,200})>(.*?)(</function>|\Z)", re.DOTALL)
_RESULT = re.compile(r"<tool_response>(.*?)(</tool_response>|\Z)", re.DOTALL)
CALL_MARKUP = re.compile(
    r"</?(?:tool_calls?|tool_use|tool_code|function_calls?)>|<function=|<invoke name=|\[TOOL_CALLS\]|to=functions\."
    r"|<[|\uff5c](?:tool[_\u2581]call|python_tag)|```(?:tool_code|tool_call|mswea_bash_command)"
)
_RESULT_MARKUP = re.compile(r"\s*<(?:tool_response|tool_result|function_results|returncode)>")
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
        results = _RESULT.findall(text)
        if all(closed for _, closed in results) and not _RESULT.sub("", text).strip():
            for content, _ in results:
                message.add_result(None, None, content.strip())
        else:
            message.gaps.append(Gap(f"{where} has a tool's result written as text", TEXT_REMEDY))
            message.withheld = True
        message.text = None


def _without_reasoning(text: str) -> str:
    """A chat template may supply the opening tag, so that only the closing one is in the text."""
    *closed, rest = _CLOSES_REASONING.split(text)
    if closed and not _OPENS_REASONING.search(closed[0]):
        closed[0] = ""
    if _OPENS_REASONING.match(rest.lstrip()):
        rest = ""
    return "".join([*(_OPENS_REASONING.split(piece, 1)[0] for piece in closed), rest]).strip() if closed else rest


def _without_calls(message: Message, text: str) -> str:
    """Reads the calls whose form is exact: a closed tag around one JSON object."""
    recorded = {(call.name, bytes(call.args)) for call in message.calls}

    def read(found: re.Match[str]) -> str:
        body = embedded_json(found[1] or found[4] or "", "{") if found[2] or found[5] else None
        if body is None:
            return found[0]
        members = payload(body)
        name, arguments = found[3], members
        if not name:
            name, arguments = members.get("name"), first(members, "arguments", "parameters")
            if not name or not isinstance(name, str) or members.keys() - {"name", "arguments", "parameters", "id"}:
                return found[0]
        call = message.add_call(None, name, arguments or {})
        if (call.name, bytes(call.args)) in recorded:  # the server parsed it too, and left the text in
            message.calls.pop()
        return ""

    return _CALL.sub(read, text).strip()
