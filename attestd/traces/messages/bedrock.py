"""Amazon Bedrock's Converse API. Each block is an object with one member, which says what it is."""

from typing import Any

from attestd.traces.messages.form import Format, Members, Message, list_in, no_call, object_in
from attestd.wire.values import as_text

_INERT = (
    *("image", "document", "video", "audio", "search_result", "cache_point"),
    *("reasoning_content", "tool_addition", "tool_removal"),
)


def _call(message: Message, block: Members) -> None:
    use = object_in(block["tool_use"])
    message.add_call(use.get("toolUseId"), use.get("name"), use.get("input"))


def _result(message: Message, block: Members) -> None:
    result = object_in(block["tool_result"])
    message.add_result(result.get("toolUseId"), None, _content(result.get("content")), result.get("status") == "error")


def _content(given: Any) -> Any:
    blocks = [object_in(block) for block in list_in(given)]
    if len(blocks) == 1 and "json" in blocks[0]:
        return blocks[0]["json"]
    return [block | {"type": "text"} if "text" in block else block for block in blocks]


def _guarded(message: Message, block: Members) -> str | None:
    text = object_in(object_in(block["guard_content"]).get("text")).get("text")
    return None if text is None else as_text(text)


def _cited(message: Message, block: Members) -> str:
    pieces = map(object_in, list_in(object_in(block["citations_content"]).get("content")))
    return "".join(as_text(piece.get("text") or "") for piece in pieces)


FORMAT = Format(
    untyped_blocks={
        **dict.fromkeys(_INERT, no_call),
        "tool_use": _call,
        "tool_result": _result,
        "guard_content": _guarded,
        "citations_content": _cited,
    }
)
"""Amazon Bedrock Converse

Tested on real messages from boto3.
"""
