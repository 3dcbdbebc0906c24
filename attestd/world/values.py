"""The values that a world holds, and its one way to write them.

Agents pass a world's replies on to their model, so a byte that differs is a replay miss. The form is upstream's:
compact, with sorted keys, numbers as JavaScript prints them, and the characters that HTML cares about escaped.
"""

import json
import math
import re
from typing import Any

import msgspec
import rfc8785

# The largest integer that every client reads exactly.
MAX_NUMBER = 2**53 - 1
# A snapshot travels inside a request, whose own depth is limited.
MAX_DEPTH = 100
_ESCAPED = re.compile(rb"[<>&]|\xe2\x80[\xa8\xa9]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = msgspec.json.Encoder(order="sorted").encode


class Unfit(ValueError):
    """A world cannot hold this value. The message is the code of the error reply."""


def to_json(value: Any) -> bytes:
    return _ESCAPED.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), _encode(_with_printed_floats(value)))


def _with_printed_floats(value: Any) -> Any:
    if type(value) is dict:
        return {key: member if type(member) is str else _with_printed_floats(member) for key, member in value.items()}
    if type(value) is list:
        return [_with_printed_floats(item) for item in value]
    return msgspec.Raw(rfc8785.dumps(value)) if type(value) is float else value


def normalized(value: Any, depth: int = 0) -> Any:
    """A copy in which 1.0 is 1, and half of a surrogate pair is U+FFFD. Raises Unfit."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if kind in (int, float):
        if not abs(value) <= MAX_NUMBER:
            raise Unfit("number_out_of_range")
        return int(value) if value == int(value) else value
    if depth > MAX_DEPTH:
        raise Unfit("body_nested_too_deeply")
    if kind is dict:
        return {normalized(key): normalized(member, depth + 1) for key, member in value.items()}
    return [normalized(item, depth + 1) for item in value] if kind is list else value


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


_decode = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) < 20 else math.inf, parse_constant=_refuse_constant
).decode


def object_in(body: bytes) -> dict[str, Any]:
    """Raises Unfit."""
    try:
        value = _decode(body.decode(errors="replace"))
    except ValueError:
        value = None
    except RecursionError:
        raise Unfit("body_nested_too_deeply") from None
    if type(value) is not dict:
        raise Unfit("body_must_be_a_json_object")
    members: dict[str, Any] = normalized(value)
    return members
