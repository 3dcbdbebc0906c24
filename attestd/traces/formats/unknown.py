"""The one message for a file that is not understood: what it looks like, where reading stopped, and what to try."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from attestd.traces.records import Record, is_message, shape_of, value_of
from attestd.wire.display import clip, key_path, listing

_SEE_LIST = "`attest guide formats` lists what can be read"
_OTHER_KINDS = {
    r"PK\\x03\\x04": "a zip archive; unpack it first",
    r"SQLite format": "an SQLite database; export its runs as JSON",
    r"PAR1": "a Parquet file; export its rows as JSON Lines",
    r"<": "XML or HTML; export the runs as JSON",
    r"(?:data|event):": "a stream of server-sent events; save the finished messages instead",
    r"[\w \"]+(?:(?:[,;]|\\t)[\w \"]+)+(?:\\[nr]|[,;'])": "a table; export its rows as JSON Lines",
}
_DEEPEST = 4


def not_understood(sample: list[Record], complaint: str = "is in no known format") -> Record:
    """`sample` is the file's first values."""
    first = next((record for record in sample if shape_of(record.text)), sample[0])
    try:
        value = value_of(first)
    except ValueError as error:
        kinds = (kind for start, kind in _OTHER_KINDS.items() if re.search(f"found .{start}", str(error)))
        guess = f". It looks like {kind}" if (kind := next(kinds, None)) else ""
        return Record(first.file, first.line, problem=f"{error}{guess}. Nothing in the file was read")
    shape = shape_of(first.text)
    looks = f"JSON with the members {clip(listing(list(shape), most=6), 120)}" if shape else "JSON, but not an object"
    advice = "If it holds chat messages, say where with --at PATH"
    if is_message(shape):
        advice = "If these are the messages of one run, put them in one JSON list"
    elif "session_id" in shape and not shape.keys().isdisjoint(["stats", "total_cost_usd"]):
        advice = "A coding agent's `--output-format json` has no calls: use `stream-json`, or its session file"
    with suppress(StopIteration):
        advice = f"Try --at {clip(next(_message_lists(value, [])), 100)}"
    problem = f"the file {complaint}, so none of it was read. This is {looks}. {advice}; {_SEE_LIST}"
    return Record(first.file, first.line, problem=problem)


def _message_lists(value: Any, keys: list[str | int]) -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        if keys and is_message(value[0]):
            yield key_path(keys)
        elif len(value) == 1:
            yield from _message_lists(value[0], [*keys, 0])
    elif isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, member in value.items():
            yield from _message_lists(member, [*keys, key])
