"""Matching text: case folding and linear-time patterns."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Annotated

from attestd.checks.base import from_text
from attestd.patterns import Regex

# Folding takes twelve bytes of scratch memory a character, so long text goes in pieces.
_FOLD_CHARACTERS = 32_768
# Normalization never joins one of these (ASCII, and the CJK comma and full stop) to the character before it.
_SAFE_CUT = re.compile("[\x00-\x7f\u3001\u3002]").search
# Normalizing takes time quadratic in a run of combining marks, so a run that no language has is cut as well.
_LONG_RUN = re.compile(r"[^\w\s\x00-\x7f]{64}")
_CUT = "\ud800"
_ASCII = bytes(range(128))


def fold(text: str) -> bytes:
    """The form in which case-insensitive text is compared: NFC, case-folded, as UTF-8."""
    if text.isascii():
        return text.encode().lower()
    return _fold_piece(text) if len(text) <= _FOLD_CHARACTERS else b"".join(map(_fold_piece, _pieces(text)))


def _fold_piece(piece: str) -> bytes:
    if not unicodedata.is_normalized("NFC", piece):
        piece = unicodedata.normalize("NFC", _LONG_RUN.sub(rf"\g<0>{_CUT}", piece)).replace(_CUT, "")
    utf8 = piece.encode()
    # casefold is slow, and dashes, quotes and emoji do not need it.
    beyond_ascii = utf8.translate(None, _ASCII).decode()
    return utf8.lower() if beyond_ascii.casefold() == beyond_ascii else piece.casefold().encode()


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while cut := _SAFE_CUT(text, start + _FOLD_CHARACTERS):
        yield text[start : cut.start()]
        start = cut.start()
    yield text[start:]


RegexField = Annotated[Regex, from_text(Regex)]
