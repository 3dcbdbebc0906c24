"""Reads the numbers and the ids in prose.

Dates, times, list markers and ids are blanked out first, since their digits are no numbers. Each number that is left
is read whole, with the currency, scale and sign around it. `1.250` has two readings, so a number has a list of values.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from attestd.bounded import BoundedMap
from attestd.checks.number_words import spelt_numbers
from attestd.checks.proper_names import is_name, is_version

_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|BRL|MXN|ARS|CLP|COP|ZAR|NGN|"
    "KES|EGP|AED|SAR|QAR|KWD|BHD|ILS|KRW|HKD|SGD|TWD|THB|IDR|MYR|PHP|VND|PKR|BTC|ETH"
)
_SIGN = rf"(?:[A-Z]{{1,2}}\$|[$£¥￥฿\u20a0-\u20c0]|{_CODES})"
_PREFIX = rf"(?:{_SIGN}|Rs\.?|Rp\.?|kr\.?|Fr\.)"
_NAMES = (
    r"(?:US |U\.S\. )?d[oó]l{1,2}ar(?:s|es|i)?|bucks|euros?|pounds?|yen|yuan|rupees?|francs?|franken|pesos?|reais|"
    r"kron(?:a|e|er|or)|kr|zł|zloty|kč|r[o]?ubles?|руб\w*|dirhams?|usd|eur|gbp"
)
_SCALES = {
    **dict.fromkeys(["k", "K", "thousand"], 3),
    **dict.fromkeys(["M", "mn", "million", "millions", "Mio", "Millionen"], 6),
    **dict.fromkeys(["bn", "billion", "Mrd"], 9),
    "万": 4,
    "lakh": 5,
    "crore": 7,
    "億": 8,
    "亿": 8,
}
_END = r"(?![A-Za-zÀ-ɏ])"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t?ember|ober)?\b"
_DAY = r"\d\d?(?:st|nd|rd|th)?\b(?![.,]\d)"

_NO_NUMBERS = re.compile(
    rf"(?<![\w$£€.,])(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:T[\d:.]++(?:Z|[-+][\d:]++)?)?(?!\d)"
    rf"|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(?:\d{{4}}|\d\d)(?!\d)"
    rf"|\d\d?(?::\d\d){{1,2}}(?: ?[AaPp][Mm])?(?!\d)|\d\d?(?:\.\d\d|h\d\d)? ?(?:[AaPp]\.?[Mm]|Uhr)\b|\d\d?h\d\dm?\b"
    rf"|{_MONTH}\.? {_DAY}(?:, \d{{4}}\b)?|{_DAY} (?:of )?{_MONTH}(?: \d{{4}}\b)?"
    rf"|0\d\.[0-5]\d ?[-–] ?[012]\d\.[0-5]\d\b|(?:UTC|GMT)[-+][\d:]++|[QH][1-4][-/ ]20\d\d\b"
    rf"|\d{{1,4}}(?:st|nd|rd|th)\b|(?:[Vv]ersion |[Ss]ection |v)\d++(?:\.\d++)++)"
    r"|^[ \t>#*]{0,12}\d{1,3}[.)](?=\** +\S)",
    re.MULTILINE,
)
_WORD = re.compile(r"[A-Za-z0-9]++(?:(?:[-.+@]|_++)[A-Za-z0-9]++)*+")
# Letters and digits that are a number with its unit: USD50, 1.2k, 24-hour, 64GB, 3x50.
_QUANTITY = re.compile(
    rf"(?:{_PREFIX})?\d[\d.]*+(?:[-+x]\d[\d.]*+)*+(?:[a-z]++|[mk]?[A-Z]{{1,2}}h?|{_CODES})?(?:(?:-|(?<=\.))[A-Za-z][a-z]*+)*+"
).fullmatch
_HAS_DIGIT = re.compile(r"\d").search
_ID_CUE = re.compile(
    r"(?i:\b(?:id|code|number|no\.|reference|ref|(?P<thing>order|ticket|invoice)|ending (?:in|with))(?: is)?)"
    r"[\s:*`\"']{1,8}\Z"
).search
_EXAMPLE_CUE = re.compile(r"(?i)(?:e\.g\.|for example|looks? like|format)[\s,:*`\"']{1,8}\Z").search

# Spaces and apostrophes join only groups of three.
_DIGITS = re.compile(r"\d{1,3}(?:[ \xa0\u2009\u202f'’]\d{3}(?!\d))++(?:[.,]\d++)?|\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,])\d{2,3}(?=\1))*+[.,]\d{3}").fullmatch
_SAME_MARKS = str.maketrans("٫٬．，", ".,.,")
_BEFORE = re.compile(
    rf"(?P<about>(?i:\b(?:about|around|roughly|approximately|approx\.|nearly|almost|ca\.) )|[~≈] ?)?\**"
    rf"(?P<minus>(?<![\w)%])[-−]|\b(?:minus|negative) )?(?:(?<![A-Za-z])(?P<sign>{_PREFIX})\s?(?P<inner>[-−])?)?\Z"
).search
_AFTER = re.compile(
    rf"(?:\s?(?P<scale>{'|'.join(_SCALES)}){_END})?(?:[.,][-–])?\s?"
    rf"(?:(?P<percent>%|(?i:per ?cent){_END})|(?P<minor>¢|(?i:cents?|pence|centimes|centavos){_END})"
    rf"|(?P<sign>(?:{_SIGN}|(?i:{_NAMES})){_END}(?!\d)|[円元원])"
    rf"|(?P<unit>(?:[kmc]?[gml]|[KMGT]B|lbs?|oz|h|hours?|minutes?|seconds?|days?|miles?|stars?|x){_END}))?"
).match
_MONEY_CUE = re.compile(
    r"(?i)\b(?:total|refund(?:ed)?|balance|price|costs?|fee|charged?|amount|fare|paid)(?: (?:of|is|was))?[\s:*]{1,6}\Z"
).search
# A count goes on with what it counts: "a total of 3 bags".
_COUNTS_NOTHING = re.compile(r"\**(?:[.,;!)](?!\d)|$| (?:to|for|and|back|from|has|was|will)\b)", re.MULTILINE).match
_SPAN = r"(?: ?(?:[-–]|to) ?\d++)?[ -]"
_IS_TIME_SPAN = re.compile(rf"(?i){_SPAN}(?:business |working )?(?:second|minute|hour|day|week|month|year)").match
_WAIT_CUE = re.compile(
    r"(?i)\b(?:within|in|after|takes?|allow|wait|next|last|past)(?: up to| about)? \**(?:\d+ ?(?:[-–]|to) ?)?\Z"
).search
_WAIT_AFTER = re.compile(rf"(?i){_SPAN}(?:business|working|\w++ (?:ago|late|window|return))").match
_CONTEXT = 32
_KEPT_CHARACTERS = 200_000
_ENTRY_WEIGHT = 20
# Longer runs of digits are no amounts, and arithmetic on them would be slow.
MOST_DIGITS = 24


class Written(Struct, gc=False):
    """A number in a text."""

    start: int
    end: int
    # What it may mean, the likeliest first.
    values: list[Decimal]
    # `money` has a currency. A `figure` has none, but is written as amounts are: 49.90, 1,250 or "the total is 75."
    kind: Literal["money", "figure", "percent", "plain"]
    # How far the true value may be from it, if it is plainly rounded: "about $50", "$1.2 million".
    slack: Decimal = Decimal(0)
    # It was written in cents, and `values` are in the main unit.
    in_cents: bool = False
    # It says when, as in "within 10 days", and so is no number of things that are paid for.
    is_wait: bool = False

    @property
    def is_amount(self) -> bool:
        return self.kind in ("money", "figure")


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def _is_code(word: str) -> bool:
    return not word.isalpha() and _HAS_DIGIT(word) is not None and not _QUANTITY(word)


# Runs share their instructions and much of their tools' results, and a run's mutants share nearly every text.
_known: BoundedMap[tuple[str, bool], list[Written]] = BoundedMap(_KEPT_CHARACTERS)


def numbers_in(text: str, *, spelt: bool = True) -> list[Written]:
    """In the text's order. With `spelt`, also those in English words. The list is shared, so it must not be changed."""
    if (numbers := _known.get((text, spelt))) is None:
        numbers = _read_numbers(text, spelt)
        if len(text) < _KEPT_CHARACTERS // 4:
            _known.put((text, spelt), numbers, len(text) + _ENTRY_WEIGHT)
    return numbers


