"""Finds many values in text at once, each only as whole tokens: 1 is not in 100 or 1.5."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from operator import indexOf, ne

# Scripts that are written without spaces (Thai, kana, CJK, Hangul) give one token a character.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
# A run of letters and digits, which may go on across the point of 1.5; or any other visible character.
_TOKEN = rf"{_LETTER}+(?:(?<=\d)\.\d{_LETTER}*)*|\S"
_INSIDE_A_TOKEN = rf"(?<={_LETTER}){_LETTER}|(?<=\d)\.\d|(?<=\d\.)\d"
# A lone surrogate cannot be in decoded JSON, so no value is found across one.
_SEPARATOR = "\ud800"

# Not compiled at import, where the large character class would delay every start.
_compiled = cache(re.compile)


class TokenSearch:
    """Reads each text once and keeps none. At each token, a binary search finds the values that start there."""

    def __init__(self, values: Iterable[str]) -> None:
        self.found: set[str] = set()
        self._tokens = _compiled(_TOKEN).finditer
        self._inside_a_token = _compiled(_INSIDE_A_TOKEN).match
        # The values not yet found, from their first token on: {that part: the values}
        self._wanted: dict[str, set[str]] = {}
        for value in values:
            if part := value.lstrip():
                self._wanted.setdefault(part, set()).add(value)
        # first token: those parts, sorted
        self._parts: dict[str, list[str]] = {}
        for part in sorted(self._wanted):
            self._parts.setdefault(next(self._tokens(part))[0], []).append(part)
        self._longest = {token: max(map(len, parts)) for token, parts in self._parts.items()}

    def read(self, texts: Iterable[str]) -> None:
        if not self._wanted:
            return
        text = _SEPARATOR.join(texts)
        for token in self._tokens(text):
            if parts := self._parts.get(token[0]):
                start = token.start()
                for part in _prefixes(parts, text[start : start + self._longest[token[0]]]):
                    if not self._inside_a_token(text, start + len(part)):
                        self._found_at(text, start + len(part), part, parts)

    def _found_at(self, text: str, end: int, part: str, parts: list[str]) -> None:
        values = self._wanted[part]
        self.found.update(here := {value for value in values if text.endswith(value, 0, end)})
        values -= here
        if not values:
            del self._wanted[part], parts[bisect_left(parts, part)]


def _prefixes(ordered: list[str], text: str) -> Iterator[str]:
    """The strings of a sorted list that `text` starts with, longest first. Each may be removed once it is given."""
    while position := bisect_right(ordered, text):
        nearest = ordered[position - 1]
        if text.startswith(nearest):
            yield nearest
            text = nearest[:-1]
        else:
            text = text[: indexOf(map(ne, nearest, text), True)]  # up to the first difference
