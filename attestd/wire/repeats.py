"""Refuses a repeated JSON key, of which a decoder would silently keep the last."""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from attestd.wire.display import clip, key_path
from attestd.wire.repair import repair
from attestd.wire.values import FLOATS, encode

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


class RepeatedKey(ValueError):
    """The message names the key and its place."""


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {key[:100]!a}")
    return members


def refuse_repeated_keys(text: bytes, is_read: Callable[[str], bool] = lambda _: True) -> None:
    """For text that msgspec reads, where a failure could give way to a pass. Raises RepeatedKey.

    `text` is a JSON object. Only the members for which `is_read` holds are looked into.
    """
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        members = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        kept = sum(
            1 + name.count(":") + (_colons_once_decoded(value) if is_read(name) else bytes(value).count(b":"))
            for name, value in members.items()
        )
        # A lost key shows as a lost colon, unless an escape makes up for it.
        if kept == text.count(b":") and not _ESCAPED_COLON.search(text):
            return
    pairs = json.loads(repair(text).decode(errors="replace"), object_pairs_hook=tuple, parse_int=str)
    _refuse_repeats(tuple((name, is_read(name) and value) for name, value in pairs), [])


def _colons_once_decoded(value: msgspec.Raw) -> int:
    """A list's items take turns, since all of a report's rows as dicts would fill several times the file's size."""
    items = msgspec.json.decode(value, type=list[msgspec.Raw]) if memoryview(value)[0] == ord("[") else [value]
    return sum([encode(FLOATS.decode(item)).count(b":") for item in items])


def _refuse_repeats(value: object, keys: list[str | int]) -> None:
    """An object is a tuple of its pairs."""
    if isinstance(value, tuple | list):
        try:
            members = unique_members(list(value)).items() if isinstance(value, tuple) else enumerate(value)
        except ValueError as error:
            raise RepeatedKey(f"{error} in {clip(key_path(keys), 100)}" if keys else error) from None
        for key, member in members:
            _refuse_repeats(member, [*keys, key])
