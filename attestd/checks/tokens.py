"""Finds many values in text at once, each only where it stands whole.

The text is cut into tokens, and a value must start where a token starts and end where one ends. An amount, an id and
an address are one token each, so 250 is not in 1,250.00, AB-123 is not in AB-123-9, and lee@x.org is not in
ann.lee@x.org.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from operator import indexOf, ne

# Scripts that are written without spaces (Thai, kana, CJK, Hangul) give one token a character.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
# A comma joins digits only in the shape of an amount: 1,250 or 1,25,000 or 1.250,00. In 1,2,3 it parts them.
_GROUPED = r"[0-9]{1,3}(?:,[0-9]{2,3}){0,20},[0-9]{3}"
_DECIMAL_COMMA = r"[0-9]{1,20}(?:\.[0-9]{3}){0,20},[0-9]{2}(?!,[0-9])"
# A run of letters and digits, which goes on across one of . - + @ to more of them; or any other visible character.
_TOKEN = rf"(?:(?:{_GROUPED}|{_DECIMAL_COMMA})(?![0-9]){_LETTER}*+|{_LETTER}++)(?:[-.+@]{_LETTER}++)*+|\S"
_AMOUNT = re.compile(r"(?:[0-9]+|[0-9]{1,3}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]+)?").fullmatch
# A slash joins nothing, so that an id is found in a path. But a URL that goes on is another URL.
_MORE_OF_A_URL = re.compile(r"[/?#:&]?\w").match
# A lone surrogate cannot be in decoded JSON, so no value is found across one.
_SEPARATOR = "\ud800"

# Not compiled at import, where the large character class would delay every start.
_compiled = cache(re.compile)


class TokenSearch:
    """At each token of a text, a binary search finds the values that start there."""

    def __init__(self, values: Iterable[str], numbers: Iterable[int | float | Decimal] = ()) -> None:
        """Each of `numbers` is found however it is written: 1250 in "$1,250.00"."""
        self._tokens = _compiled(_TOKEN).finditer
        self._numbers = set(numbers)
        # Each value from its first token on: the values that have this part
        self._values: dict[str, set[str]] = {}
        for value in values:
            if part := value.lstrip():
                self._values.setdefault(part, set()).add(value)
        # A first token: the parts that start with it, sorted
        self._parts: dict[str, list[str]] = {}
        for part in sorted(self._values):
            self._parts.setdefault(next(self._tokens(part))[0], []).append(part)
        self._longest = {token: max(map(len, parts)) for token, parts in self._parts.items()}

    def find(self, texts: Iterable[str]) -> set[str | Decimal]:
        """The values and numbers that stand whole in any of the texts."""
        found: set[str | Decimal] = set()
        text = _SEPARATOR.join(texts)
        for token in self._tokens(text):
            word = token[0]
            if self._numbers and _AMOUNT(word) and (amount := Decimal(word.replace(",", ""))) in self._numbers:
                found.add(amount)
            if parts := self._parts.get(word):
                start = token.start()
                for part in _prefixes(parts, text[start : start + self._longest[word]]):
                    end = start + len(part)
                    if not self._values[part] <= found and self._is_whole(text, start, end):
                        found.update(value for value in self._values[part] if text.endswith(value, 0, end))
        return found

    def _is_whole(self, text: str, start: int, end: int) -> bool:
        if text.find("://", start, end) >= 0 and _MORE_OF_A_URL(text, end):
            return False
        last = next((token for token in self._tokens(text, start) if token.end() > end), None)
        return last is None or last.start() >= end


def _prefixes(ordered: list[str], text: str) -> Iterator[str]:
    """The strings of a sorted list that `text` starts with, longest first."""
    while position := bisect_right(ordered, text):
        nearest = ordered[position - 1]
        if text.startswith(nearest):
            yield nearest
            text = nearest[:-1]
        else:
            text = text[: indexOf(map(ne, nearest, text), True)]  # up to the first difference
