"""OpenAI's Chat Completions, and the servers and frameworks that imitate it."""

from typing import Any

from attestd.traces.messages.form import (
    Format,
    Members,
    Message,
    Response,
    first,
    list_in,
    no_call,
    object_in,
    other_members,
    text_block,
)
from attestd.traces.messages.usage import tokens_of
from attestd.wire.values import as_text


def _tool_calls(message: Message, calls: Any) -> None:
    in_blocks = {call.id for call in message.calls} - {None}
    for call in map(object_in, list_in(calls)):
        if str(call.get("id")) not in in_blocks:
            # Some frameworks flatten `function` away, or put only the name there.
            inner = first(call, "function", "custom")
            function = inner if isinstance(inner, dict) else {"name": inner} | call
            message.add_call(call.get("id"), function.get("name"), first(function, "arguments", "input", "args"))


def _function_call(message: Message, given: Any) -> None:
    """Some servers repeat a call of `tool_calls` in this older member."""
    function = object_in(given)
    call = message.add_call(None, function.get("name"), function.get("arguments"))
    if any((other.name, other.args) == (call.name, call.args) for other in message.calls[:-1]):
        message.calls.pop()


def _refusal(message: Message, text: Any) -> None:
    message.refusal = (message.refusal or "") + as_text(text)


def _audio(message: Message, audio: Any) -> None:
    spoken = as_text(object_in(audio).get("transcript") or "")
    message.text = "\n".join(dict.fromkeys(filter(None, [message.text, spoken]))) or None
    message.withheld |= message.text is None


FORMAT = Format(
    roles={
        "system": "system",
        "developer": "system",
        "user": "user",
        "assistant": "assistant",
        "tool": "tool",
        "function": "tool",
    },
    blocks={
        "text": text_block,
        "refusal": lambda message, block: _refusal(message, block.get("refusal") or ""),
        **dict.fromkeys(["image_url", "input_audio", "file"], no_call),
    },
    members={"tool_calls": _tool_calls, "function_call": _function_call, "refusal": _refusal, "audio": _audio},
    inert_members=("annotations", "parsed", "reasoning", "reasoning_content", "reasoning_details", "logprobs", "usage"),
)
"""OpenAI Chat Completions

Tested on real messages.
"""


def read_response(response: Members) -> Response | None:
    choices = [object_in(choice) for choice in list_in(response.get("choices"))]
    if not choices or not all(choice.get("message") for choice in choices):
        return None
    reply, *others = [object_in(choice["message"]) | {"role": "assistant"} for choice in choices]
    unread = other_members(response, "choices", "output_parsed", "prompt_filter_results", "moderation", "citations")
    for index, choice in enumerate(choices):
        unread[f"choices[{index}]"] = other_members(choice, "message", "content_filter_results")
    return Response(
        [reply],
        response.get("model"),
        tokens_of(response.get("usage")),
        others,
        cut_off=any(choice.get("finish_reason") == "length" for choice in choices),
        structured=response.get("output_parsed", reply.get("parsed")),
        unread=unread,
    )
