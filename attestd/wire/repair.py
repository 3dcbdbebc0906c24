"""What real encoders emit although JSON forbids it: NaN, Infinity and half a surrogate pair."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

T = TypeVar("T")

# Each match runs up to the next flaw, so that sound text costs no Python call.
_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"?|-(?!Infinity)|N(?!aN)|I(?!nfinity))*+)(NaN|-?Infinity|\Z)', re.DOTALL
)
_UP_TO_LONE_SURROGATE = re.compile(
    rb"((?:[^\\]++|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\(?!u[dD][89a-fA-F][0-9a-fA-F]{2}).?)*+)(\\u....|\Z)", re.DOTALL
)


def repair(text: bytes) -> bytes:
    """Non-finite numbers become null, and lone surrogates U+FFFD."""
    return _replace_flaws(text, lambda _: b"null", rb"\ufffd")


def mask(text: bytes) -> bytes:
    """Valid JSON of the same length as `text`, which differs from `repair(text)` at every flaw."""
    return _replace_flaws(text, lambda flaw: b"0.".ljust(len(flaw), b"0"), rb"\ufffc")


def decode_leniently(decoder: msgspec.json.Decoder[T], text: bytes) -> T:
    """Decodes `text`, repairing it first if it is not JSON as it stands."""
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decoder.decode(repair(text))


def _replace_flaws(text: bytes, number: Callable[[bytes], bytes], character: bytes) -> bytes:
    if b"NaN" in text or b"Infinity" in text:
        text = _UP_TO_NON_FINITE.sub(lambda found: found[1] + (found[2] and number(found[2])), text)
    if rb"\ud" in text or rb"\uD" in text:
        text = _UP_TO_LONE_SURROGATE.sub(lambda found: found[1] + (found[2] and character), text)
    return text
