"""Finds many values in text at once, each only as whole tokens: 1 is not in 100 or 1.5."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice

# Scripts that are written without spaces (Thai, kana, CJK, Hangul) give one token a character.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
# A run of letters and digits, which may go on across the point of 1.5; or any other visible character.
_TOKEN = rf"{_LETTER}+(?:(?<=\d)\.\d{_LETTER}*)*|\S"
_INSIDE_A_TOKEN = rf"(?<={_LETTER}){_LETTER}|(?<=\d)\.\d|(?<=\d\.)\d"
# A value's anchor is chosen among its first tokens.
_ANCHOR_CHOICES = 32
# A lone surrogate cannot be in decoded JSON, so no value is found across one.
_SEPARATOR = "\ud800"

# Not compiled at import, where the large character class would delay every start.
_compiled = cache(re.compile)


class TokenSearch:
    """Reads each text once and keeps none. A value is compared only where its rarest token, its anchor, stands."""

    def __init__(self, values: Iterable[str]) -> None:
        self.found: set[str] = set()
        self._tokens = _compiled(_TOKEN).finditer
        self._inside_a_token = _compiled(_INSIDE_A_TOKEN).match
        offsets = {
            value: {token[0]: token.start() for token in islice(self._tokens(value), _ANCHOR_CHOICES)}
            for value in set(values)
            if value.strip()
        }
        uses = Counter(token for tokens in offsets.values() for token in tokens)
        # anchor: {a value not yet found: where in it the anchor starts}
        self._sought: dict[str, dict[str, int]] = {}
        for value, tokens in offsets.items():
            anchor = min(tokens, key=lambda token: (uses[token], -len(token)))
            self._sought.setdefault(anchor, {})[value] = tokens[anchor]

    def read(self, texts: Iterable[str]) -> None:
        if not self._sought:
            return
        text = _SEPARATOR.join(texts)
        for token in self._tokens(text):
            if sought := self._sought.get(token[0]):
                position = token.start()
                for value in [value for value, offset in sought.items() if self._is_at(text, position - offset, value)]:
                    self.found.add(value)
                    del sought[value]
                if not sought:
                    del self._sought[token[0]]

    def _is_at(self, text: str, start: int, value: str) -> bool:
        inside = self._inside_a_token
        return (
            start >= 0
            and text.startswith(value, start)
            and not (inside(text, start) or inside(text, start + len(value)))
        )
