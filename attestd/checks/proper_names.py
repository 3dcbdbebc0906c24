"""Names that are written as ids or amounts are: COVID-19, Omega-3, Python 3.11.

Shape alone cannot tell COVID-19 from ORD-19, nor "Python 3.11" from "Shipping 3.11", so what is not known here, and
has nothing around it that speaks of software, is still checked.
"""

import re

_SOFTWARE = (
    "android|angular|chrome|claude|cuda|debian|django|docker|firefox|gcc|gemini|gemma|gpt|helm|ios|ipados|java|kernel|"
    r"kotlin|kubernetes|linux|llama|macos|mysql|node(?:\.?js)?|npm|numpy|perl|php|postgres(?:ql)?|python|pytorch|qwen|"
    "react|redis|ruby|rust|safari|scala|sqlite|terraform|typescript|ubuntu|windows|xcode|version|firmware"
)
_STANDARDS = (
    "utf|sha|aes|rsa|base|iso|rfc|ieee|es|oauth|html|https?|tls(?:v)?|ipv|usb|hdmi|ddr|wpa|wi-?fi|soc|pci-dss|"
    "covid|sars-cov|hiv|u?int|float|arm|amd|win"
)
# It may go on with a size or with words: UTF-16LE, Llama-3.1-70B, COVID-19-related.
_IS_KNOWN = re.compile(
    rf"(?i)(?:(?:{_STANDARDS}|{_SOFTWARE})-?\d{{1,5}}(?:\.\d{{1,3}})*+[a-z]{{0,2}}|x86[-_]64|i18n|l10n|a11y|h\dn\d"
    r"|1099-(?:misc|nec|int|div))(?:-[a-z]++|-\d{1,3}[a-z]?\b)*+"
).fullmatch
# A word with a short number, unless the word is a kind of record.
_IS_NUMBERED_WORD = re.compile(
    r"(?!Account|Booking|Case|Claim|Customer|Flight|Inv|Issue|Item|Job|Ord|Payment|Promo|Ref|Req|Res|Task|Ticket|User)"
    r"[A-Z][a-z]{3,}+-\d\d?(?:\.\d\d?)*+(?:-[a-z]++)*+"
).fullmatch

_IS_VERSION = re.compile(r"\d\d?\.\d\d").fullmatch
# Other versions may stand between the name and this one: "Python 3.10, 3.11 or 3.12".
_NAME_BEFORE = re.compile(
    rf"\b(?:(?P<known>(?i:{_SOFTWARE}))|[a-z]?[A-Z][A-Za-z]++)[*`]* (?:\d\d?\.\d\d?(?:,? (?:or|and|to) |, |[-–/]))*+\Z"
).search
_OR_LATER = re.compile(r" (?:or|and) (?:later|newer|earlier|older)\b| LTS\b").match
_SOFTWARE_CUE = re.compile(r"(?i)\b(?:install(?:ed)?|compatible with|runs on|running) [*`]*\Z").search
_REACH = 80


def is_name(word: str) -> bool:
    """For a word of letters and digits."""
    return bool(_IS_KNOWN(word) or _IS_NUMBERED_WORD(word))


def is_version(text: str, start: int, end: int) -> bool:
    """For a number that has no currency."""
    lead = text[max(start - _REACH, 0) : start]
    if not (_IS_VERSION(text, start, end) and (name := _NAME_BEFORE(lead))):
        return False
    return bool(name["known"] or _OR_LATER(text, end) or _SOFTWARE_CUE(lead[: name.start()]))
