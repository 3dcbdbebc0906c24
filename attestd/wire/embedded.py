"""Data that a tool's text spells out: JSON, or what Python's `repr` prints for plain data."""

import ast
import warnings
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from attestd.wire.limits import MIB
from attestd.wire.repair import decode_leniently
from attestd.wire.values import raw

_ANY_JSON = msgspec.json.Decoder(Raw)
# Python's parser takes about a hundred times the text's size in memory. Longer text stays text.
MAX_REPR_CHARACTERS = MIB


def embedded_json(text: str, openers: str = "{[") -> Raw | None:
    """The object or list that `text` spells, as compact JSON. `openers` has the brackets that it may start with."""
    text = text.strip()
    if not text.startswith(tuple(openers)):
        return None
    try:
        return Raw(msgspec.json.format(decode_leniently(_ANY_JSON, text.encode(errors="replace")), indent=-1))
    except (msgspec.DecodeError, RecursionError):
        pass
    if len(text) <= MAX_REPR_CHARACTERS:
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):  # of an unknown escape, such as the \d of a pattern
                value = ast.literal_eval(text)
            if isinstance(value, dict | list) and _is_plain(value):
                return raw(value)
    return None


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(type(key) in (str, int) and _is_plain(member) for key, member in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)
