"""mini-swe-agent's messages. The model writes a shell command in a fence, and its output comes back as the user's."""

import re

from attestd.traces.messages.form import ChatReader, Format, Members, Message, list_in, object_in, other_members
from attestd.wire.values import raw

_TOOL = "bash"
_FENCE = re.compile(r"```mswea_bash_command[ \t]*\n(.*?)(\n```|\Z)", re.DOTALL)
_PLAIN_FENCE = re.compile(r"```bash[ \t]*\n(.*?)(\n```|\Z)", re.DOTALL)
_OUTPUT = re.compile(r"\s*(?:<exception>.*?</exception>\s*)?<returncode>(-?\d{1,9})</returncode>\s*", re.DOTALL)
_MARKS = frozenset({"actions", "returncode", "interrupt_type", "exit_status"})


def read_commands(message: Message, text: str, fence: re.Pattern[str] = _FENCE) -> str:
    """Adds the commands in closed fences to the message. Returns the rest of the text."""

    def read(found: re.Match[str]) -> str:
        if found[2]:
            message.add_call(None, _TOOL, {"command": found[1].strip()})
        return "" if found[2] else found[0]

    return fence.sub(read, text)


def read_output(message: Message, text: str, call_id: object = None) -> bool:
    """False if the text is not a command's output."""
    if found := _OUTPUT.match(text):
        output = text[found.end() :].strip().removeprefix("<output>").removesuffix("</output>").strip("\n")
        message.add_result(call_id, _TOOL, {"returncode": int(found[1]), "output": output}, int(found[1]) != 0)
        message.from_shell = True
    return bool(found)


def read_plain_fences(messages: list[Message]) -> None:
    """Version 1 uses an ordinary fence, which is a command only in a run that shows such outputs and no other call."""
    if any(message.from_shell for message in messages) and not any(message.calls for message in messages):
        for message in messages:
            if message.role == "assistant" and message.text:
                message.text = read_commands(message, message.text, _PLAIN_FENCE).strip()


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    """Version 2 notes what it ran, and what came back, in `extra`."""
    extra = given.get("extra")
    if not isinstance(extra, dict) or _MARKS.isdisjoint(extra):
        return None
    chat = other_members(given, "extra")
    if given.get("role") == "exit":
        return [Message("assistant", str(extra["submission"]))] if extra.get("submission") else []
    if "returncode" in extra:
        message, output = Message("tool"), {"returncode": extra["returncode"], "output": extra.get("raw_output")}
        message.add_result(given.get("tool_call_id") or given.get("call_id"), _TOOL, output, extra["returncode"] != 0)
        return [message]
    if extra.get("interrupt_type") == "FormatError":
        return []
    # With the Responses API, the message is the whole response.
    items = list_in(chat.get("output")) if chat.get("object") == "response" else [chat]
    messages = [read(object_in(item)) for item in items] or [Message("assistant")]
    known = {bytes(call.args) for message in messages for call in message.calls}
    for action in map(object_in, list_in(extra.get("actions"))):
        arguments = {"command": action.get("command")}
        if not action.get("tool_call_id") and bytes(raw(arguments)) not in known:
            messages[-1].add_call(None, _TOOL, arguments)
    return messages


FORMAT = Format(convert=_convert, marks=("extra",))
"""mini-swe-agent

Each fenced command is a call of `bash`, which failed if its return code is not 0. Tested on real messages from 2.4 with
fences. Its tool calls and version 1 are read from their documented shape only.
"""
