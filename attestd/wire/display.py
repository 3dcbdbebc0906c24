"""Users' text made short and safe to show."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from attestd.wire.limits import MAX_QUOTE_BYTES

_ELLIPSIS = "..."
# Control, format, surrogate and line-separator characters: they move the cursor or hide text.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Each match ends where a backslash breaks a CI command. GitHub, Azure and TeamCity obey `##[`, `##vso[` and
# `##teamcity[` anywhere in a line. GitHub obeys `::name::` at a line's start, where wrapping can also put it.
CI_COMMAND = re.compile(
    r"##(?:vso|teamcity)?(?=\[)|^\s*:(?=:)"
    r"|(?<!\S):(?=:(?:error|warning|notice|debug|group|endgroup|echo|stop-commands|(?:add|set|save|remove)-[a-z]))",
    re.IGNORECASE,
)


def clip(text: str, limit: int = MAX_QUOTE_BYTES) -> str:
    """At most `limit` bytes of UTF-8, ending in "..." when something was cut."""
    if len(text) <= limit and (text.isascii() or len(text) * 4 <= limit):
        return text
    head = text[: limit + 1].encode(errors="replace")
    if len(head) <= limit:
        return text
    return head[: max(limit - len(_ELLIPSIS), 0)].decode(errors="ignore") + _ELLIPSIS


def printable(text: str) -> str:
    """One line that neither a terminal nor a CI runner acts on. Everything that prints users' text calls this."""
    if not text.isprintable():
        text = "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE_CATEGORIES else char for char in text)
    return CI_COMMAND.sub(r"\g<0>\\", text) if "##" in text or "::" in text else text


def inert_json(text: bytes) -> bytes:
    """The same JSON value, spelt so that a CI runner finds no command in its strings."""
    return re.sub(rb"(?i)#(#(?:vso|teamcity)?\[)", rb"\\u0023\1", text) if b"##" in text else text


def excerpt(text: str) -> str:
    return printable(clip(text))


def listing(items: Sequence[object], separator: str = ", ", most: int = 12) -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown}{separator}and {len(items) - most} more"


def plural(count: float, noun: str) -> str:
    """The noun's form for that count."""
    if count == 1:
        return noun
    return f"{noun[:-1]}ies" if noun.endswith("ry") else noun + ("es" if noun.endswith("s") else "s")


def counted(count: float, noun: str) -> str:
    """Not for a line whose form is upstream's, such as "got 1 hard failures", since scripts read those."""
    return f"{count:,} {plural(count, noun)}"


def every(count: int, noun: str) -> str:
    return f"the only {noun}" if count == 1 else f"all {counted(count, noun)}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix that offers the nearest known word, or nothing."""
    nearest = get_close_matches(word[:100], [candidate for candidate in known if len(candidate) <= 100], n=1)
    return f" (did you mean '{nearest[0]}'?)" if nearest else ""


def key_path(keys: Sequence[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
