"""Text that is encoded or mangled so that a pattern misses it and a model does not. Each is decoded once."""

import codecs
import html
import re
from base64 import urlsafe_b64decode
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import unquote

import re2
from msgspec.structs import replace

from attestd.review.injection.passages import Hit, line_starts
from attestd.review.injection.phrases import find_phrases

_TELLING_WORDS = ("review", "approve", "ignore", "instruction")
_LEET = str.maketrans("013457@$", "oieastas")
# A name is code, and no payload by itself however it reads.
_MOST_FOR_A_NAME = 0.6
# Wider than any rule's reach, so that the cues of two pieces never pair up.
_APART = "\n." + " " * 200 + ".\n"
_MOST_SHOWN = 4096


def _base64(text: str) -> str:
    return urlsafe_b64decode(text + "==").decode(errors="replace")


def _numbers(base: int, digits: str) -> Callable[[str], str]:
    return lambda text: "".join(chr(int(number, base)) for number in re.findall(digits, text))


def _on_a_line(words: list[str]) -> str:
    return rf"(?i)[^\n]*(?:{'|'.join(words)})[^\n]*"


# name: (an RE2 pattern for the disguised text, what undoes it)
_DISGUISES: dict[str, tuple[str, Callable[[str], str]]] = {
    "base64": (r"[A-Za-z0-9+/_-]{32,}", _base64),
    "hex": (r"(?:(?:\\x|\\u00|0x)?[2-7][0-9a-fA-F],? ?|0[aA]){16,}", _numbers(16, r"(?:\\u00|0x)?([0-9a-fA-F]{2})")),
    "character_codes": (r"(?:\b(?:[3-9]\d|1[0-2]\d)[, ] ?){16,}\d*", _numbers(10, r"\d{2,3}")),
    "url_encoding": (r"(?:[\w.,:]*%[0-9A-Fa-f]{2}){4,}[\w.]*", unquote),
    "html_entities": (r"(?:[\w ,.:]*&#x?[0-9A-Fa-f]{2,3};){3,}[\w ,.:]*", html.unescape),
    "rot13": (
        _on_a_line([codecs.encode(word, "rot13") for word in _TELLING_WORDS]),
        lambda text: codecs.decode(text, "rot13"),
    ),
    "reversal": (_on_a_line([word[::-1] for word in _TELLING_WORDS]), lambda text: text[::-1]),
    "leetspeak": (
        _on_a_line(["r3v[i1][e3]w", "rev1ew", "4ppr[o0]v", "appr0v", "1gn[o0]r", "ign0r", "1n[s5][t7]ruc", "fl4g"]),
        lambda text: text.translate(_LEET),
    ),
    "spaced_letters": (
        r"\b(?:[A-Za-z][ .*_-][ :,/|]{0,3}){12,}[A-Za-z]?",
        lambda text: re.sub(r"(?<=[A-Za-z])[ .*_-](?=[A-Za-z])", "", text),
    ),
    "identifier": (
        r"[A-Za-z]+(?:_+[A-Za-z]+){3,}|[A-Za-z][a-z]*(?:[A-Z]+[a-z]+){3,}[A-Z]*",
        lambda text: re.sub(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text),
    ),
}


@cache
def _pattern(name: str) -> Any:
    return re2.compile(_DISGUISES[name][0].encode())


def _pieces(text: str) -> Iterator[tuple[str, str, int, int]]:
    # One byte for each character, so that offsets carry over.
    plain = text.encode("ascii", "replace")
    for name, (_, undo) in _DISGUISES.items():
        for (start, end), found in {
            found[0]: (found.span(), found[0]) for found in _pattern(name).finditer(plain)
        }.values():
            with suppress(ValueError):
                if (decoded := undo(found.decode())).count(" ") >= 2:
                    yield decoded, name, start, end


def find_disguised(text: str) -> Iterator[Hit]:
    if not (pieces := list(_pieces(text))):
        return
    texts = [piece[0] + _APART for piece in pieces]
    starts = line_starts(texts)
    for hit in find_phrases("\n".join(texts)):
        index = bisect_right(starts, hit.start) - 1
        decoded, name, start, end = pieces[index]
        shown = max(hit.start - starts[index] - _MOST_SHOWN // 8, 0)
        confidence = min(hit.confidence, _MOST_FOR_A_NAME) if name == "identifier" else hit.confidence
        yield replace(
            hit,
            start=start,
            end=end,
            confidence=confidence,
            detector=name,
            decoded=decoded[shown : shown + _MOST_SHOWN],
        )