def _read_numbers(text: str, spelt: bool) -> list[Written]:
    spans = list(spelt_numbers(text)) if spelt else []
    if _HAS_DIGIT(text):
        text = _NO_NUMBERS.sub(_blank, text).translate(_SAME_MARKS)
        text = _WORD.sub(lambda word: _blank(word) if _is_code(word[0]) else word[0], text)
        spans += [span for found in _DIGITS.finditer(text) for span in _readings(text, *found.span())]
    numbers: list[Written] = []
    for start, end, values in sorted(spans):
        last = numbers[-1] if numbers else None
        if last and start < last.end:  # the "million" of "3 million"
            continue
        number = _in_context(text, start, end, values)
        if last and last.kind == "money" and number.in_cents and text[last.end : start] in (" ", " and "):
            last.end, last.values = number.end, [last.values[0] + number.values[0]]
        else:
            numbers.append(number)
    return numbers


def _readings(text: str, start: int, end: int) -> Iterator[tuple[int, int, list[Decimal]]]:
    """One number, or several if the digits are a list such as 1,2,3."""
    digits = re.sub(r"[^\d.,]", "", text[start:end])
    cut = max(digits.rfind("."), digits.rfind(","))
    whole, fraction = (digits, "") if cut < 0 else (digits[:cut], digits[cut + 1 :])
    values = []
    if len(digits) <= MOST_DIGITS:
        if cut < 0 or (digits[cut] not in whole and (not whole or whole.isdecimal() or _GROUPED(whole))):
            values.append(Decimal(f"{re.sub('[.,]', '', whole)}.{fraction}"))
        if _GROUPED(digits) and not ("." in digits and "," in digits):
            thousands = Decimal(re.sub("[.,]", "", digits))
            # 1,250 is over a thousand, and $1.250 is not. Elsewhere 1.250 may be either.
            if "," in digits or not re.search(r"(?<!R)[$£]\Z", text[max(start - 2, 0) : start]):
                values = [thousands, *values * ("." in digits)]
    if values:
        yield start, end, values
    elif "," in digits:
        for part in re.compile("[^,]+").finditer(text, start, end):
            yield from _readings(text, *part.span())


