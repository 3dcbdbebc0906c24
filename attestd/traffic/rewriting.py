"""Changes to the strings of a JSON value or of a streamed response.

A model streams its text in deltas of a few characters, so what is looked for may lie across many events. The deltas
of each text are joined and searched as one. A replacement goes whole into the delta where its match began, and the
rest of the match is cut from the deltas after it.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from attestd.wire.values import FLOATS, encode

# Start, end and replacement.
Edit = tuple[int, int, str]
# Given a string and the name of the member that holds it, the edits to make: in order, and not overlapping.
Editor = Callable[[str, str], list[Edit]]

_AFTER_EVENT = re.compile(r"(?<=\n\n)|(?<=\n\r\n)|(?<=\r\r)")
_DATA_LINE = re.compile(r"(?:^\ufeff?|(?<=[\r\n]))data:[^\r\n]*(?:\r\n|\r|\n)?")
_OPENS_STREAM = re.compile(r"\ufeff?\s*(?:data|event|id|retry|):").match
# These tell apart the texts that one stream interleaves.
_POSITIONS = ("index", "output_index", "content_index", "summary_index", "thought", "jsonPath")
# A delta repeats these whole.
_LABELS = frozenset({"id", "type", "role", "name", "format", "stop_reason"})


def is_stream(body: object) -> bool:
    return isinstance(body, str) and bool(_OPENS_STREAM(body))


def split_events(body: str) -> list[str]:
    """Each server-sent event with the blank line that ends it. Joined, they are `body` again."""
    return [event for event in _AFTER_EVENT.split(body) if event]


def edited(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]


def rewrite(value: Any, editor: Editor, name: str = "") -> Any:
    """A copy of a JSON value with its keys and strings edited."""
    if isinstance(value, str):
        return edited(value, edits) if (edits := editor(value, name)) else value
    if isinstance(value, list):
        return [rewrite(item, editor, name) for item in value]
    if not isinstance(value, dict):
        return value
    members: dict[str, Any] = {}
    for key, member in value.items():
        if (new_key := rewrite(key, editor)) in members:  # two keys became one, and neither member may be lost
            new_key = f"{new_key} {len(members)}"
        members[new_key] = rewrite(member, editor, key)
    return members


def rewrite_response(body: Any, editor: Editor, change: Callable[[Any], Any] | None = None) -> Any:
    """Like `rewrite`, for a response that may be a stream. Events that do not change keep their bytes.

    `change` takes the place of `rewrite` for the body, or for each event once its deltas are edited.
    """
    # It loads the reader of every model API, which redacting plain values should not wait for.
    from attestd.traces.traffic.streams import events, parsed

    change = change or (lambda value: rewrite(value, editor))
    if isinstance(body, list):  # what Gemini streams when it is not asked for events
        return [change(chunk) for chunk in _with_deltas_edited(FLOATS.decode(encode(body)), editor)]
    if not is_stream(body):
        return change(body)
    texts = split_events(body)
    data = [next(events(text), "") for text in texts]
    chunks = _with_deltas_edited([parsed(text) for text in data], editor)
    return "".join(_event(text, parsed(old), new, change) for text, old, new in zip(texts, data, chunks, strict=True))


def _event(text: str, old: Any, new: Any, change: Callable[[Any], Any]) -> str:
    if old is None:
        return str(change(text))
    first, *others = pieces = _DATA_LINE.split(text)
    new, around = change(new), [first, "".join(others)]
    if new == old and change(around) == around:
        return text
    before, after = change(around)
    return f"{before}data: {encode(new).decode()}\n{after}" if len(pieces) > 1 else text


def _with_deltas_edited(chunks: list[Any], editor: Editor) -> list[Any]:
    texts: dict[tuple[str, ...], list[tuple[dict[str, Any], str]]] = {}
    for chunk in chunks:
        for place, holder, name in _deltas(chunk, ()):
            texts.setdefault(place, []).append((holder, name))
    for deltas in texts.values():
        whole = "".join(holder[name] for holder, name in deltas)
        waiting, position, end = editor(whole, "")[::-1], 0, 0
        for holder, name in deltas if waiting else ():
            end += len(holder[name])
            pieces = []
            while waiting and waiting[-1][0] < end:
                start, resume, replacement = waiting.pop()
                pieces += [whole[position:start], replacement]
                position = resume
            holder[name] = "".join(pieces) + whole[position:end]
            position = max(position, end)
    return chunks


def _deltas(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[str, Any], str]]:
    """Each piece of a growing text: which text it belongs to, and the object and member that hold it."""
    if isinstance(value, list):
        for item in value:
            yield from _deltas(item, place)
    elif isinstance(value, dict):
        place += tuple(f"{name}={value[name]}" for name in _POSITIONS if value.get(name))
        for name, member in value.items():
            if not isinstance(member, str):
                yield from _deltas(member, (*place, name))
            elif name not in _LABELS and _grows(place, name):
                yield (*place, name), value, name


def _grows(place: tuple[str, ...], name: str) -> bool:
    if name in ("text", "stringValue") and place[:1] in (("candidates",), ("choices",)):
        return "args" not in place
    return name == "delta" or "delta" in place
