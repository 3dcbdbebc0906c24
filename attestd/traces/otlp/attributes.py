"""A span's attributes as values. Each reader takes several keys, since conventions name one thing differently."""

from contextlib import suppress
from math import isfinite
from typing import Any

import msgspec

from attestd.traces.messages.form import first
from attestd.wire.repair import decode_leniently
from attestd.wire.values import FLOATS, as_text

Attributes = dict[str, Any]


def text_of(found: Attributes, *keys: str) -> str | None:
    value = first(found, *keys)
    return None if value is None else as_text(value).strip() or None


def amount_of(found: Attributes, *keys: str) -> float | None:
    value = first(found, *keys)
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and isfinite(amount := float(value)) and amount >= 0:
            return amount
    return None


def count_of(found: Attributes, *keys: str) -> int | None:
    amount = amount_of(found, *keys)
    return None if amount is None else round(amount)


def decoded(value: Any) -> Any:
    """An attribute holds JSON as text, or as a structured value."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return decode_leniently(FLOATS, value.encode())
    return value


def unquoted(value: Any) -> Any:
    """Some libraries write every value as JSON, even one that is text."""
    if isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        with suppress(msgspec.DecodeError, RecursionError):
            return decode_leniently(FLOATS, value.encode())
    return value
