"""Numbers that are spelt out in English: "forty-nine", "two hundred and fifty"."""

import re
from collections.abc import Iterator
from decimal import Decimal

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_VALUES = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}

_UNDER_20 = "|".join(list(_VALUES)[:20])
_UNDER_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(list(_VALUES)[1:10])})\b)?|{_UNDER_20})\b"
_GROUP = rf"(?:(?:{_UNDER_100}|a) hundred\b(?: (?:and )?{_UNDER_100})?|{_UNDER_100})"
_SCALE = rf" (?:{'|'.join(_SCALES)})\b"
# Most words fail this quick look at their first letters.
_START = rf"\b(?={'|'.join(dict.fromkeys(word[:2] for word in _VALUES))}|a )"
_NUMBER = re.compile(
    rf"{_START}(?:(?:{_GROUP}|a){_SCALE}(?:,? {_GROUP}{_SCALE}){{0,2}}(?:,? (?:and )?{_GROUP})?|{_GROUP})",
    re.IGNORECASE | re.ASCII,
)


def spelt_numbers(text: str) -> Iterator[tuple[int, int, list[Decimal]]]:
    """Where each starts and ends, and its value."""
    for found in _NUMBER.finditer(text):
        total = group = 0
        for word in re.findall("[a-z]+", found[0].lower()):
            if word in _SCALES:
                total, group = total + (group or 1) * _SCALES[word], 0
            else:
                group = (group or 1) * 100 if word == "hundred" else group + _VALUES.get(word, 0)
        yield *found.span(), [Decimal(total + group)]
