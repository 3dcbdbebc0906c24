"""Compares a call's arguments with the expected ones.

`partial` allows extra keys, and `exact` allows none. `meaningful` allows the extra keys that change nothing and other
spellings of a value, and reads two marks in the expected values: `{{any}}` for any value or piece of text, and
`{{new}}` for an id that an earlier write of the same run returned. `{{new 2}}` says that this write was the second
expected call.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, Final, Literal

from attestd.checks.argument_kinds import is_incidental
from attestd.checks.matching import match
from attestd.checks.spellings import meaning, say_the_same
from attestd.checks.subsets import Members, SubsetIndex
from attestd.wire.display import clip, counted, key_path
from attestd.wire.values import as_text, encode, identity, scalars

ANY: Final = "{{any}}"
NEW: Final = "{{new}}"

Keys = tuple[str | int, ...]
Mode = Literal["partial", "exact", "meaningful"]
# Given a value, and the number in the mark or else 0.
IsNew = Callable[[Any, int], bool]

_NEW_MARK = re.compile(r"\{\{new(?: ([1-9]\d{0,5}))?\}\}").fullmatch
_TOKENS = re.compile(r"\w+(?:[-.@+]\w+)*").findall


def new_mark(value: Any) -> int | None:
    """The number in a `{{new}}` mark, or 0 if it has none. None for any other value."""
    return int(found[1] or 0) if isinstance(value, str) and (found := _NEW_MARK(value)) else None


def tokens_in(value: Any) -> set[str]:
    """The words and ids in any JSON value."""
    text = " ".join(map(as_text, scalars(value, keys=True)))
    return set(_TOKENS(text.replace("\\n", " ").lower()))


class Comparer:
    def __init__(self, mode: Mode, any_order: Collection[str] = (), is_new: IsNew = lambda *_: False) -> None:
        self._mode, self.any_order, self._is_new = mode, any_order, is_new
        self._reads_marks = mode == "meaningful"

    def fits(self, wanted: Any, actual: Any, keys: Keys = ()) -> bool:
        return not any(self.differences(wanted, actual, keys))

    def differences(self, wanted: Any, actual: Any, keys: Keys = ()) -> Iterator[str]:
        if isinstance(wanted, dict) and isinstance(actual, dict):
            yield from self._of_objects(wanted, actual, keys)
        elif isinstance(wanted, list) and isinstance(actual, list):
            if len(wanted) != len(actual):
                yield f"{key_path(keys)} has {counted(len(actual), 'item')}, expected {len(wanted)}"
            is_unordered = bool(keys) and keys[-1] in self.any_order
            pairs = self._unpaired(wanted, actual) if is_unordered else zip(wanted, range(len(actual)), strict=False)
            for item, position in pairs:
                yield from self.differences(item, actual[position], (*keys, position))
        elif identity(wanted) != identity(actual) and not self._fits_loosely(wanted, actual):
            expected = _quoted(wanted)
            if self._reads_marks and (number := new_mark(wanted)) is not None:
                expected = f"an id that {f'expected call {number}' if number else 'an earlier write'} returned"
            yield f"{key_path(keys) or 'args'} is {_quoted(actual)}, expected {expected}"

    def _of_objects(self, wanted: dict[str, Any], actual: dict[str, Any], keys: Keys) -> Iterator[str]:
        agree = True
        for key, member in wanted.items():
            if key in actual:
                for difference in self.differences(member, actual[key], (*keys, key)):
                    agree = False
                    yield difference
            elif not (self._reads_marks and member in (ANY, None)):
                agree = False
                yield f"{key_path((*keys, key))} is absent, expected {_quoted(member)}"
        if agree and self.any_order:
            yield from self._of_parallel_lists(wanted, actual, keys)
        for key in actual if self._mode != "partial" else ():
            if key not in wanted and not (self._reads_marks and is_incidental(key, actual[key])):
                yield f"{key_path((*keys, key))} is not expected"

    def _of_parallel_lists(self, wanted: dict[str, Any], actual: dict[str, Any], keys: Keys) -> Iterator[str]:
        """`old_ids` and `new_ids` pair up by position, so they may change their order only together."""
        by_length: dict[int, list[str]] = {}
        for key, member in wanted.items():
            if key in self.any_order and isinstance(member, list) and not any(isinstance(it, dict) for it in member):
                by_length.setdefault(len(member), []).append(key)
        for names in by_length.values():
            rows = [[*map(list, zip(*(side[name] for name in names), strict=True))] for side in (wanted, actual)]
            if len(names) > 1 and self._unpaired(*rows):
                yield f"{' and '.join(key_path((*keys, name)) for name in names)} pair their items differently"

    def _unpaired(self, wanted: list[Any], actual: list[Any]) -> list[tuple[Any, int]]:
        """The expected items that no item fits, each with the position of one that is left over."""
        if len(wanted) == len(actual) and all(map(self.fits, wanted, actual)):
            return []
        alike: dict[Hashable, list[Any]] = {}
        for item in wanted:
            alike.setdefault(identity(item), []).append(item)
        kinds = list(alike.values())
        index = SubsetIndex([self.values(items[0], is_wanted=True) for items in kinds])
        candidates: list[list[int]] = [[] for _ in kinds]
        for position, item in enumerate(actual):
            for kind in index.within(self.values(item)):
                candidates[kind] += [position] * self.fits(kinds[kind][0], item)
        owner = match([*map(len, kinds)], candidates)
        for kind in owner.values():
            kinds[kind].pop()
        spare = (position for position in range(len(actual)) if position not in owner)
        return list(zip((item for items in kinds for item in items), spare, strict=False))

    def _fits_loosely(self, wanted: Any, actual: Any) -> bool:
        if not self._reads_marks:
            return False
        if (number := new_mark(wanted)) is not None:
            return self._is_new(actual, number)
        if not (isinstance(wanted, str) and ANY in wanted):
            return say_the_same(wanted, actual)
        return wanted == ANY or (ANY in wanted and isinstance(actual, str) and _fits_pieces(wanted.split(ANY), actual))

    def values(self, args: Any, *, is_wanted: bool = False) -> Members:
        """Each scalar by its place. If a call fits, it has all those of the expected call."""
        found: dict[Hashable, Hashable] = {}
        waiting: list[tuple[Keys, Any, bool]] = [((), args, False)]
        for keys, value, is_unplaced in waiting:
            if isinstance(value, list) and keys and keys[-1] in self.any_order:
                waiting += [((*keys, -1), item, True) for item in value]
            elif isinstance(value, dict | list):
                members = value.items() if isinstance(value, dict) else enumerate(value)
                waiting += [((*keys, key), member, is_unplaced) for key, member in members]
            elif not (is_wanted and self._reads_marks and _is_open(value)):
                same = meaning(value) if self._reads_marks else identity(value)
                found[(keys, same) if is_unplaced else keys] = same
        return found


def _is_open(value: Any) -> bool:
    return value is None or (isinstance(value, str) and (ANY in value or new_mark(value) is not None))


def _fits_pieces(pieces: list[str], text: str) -> bool:
    first, *middle, last = pieces
    start = len(first)
    for piece in middle:
        if (start := text.find(piece, start)) < 0:
            return False
        start += len(piece)
    return text.startswith(first) and text.endswith(last, start)


def _quoted(value: Any) -> str:
    return clip(encode(value).decode(), 80)
