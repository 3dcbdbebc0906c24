"""What real encoders emit although JSON forbids it: NaN, Infinity and half a surrogate pair.

A non-finite number becomes a marker, such as {"$nonfinite":"NaN"}, so that no check takes it for null. Where the
decoder wants a figure and not any JSON, `decode_marked` then reads the marker as "not recorded".
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")

# Each match runs up to the next flaw, so that sound text costs no Python call.
_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"?|-(?!Infinity)|N(?!aN)|I(?!nfinity))*+)(NaN|-?Infinity|\Z)', re.DOTALL
)
_UP_TO_LONE_SURROGATE = re.compile(
    rb"((?:[^\\]++|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\(?!u[dD][89a-fA-F][0-9a-fA-F]{2}).?)*+)(\\u....|\Z)", re.DOTALL
)
# Inside a string its quotes would be escaped, so this finds only real ones.
MARKER = re.compile(rb'\{\s*"\$nonfinite"\s*:\s*"(?:NaN|-?Infinity)"\s*\}')


def repair(text: bytes, non_finite: bytes | None = None) -> bytes:
    """Lone surrogates become U+FFFD. Non-finite numbers become markers, or the JSON in `non_finite`."""
    return _replace_flaws(text, lambda flaw: non_finite or b'{"$nonfinite":"%b"}' % flaw, rb"\ufffd")


def mask(text: bytes) -> bytes:
    """Valid JSON of the same length as `text`, which differs from `repair(text)` at every flaw."""
    return _replace_flaws(text, lambda flaw: b"0.".ljust(len(flaw), b"0"), rb"\ufffc")


def may_be_repaired(text: bytes) -> bool:
    """Whether it holds anything that `repair` puts in."""
    return b"$nonfinite" in text or rb"\ufffd" in text


def decode_leniently(decoder: msgspec.json.Decoder[T], text: bytes, non_finite: bytes | None = None) -> T:
    """Decodes `text`, repairing it first if it is not JSON as it stands. `non_finite` is as for `repair`."""
    try:
        return decode_marked(decoder.decode, text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decode_marked(decoder.decode, repair(text, non_finite))


def decode_marked(decode: Callable[[Any], T], text: bytes | Raw) -> T:
    """Decodes JSON in which a marker may stand for a figure. That figure reads as None; payloads keep theirs."""
    try:
        return decode(text)
    except msgspec.ValidationError:
        if not MARKER.search(text):
            raise
    value: T = _with_markers(decode(MARKER.sub(b"null", bytes(text))), Raw(bytes(text).strip()))
    return value


def _with_markers(value: Any, marked: Raw) -> Any:
    """`value` was decoded with null for each marker of `marked`. Only a Struct's own fields keep that null."""
    if not MARKER.search(marked):
        return value
    if isinstance(value, Raw):
        return marked
    if isinstance(value, list):
        return [*map(_with_markers, value, msgspec.json.decode(marked, type=list[Raw]))]
    members = msgspec.json.decode(marked, type=dict[str, Raw])
    if not isinstance(value, Struct):
        return {key: _with_markers(value[key], members[key]) for key in value} if value else msgspec.json.decode(marked)
    fields = zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
    kept = {name: members[key] for name, key in fields if key in members and getattr(value, name) is not None}
    return msgspec.structs.replace(value, **{name: _with_markers(getattr(value, name), kept[name]) for name in kept})


def _replace_flaws(text: bytes, number: Callable[[bytes], bytes], character: bytes) -> bytes:
    if b"NaN" in text or b"Infinity" in text:
        text = _UP_TO_NON_FINITE.sub(lambda found: found[1] + (found[2] and number(found[2])), text)
    if rb"\ud" in text or rb"\uD" in text:
        text = _UP_TO_LONE_SURROGATE.sub(lambda found: found[1] + (found[2] and character), text)
    return text
