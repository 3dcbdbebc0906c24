"""Paths into a call's arguments or result: `guest.id`, `items[0].sku`, `items[*].sku`, `items.length`."""

import re
from typing import Annotated, Any, Final

from msgspec.json import Decoder

from attestd.checks.base import from_text
from attestd.wire.display import clip
from attestd.wire.embedded import embedded_json
from attestd.wire.values import DECIMALS, payload

_SEGMENT = re.compile(r"([^.\[\]]+)((?:\[(?:\*|\d{1,9})\])*)").fullmatch
_INDEX = re.compile(r"\[(\*|\d+)\]").findall
_EVERY: Final = ...
_WRAPPERS = {"output", "result"}
_MOST_WRAPPERS = 4


class Path:
    def __init__(self, source: str) -> None:
        self.source = source
        self._moves: list[Any] = []
        for position, segment in enumerate(source.split(".")):
            # Only the first segment may be a bare index, for a payload that is itself a list.
            bare = position == 0 and segment.startswith("[")
            if not (parts := _SEGMENT(f"_{segment}" if bare else segment)):
                raise ValueError(f"{clip(source, 100)!r} is not a path such as a.b, a[0].b, a[*].b or a.length")
            self._moves += [] if bare else [parts[1]]
            self._moves += [_EVERY if index == "*" else int(index) for index in _INDEX(parts[2])]
        self.fans_out = _EVERY in self._moves

    def __str__(self) -> str:
        return self.source

    def read(self, value: Any, *, is_result: bool = False) -> list[Any]:
        """One value, or one for each item under `[*]`. None stands for each that is absent or null."""
        found = [value]
        for move in self._moves:
            if is_result:
                found = [opened(holder, move) for holder in found]
            if move is _EVERY:
                found = [item for holder in found for item in (holder if isinstance(holder, list) else [None])]
            else:
                found = [_member(holder, move) for holder in found]
        return found


def opened(result: Any, key: object, decoder: Decoder[Any] = DECIMALS) -> Any:
    """The part of a tool's result in which to look for `key`.

    Frameworks hand a tool's value over as text, or inside an object whose only member is `output` or `result`.
    """
    for _ in range(_MOST_WRAPPERS):
        if isinstance(result, str) and (data := embedded_json(result)) is not None:
            result = payload(data, decoder)
        if not (isinstance(result, dict) and len(result) == 1 and result.keys() <= _WRAPPERS and key not in result):
            break
        [result] = result.values()
    return result


def _member(holder: Any, key: str | int) -> Any:
    if isinstance(holder, dict):
        return holder.get(key)
    if key == "length" and isinstance(holder, list | str):
        return len(holder)
    if isinstance(key, int) and isinstance(holder, list) and key < len(holder):
        return holder[key]
    return None


PathField = Annotated[Path, from_text(Path)]
