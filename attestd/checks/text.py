"""The form in which text is compared when case is ignored, and the spec field for a pattern."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Annotated

from attestd.checks.base import from_text
from attestd.patterns import Regex

# Folding takes twelve bytes of scratch memory a character, so long text goes in pieces.
_PIECE_BYTES = 32_768
# Normalization never joins one of these (ASCII, and the CJK comma and full stop) to the character before it.
_SAFE_CUT = re.compile("[\x00-\x7f]|\u3001|\u3002".encode()).search
# The only marks that normalization joins to an ASCII character.
_DIACRITIC = re.compile("[\u0300-\u036f]").search
# Normalizing takes time quadratic in a run of combining marks, so a run that no language has is cut as well.
_LONG_RUN = re.compile(r"[^\w\s\x00-\x7f]{64}")
_CUT = "\ud800"
_ASCII = bytes(range(128))
# Unicode's format characters (category Cf), and the others that it says are not drawn (Default_Ignorable_Code_Point).
_INVISIBLE = re.compile(
    r"[\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def fold(text: str) -> bytes:
    """The text without invisible characters, NFC, case-folded, as UTF-8."""
    return fold_utf8(text.encode())


def fold_utf8(utf8: bytes) -> bytes:
    if utf8.isascii():
        return utf8.lower()
    return _fold_piece(utf8) if len(utf8) <= _PIECE_BYTES else b"".join(map(_fold_piece, _pieces(utf8)))


def _fold_piece(utf8: bytes) -> bytes:
    # Most text has few characters beyond ASCII, so each step first looks at those alone to see if it is needed.
    beyond_ascii = utf8.translate(None, _ASCII).decode()
    if _INVISIBLE.search(beyond_ascii):
        return fold(_INVISIBLE.sub("", utf8.decode()))
    if _DIACRITIC(beyond_ascii) or not unicodedata.is_normalized("NFC", beyond_ascii):
        text = unicodedata.normalize("NFC", _LONG_RUN.sub(rf"\g<0>{_CUT}", utf8.decode()))
        return text.replace(_CUT, "").casefold().encode()
    return utf8.lower() if beyond_ascii.casefold() == beyond_ascii else utf8.decode().casefold().encode()


def _pieces(utf8: bytes) -> Iterator[bytes]:
    start = 0
    while cut := _SAFE_CUT(utf8, start + _PIECE_BYTES):
        yield utf8[start : cut.start()]
        start = cut.start()
    yield utf8[start:]


def edit_distance(one: str, other: str) -> int:
    """Levenshtein's distance."""
    row = list(range(len(other) + 1))
    for done, letter in enumerate(one, 1):
        above, row = row, [done]
        for column, rival in enumerate(other):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (letter != rival)))
    return row[-1]


def needle_for(term: str, case_sensitive: bool) -> tuple[bytes, bool]:
    """The UTF-8 to look for, and whether it is folded. A term of only invisible characters is sought as it is."""
    folded = b"" if case_sensitive else fold(term)
    return folded or term.encode(), folded != b""


RegexField = Annotated[Regex, from_text(Regex)]
