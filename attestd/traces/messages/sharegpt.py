"""ShareGPT's turns, with the roles that LLaMA-Factory added for calls and their results."""

from attestd.traces.messages.form import ChatReader, Format, Members, Message, other_members, result_of
from attestd.wire.values import payload

_ROLES = {
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing"], "assistant"),
    **dict.fromkeys(["observation", "function_response", "tool_response"], "tool"),
}


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    if "from" not in given or "value" not in given:
        return None
    speaker, value, rest = str(given["from"]).lower(), given["value"], other_members(given, "from", "value")
    if speaker in ("function_call", "tool_call"):
        calls = payload(result_of(value))
        if isinstance(calls, dict | list):
            return [read(rest | {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]})]
        reply = read(rest | {"role": "assistant", "content": value})  # its calls may be in tags
        if reply.calls:
            return [reply]
    return [read(rest | {"role": _ROLES.get(speaker, speaker), "content": value})]


FORMAT = Format(convert=_convert, marks=("from",))
"""ShareGPT

Turns, including `function_call` and `observation`. Written from the documented shape only.
"""