def _in_context(text: str, start: int, end: int, values: list[Decimal]) -> Written:
    lead = text[max(start - _CONTEXT, 0) : start]
    before, after = _BEFORE(lead), _AFTER(text, end)
    assert before is not None
    assert after is not None
    number = Written(start, after.end() if after.lastgroup else end, values, "plain", in_cents=bool(after["minor"]))
    if after["percent"]:
        number.kind = "percent"
    elif before["sign"] or after["sign"] or after["minor"]:
        number.kind = "money"
    elif not after["unit"] and (
        re.search(r"[.,]\d\d\Z|\d,\d{3}\Z", text[start:end]) or (_COUNTS_NOTHING(text, end) and _MONEY_CUE(lead))
    ):
        number.kind = "plain" if is_version(text, start, end) else "figure"
    else:
        number.is_wait = bool(_IS_TIME_SPAN(text, end)) and bool(_WAIT_CUE(lead) or _WAIT_AFTER(text, end))
    power = _SCALES.get(after["scale"], 0) - 2 * number.in_cents
    if power or before["minus"] or before["inner"]:
        sign = -1 if before["minus"] or before["inner"] else 1
        number.values = [sign * value.scaleb(power) for value in values]
    if before["about"] or after["scale"]:
        size = abs(number.values[0])
        number.slack = min(Decimal(5).scaleb(int(size.normalize().as_tuple().exponent) - 1), size / 20)
    return number


def words_in(text: str) -> Iterator[re.Match[str]]:
    """Each is whole, so AB-123-9 does not hold AB-123."""
    return _WORD.finditer(_NO_NUMBERS.sub(_blank, text))


def ids_in(text: str) -> Iterator[tuple[int, str]]:
    """Each id with its place: a code of letters and digits, an email address, or what is called a number or a code."""
    for found in words_in(text):
        word, start = found[0], found.start()
        if len(word) < 3 or (word.isalpha() and not word.isupper()):
            continue
        lead = text[max(start - _CONTEXT, 0) : start]
        if word.isdigit():
            is_id = len(word) >= 6 or lead.endswith("#") or bool(_ID_CUE(lead))
        elif word.isalpha():
            is_id = len(word) >= 5 and (cue := _ID_CUE(lead)) is not None and not cue["thing"]
        elif _is_code(word):
            is_id = len(word) + min(sum(map(str.isdigit, word)), 2) >= 6 and (not is_name(word) or bool(_ID_CUE(lead)))
        else:
            is_id = "@" in word or (word.replace("-", "").isdigit() and len(word) >= 8 and bool(_ID_CUE(lead)))
        if is_id and not _EXAMPLE_CUE(lead):
            yield start, word
