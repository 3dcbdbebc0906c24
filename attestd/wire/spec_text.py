"""Reads a spec's JSON strictly: what a trace may get away with could change what a spec asks."""

import json
from decimal import Decimal
from typing import Any

import msgspec

from attestd.wire.canonical import canonical_spec
from attestd.wire.limits import MAX_NESTING
from attestd.wire.repair import MARKER
from attestd.wire.repeats import unique_members
from attestd.wire.values import is_too_deep


def _lossless(literal: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    number = float(literal)
    return number if repr(number) == literal or Decimal(repr(number)) == Decimal(literal) else Decimal(literal)


_decode = msgspec.json.Decoder(float_hook=_lossless).decode


def parse_spec(assertion_type: str, text: bytes) -> tuple[Any, bytes]:
    """The spec's value and its canonical form. Raises ValueError for one that has none."""
    try:
        if MARKER.search(text):
            raise msgspec.DecodeError
        fields = _decode(text or b"null")
        if len(text) > 2 * MAX_NESTING and is_too_deep(fields):
            raise RecursionError
        canonical = canonical_spec(assertion_type, fields)
        # msgspec keeps the last of a repeated key. That shows as a lost colon, unless an escape hides it.
        if text.count(b":") != canonical.count(b":") or text.find(b"\\u003") >= 0:
            json.loads(text or b"null", object_pairs_hook=unique_members)
    except RecursionError:
        raise ValueError(f"invalid input: the spec is nested deeper than {MAX_NESTING} levels") from None
    except (msgspec.ValidationError, ArithmeticError):
        raise ValueError("invalid input: the spec holds a number that is out of range") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ValueError("invalid input: the spec holds NaN, Infinity, a lone surrogate or invalid UTF-8") from None
    except ValueError as error:
        raise ValueError(f"invalid input: {error}") from None
    return {} if fields is None else fields, canonical
