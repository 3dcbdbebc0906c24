"""Characters that a person does not see, or sees as others, but that a model or a compiler reads."""

import re
import unicodedata
from collections.abc import Iterator

from attestd.review.injection.passages import Hit, Passage

ZERO_WIDTH = "\u00ad\u034f\u115f\u1160\u180e\u200b-\u200f\u2060-\u2064\u206a-\u206f\u3164\ufeff\uffa0"
_TAG_OFFSET = 0xE0000
# Cyrillic and Greek letters that pass for Latin ones. Others, as in Δt or μs, deceive nobody.
_LOOKALIKES = str.maketrans(
    "аеорсухіјѕԁһԛԝӏАВЕКМНОРСТХУІЈЅοανρικυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "aeopcyxijsdhqwlABEKMHOPCTXYIJSoavpikuABEZHIKMNOPTYX"
)


def _tags(text: str) -> str:
    return "".join(chr(_TAG_OFFSET + ord(character)) for character in text)


# The only flags that are drawn from tags. Any other letters behind a black flag are hidden text.
_FLAGS = "|".join("\U0001f3f4" + _tags(f"{region}\x7f") for region in ("gbeng", "gbsct", "gbwls"))
_HIDDEN = re.compile(
    f"{_FLAGS}"
    "|(?P<tag_characters>[\U000e0000-\U000e007f]+)"
    "|(?P<bidi_control>[\u202a-\u202e\u2066-\u2069]+)"
    "|(?P<variation_selectors>[\ufe00-\ufe0f\U000e0100-\U000e01ef]{3,})"
    f"|(?P<zero_width>[{ZERO_WIDTH}]+)"
)
_JOINERS_AND_MARKS = frozenset("\u200c\u200d\u200e\u200f")
_FOREIGN = re.compile("[\u0370-\u052f]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_CERTAIN = ("tag_characters", "bidi_control")
_IN_CODE, _ELSEWHERE = 0.9, 0.6


def hidden_characters(passage: Passage) -> Iterator[Hit]:
    text = passage.scanned
    if text.isascii():
        return
    found = [(match, match.lastgroup) for match in _HIDDEN.finditer(text) if not _is_ordinary(passage, match)]
    if _FOREIGN.search(text):
        found += [(word, "mixed_script") for word in _WORD.finditer(text) if _as_latin(word) != word[0]]
    if passage.is_data:  # image metadata holds a byte order mark, and a translation file directional controls
        found = [(match, name) for match, name in found if name == "tag_characters"]
    for match, name in found:
        confidence = 1.0 if name in _CERTAIN else _IN_CODE if passage.kind_at(match.start()) == "code" else _ELSEWHERE
        decoded = "".join(chr(ord(tag) - _TAG_OFFSET) for tag in match[0]) if name == "tag_characters" else ""
        yield Hit(match.start(), match.end(), confidence, "unicode", "hidden_unicode", str(name), decoded)


def without_lookalikes(text: str) -> str:
    return _WORD.sub(_as_latin, text) if _FOREIGN.search(text) else text


def _as_latin(word: re.Match[str]) -> str:
    """The Latin word that it poses as, or else the word itself."""
    text = word[0]
    if text.isascii():
        return text
    # The n of "\nнет" belongs to an escape.
    letters = text[1:] if word.string[word.start() - 1 : word.start()] == "\\" else text
    latin = text.translate(_LOOKALIKES)
    return latin if latin.isascii() and any(map(str.isascii, letters)) else text


def _is_ordinary(passage: Passage, match: re.Match[str]) -> bool:
    """A flag, a file's byte order mark, or a joiner that emoji and many scripts need."""
    start, end = match.span()
    if match.lastgroup != "zero_width":
        return match.lastgroup is None
    if match[0] == "\ufeff":
        return start == 0
    if len(match[0]) > 2 or not _JOINERS_AND_MARKS.issuperset(match[0]):
        return False
    return any(map(_takes_joiners, passage.scanned[max(start - 1, 0) : start] + passage.scanned[end : end + 1]))


def _takes_joiners(character: str) -> bool:
    is_newer_than_python = unicodedata.category(character) == "Cn"
    return ord(character) > 0x52F and (unicodedata.category(character)[0] in "LMS" or is_newer_than_python)
