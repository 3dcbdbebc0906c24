"""Refuses a repeated JSON key, of which a decoder would silently keep the last.

Looking at every key is slow. So what was decoded is encoded again: a lost key shows as a lost colon, and only then
is the text searched for it.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from attestd.wire.display import clip, key_path
from attestd.wire.repair import repair

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_encode = msgspec.json.Encoder(decimal_format="number").encode
# The members that lead from a request, or a record, to the objects that make up a trace. The rest are payloads.
_STRUCTURE = {
    "root": {"params": "root", "trace": "trace"},
    "trace": {"steps": "step", "metadata": "leaf", "turns": "leaf", "handoffs": "leaf"},
    "step": {"sub_trace": "trace", "error": "leaf"},
    "leaf": {},
}
_decode_objects = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[dict[str, msgspec.Raw]] | None).decode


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
        if has_colons(text, kept):
            return
    _refuse_repeats(tuple((name, is_read(name) and value) for name, value in _as_pairs(text)), [])


def refuse_lost_keys(text: bytes, decoded: object) -> None:
    """The same for any JSON `text` that has been decoded already, which is much quicker."""
    if not isinstance(decoded, dict | list) or (again := _encode(decoded)) == text:
        return
    if not has_colons(text, again.count(b":")):
        _refuse_repeats(_as_pairs(text), [])


def refuse_repeats_around_payloads(text: bytes) -> None:
    """For a request with a valid trace in `params.trace`. Payloads are checked later, if they are ever decoded."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if not has_colons(text, _encode(_structure(text, "root")).count(b":")):
            _refuse_repeats(_as_pairs(text), [], spare="spec")


def _structure(text: bytes | msgspec.Raw, kind: str) -> object:
    found = _decode_objects(text)
    for name, inner in _STRUCTURE[kind].items():
        for members in found if isinstance(found, list) else [found or {}]:
            if name in members:
                members[name] = _structure(members[name], inner)
    return found


def has_colons(text: bytes, count: int) -> bool:
    """Whether `text` has just that many, and no escaped one, which could make up for a lost one."""
    return text.count(b":") == count and not (rb"\u003" in text and _ESCAPED_COLON.search(text))


def _as_pairs(text: bytes) -> Any:
    """Each object is a tuple of its pairs."""
    return json.loads(repair(text).decode(errors="replace"), object_pairs_hook=tuple, parse_int=str)


def _colons_once_decoded(value: msgspec.Raw) -> int:
    """A list's items take turns, since all of a report's rows as dicts would fill several times the file's size."""
    items = msgspec.json.decode(value, type=list[msgspec.Raw]) if memoryview(value)[0] == ord("[") else [value]
    return sum([_encode(msgspec.json.decode(item)).count(b":") for item in items])


def _refuse_repeats(value: object, keys: list[str | int], spare: str | None = None) -> None:
    if isinstance(value, tuple | list):
        try:
            members = unique_members(list(value)).items() if isinstance(value, tuple) else enumerate(value)
        except ValueError as error:
            raise RepeatedKey(f"{error} in {clip(key_path(keys), 100)}" if keys else error) from None
        for key, member in members:
            if key != spare:
                _refuse_repeats(member, [*keys, key], spare)
