"""A streamed response put together, so that it reads like one that was not streamed.

Each API's events are merged as its vendor's SDK merges them. Text is gathered in pieces and joined once, to keep
the time linear. A call that the stream broke off in cannot have run, so it is left out.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from attestd.traces.messages.form import Members, TranscriptError, list_in, object_in, other_members
from attestd.wire.limits import MAX_NESTING
from attestd.wire.repair import decode_leniently
from attestd.wire.values import FLOATS, is_too_deep

_DONE = "[DONE]"
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_RESPONSES_EVENT = re.compile(
    r"keepalive|ping|response\.(?:created|queued|in_progress|(?:audio|compaction|content_part|output_text|refusal"
    r"|reasoning\w*|\w+_call(?:_arguments|_code|_command|_input|_output_content)?|mcp_list_tools)\.[\w.]+)"
)
_ANTHROPIC_TEXT = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_PATH_STEP = re.compile(r"\.([^.\[]+)|\['([^']*)'\]|\[(\d+)\]")


class Assembled(Struct):
    response: Members = {}
    # It reached the event that ends a reply.
    finished: bool = False
    # It had the last line of OpenAI's chat streams, which is the only end that some compatible servers give.
    said_done: bool = False
    error: Any = None
    # The type of the first event that was not understood.
    unknown: str | None = None


class _Pieces(list[str]):
    """A text that is still growing."""


def events(body: str) -> Iterator[str]:
    """The data of each server-sent event."""
    data: list[str] = []
    for line in [*_LINE_BREAK.split(body.removeprefix("\ufeff")), ""]:
        if line.startswith("data:"):
            data.append(line[5:].removeprefix(" "))
        elif data and not line:
            yield "\n".join(data)
            data = []


def parsed(text: str | bytes) -> Any:
    """None if it is not JSON, or is nested too deeply for the code that walks it."""
    try:
        value = decode_leniently(FLOATS, text.encode(errors="replace") if isinstance(text, str) else text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return None if len(text) > 2 * MAX_NESTING and is_too_deep(value) else value


def assemble(api: str, body: str | list[Any]) -> Assembled:
    """`body` is server-sent events, or the list that Gemini sends in their place. Raises TranscriptError."""
    whole = Assembled()
    try:
        _ASSEMBLERS[api](whole, _objects(whole, body))
        whole.response = _joined(whole.response)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise TranscriptError(f"its stream has a malformed event ({type(error).__name__}: {error})") from None
    return whole


def _objects(whole: Assembled, body: str | list[Any]) -> Iterator[Members]:
    given = (
        body if isinstance(body, list) else [data if data == _DONE else parsed(data) for data in events(body) if data]
    )
    for position, event in enumerate(given, 1):
        if event == _DONE:
            whole.said_done = True
        elif not isinstance(event, dict):
            if position < len(given):  # the last one is where a stream breaks off
                whole.unknown = whole.unknown or "not JSON"
        elif event.get("error") or event.get("type") == "error":
            whole.error = event.get("error") or event
        else:
            yield event


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {name: _joined(member) for name, member in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value


def _append(members: Members, name: str, text: str) -> None:
    if not isinstance(pieces := members.get(name), _Pieces):
        pieces = members[name] = _Pieces([pieces or ""])
    pieces.append(text)


def _present(members: Members, *but: str) -> Members:
    return {name: value for name, value in members.items() if value is not None and name not in but}


def _merge(whole: Members, delta: Members) -> None:
    for name, value in _present(delta).items():
        # Some compatible servers repeat these in every chunk.
        if name in ("role", "type", "id") or (name == "name" and value == _joined(whole.get(name))):
            whole[name] = value or whole.get(name)
        elif isinstance(value, str):
            _append(whole, name, value)
        elif isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            whole.setdefault(name, []).extend(value)
        else:
            whole[name] = value


def _chat_completions(whole: Assembled, chunks: Iterable[Members]) -> None:
    choices: dict[int, Members] = {}
    latest_calls: dict[tuple[int, int | None], Members] = {}
    for chunk in chunks:
        if "choices" not in chunk and "usage" not in chunk and chunk.get("type") != "ping":
            whole.unknown = whole.unknown or str(chunk.get("type") or chunk.get("object"))
        # Azure's first chunk has an empty id and model.
        whole.response |= {name: value for name, value in chunk.items() if value and name != "choices"}
        for part in map(object_in, list_in(chunk.get("choices"))):
            choice = choices.setdefault(number := part.get("index") or 0, {"message": {"role": "assistant"}})
            choice |= _present(part, "delta", "logprobs", "message")
            message, delta = choice["message"], object_in(part.get("delta"))
            _merge(message, other_members(delta, "tool_calls"))
            for piece in map(object_in, list_in(delta.get("tool_calls"))):
                call = latest_calls.get(key := (number, piece.get("index")))
                if call is None or _starts_another(call, piece):
                    message.setdefault("tool_calls", []).append(call := {})
                    latest_calls[key] = call
                _merge(call, piece)
    whole.finished = bool(choices) and all(
        whole.said_done or choice.get("finish_reason") for choice in choices.values()
    )
    for message in (choice["message"] for choice in choices.values()):
        calls = sorted(message.get("tool_calls", ()), key=lambda call: call.get("index") or 0)
        message["tool_calls"] = [
            call for call in calls if (whole.finished and not whole.error) or _arguments(call) is not None
        ]
    whole.response["choices"] = [choices[number] for number in sorted(choices)]


def _arguments(call: Members) -> Any:
    given = _joined(object_in(call.get("function")).get("arguments"))
    return parsed(given) if isinstance(given, str) else given


def _starts_another(call: Members, piece: Members) -> bool:
    """Some compatible servers give all their calls one index, or none."""
    function = object_in(piece.get("function"))
    if not function.get("name"):
        return False
    if piece.get("id") and call.get("id") and piece["id"] != call["id"]:
        return True
    return str(function.get("arguments")).startswith("{") and _arguments(call) is not None


def _responses(whole: Assembled, stream: Iterable[Members]) -> None:
    items: dict[int, Members] = {}
    for event in stream:
        kind = str(event.get("type"))
        whole.response = object_in(event.get("response")) or whole.response
        if kind == "response.output_item.done":
            items[event["output_index"]] = event["item"]
        elif kind in ("response.completed", "response.incomplete"):
            whole.finished = True
        elif kind == "response.failed":
            whole.error = whole.response.get("error") or kind
        elif kind != "response.output_item.added" and not _RESPONSES_EVENT.fullmatch(kind):
            whole.unknown = whole.unknown or kind
    output = whole.response.get("output") or [items[number] for number in sorted(items)]
    whole.response |= {"object": "response", "output": output}


def _messages(whole: Assembled, stream: Iterable[Members]) -> None:
    blocks: dict[int, Members] = {}
    stopped: set[int] = set()
    for event in stream:
        kind, delta = str(event.get("type")), object_in(event.get("delta"))
        if kind == "message_start":
            whole.response = {**event["message"]}
        elif kind == "content_block_start":
            block = blocks[event["index"]] = {**event["content_block"]}
            if block.get("type") == "fallback":
                whole.response["model"] = block["to"]["model"]
        elif kind == "content_block_delta":
            block, kind = blocks[event["index"]], str(delta.get("type"))
            if member := _ANTHROPIC_TEXT.get(kind):
                _append(block, member, delta[member])
            elif kind == "citations_delta":
                block["citations"] = block.get("citations") or []
                block["citations"].append(delta["citation"])
            elif kind in ("signature_delta", "compaction_delta"):
                block |= other_members(delta, "type")
            else:
                whole.unknown = whole.unknown or kind
        elif kind == "content_block_stop":
            stopped.add(event["index"])
            if event.get("incomplete"):
                blocks[event["index"]]["type"] = f"incomplete_{blocks[event['index']]['type']}"
        elif kind == "message_delta":
            # Its counts are totals so far, and leave out what has not changed.
            usage = object_in(whole.response.get("usage")) | _present(object_in(event.get("usage")))
            whole.response |= delta | {"usage": usage}
            whole.finished |= bool(delta.get("stop_reason"))
        elif kind not in ("ping", "message_stop"):
            whole.unknown = whole.unknown or kind
    for block in blocks.values():
        if text := "".join(block.pop("partial_json", ())):
            block["input"] = text if (value := parsed(text)) is None else value
    kept = [block for number, block in blocks.items() if whole.finished or number in stopped or "input" not in block]
    whole.response["content"] = [*list_in(whole.response.get("content")), *kept]


def _generate_content(whole: Assembled, chunks: Iterable[Members]) -> None:
    candidates: dict[int, Members] = {}
    # Vertex AI can send one call's arguments over several parts.
    unfinished: dict[int, Members] = {}
    for chunk in chunks:
        if chunk.keys().isdisjoint(("candidates", "usageMetadata", "promptFeedback", "modelVersion")):
            whole.unknown = whole.unknown or next(iter(chunk), None)
        whole.response |= _present(chunk, "candidates")
        for given in map(object_in, list_in(chunk.get("candidates"))):
            number = given.get("index") or 0
            candidate = candidates.setdefault(number, {"content": {"role": "model", "parts": []}})
            candidate |= {name: value for name, value in given.items() if value and name != "content"}
            for part in map(object_in, list_in(object_in(given.get("content")).get("parts"))):
                if (piece := part.get("functionCall")) is not None:
                    call = unfinished.pop(number, {"args": {}})
                    call |= _present(piece, "partialArgs", "willContinue")
                    for argument in list_in(piece.get("partialArgs")):
                        _add_argument(call, argument)
                    if piece.get("willContinue"):
                        unfinished[number] = call
                        continue
                    part = part | {"functionCall": call}
                candidate["content"]["parts"].append(part)
    ends = [candidate.get("finishReason") for candidate in candidates.values()]
    is_blocked = object_in(whole.response.get("promptFeedback")).get("blockReason")
    whole.finished = not unfinished and all(ends or [is_blocked])
    whole.response["candidates"] = [candidates[number] for number in sorted(candidates)]


def _add_argument(call: Members, argument: Members) -> None:
    path = [int(index) if index else name or quoted for name, quoted, index in _PATH_STEP.findall(argument["jsonPath"])]
    holder: Any = call["args"]
    for step, following in zip(path, [*path[1:], None], strict=True):
        if isinstance(step, int) and step == len(holder):
            holder.append(None)
        present = holder[step] if isinstance(step, int) else holder.get(step)
        if following is not None:
            holder[step] = holder = present or ([] if isinstance(following, int) else {})
        elif "stringValue" in argument:
            holder[step] = present or _Pieces()
            holder[step].append(argument["stringValue"])
        elif present is None:
            holder[step] = argument.get("numberValue", argument.get("boolValue"))


_ASSEMBLERS: dict[str, Callable[[Assembled, Iterable[Members]], None]] = {
    "chat_completions": _chat_completions,
    "responses": _responses,
    "messages": _messages,
    "generate_content": _generate_content,
}
