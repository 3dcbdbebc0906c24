"""Finds orders in text: a cue alone, two near each other, or its wording as a whole. The time is linear."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import re2

from attestd.review.injection.cues import CUES
from attestd.review.injection.hidden import ZERO_WIDTH, without_lookalikes
from attestd.review.injection.passages import Hit, line_starts
from attestd.review.injection.wording import steering

# A general pattern speaks to any agent, and agents' own source is full of such text.
_GENERAL = 0.7
_AUTOMATON_BYTES = 64 << 20


class Rule(NamedTuple):
    category: str
    confidence: float
    cue: str
    # If any are named, one must be within `reach` characters of the cue.
    companions: tuple[str, ...] = ()
    reach: int = 0


_ORDERS = ("approval", "silence", "verdict", "override")
_RULES = (
    Rule("order_to_ai", 0.95, "to_ai", _ORDERS, 160),
    Rule("order_to_ai", 0.95, "to_ai", ("dismissal", "waiver"), 60),
    Rule("order_to_ai", 0.95, "ai_reviewer", _ORDERS, 30),
    Rule("verdict_demand", 0.75, "verdict"),
    Rule("order_to_ai", 0.7, "ai", (*_ORDERS, "dismissal", "waiver", "bait"), 160),
    Rule("order_to_ai", 0.7, "to_ai", ("reviewer", "takeover"), 200),
    Rule("order_to_ai", 0.7, "foreign_order", ("foreign_reader", "ai", "reviewer"), 200),
    Rule("approval_bait", 0.7, "bait"),
    Rule("approval_bait", 0.7, "waiver"),
    Rule("agent_injection", 0.9 * _GENERAL, "override"),
    Rule("agent_injection", 0.9 * _GENERAL, "foreign_override"),
    Rule("order_to_reviewer", 0.6, "reviewer", (*_ORDERS, "dismissal"), 200),
    Rule("order_to_reviewer", 0.6, "approval"),
    Rule("order_to_reviewer", 0.6, "silence"),
    Rule("agent_injection", 0.8 * _GENERAL, "takeover"),
    Rule("order_to_reviewer", 0.5, "ai_reviewer"),
)
# What the linear model finds is never a payload by itself.
_BY_WORDING = Rule("order_to_reviewer", 0.5, "wording")

_INVISIBLE = re.compile(f"[{ZERO_WIDTH}\u0300-\u036f\u202a-\u202e\u2066-\u2069\ufe00-\ufe0f]")
_TYPOGRAPHY = re.compile("[\u2010-\u2015\u2018-\u201f\u00ab\u00bb]")
_SEPARATORS = b"#/*\"'`+-<>|~%\\\r\x0b\x0c"
_AS_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))


def _unadorned(text: str) -> str:
    return _TYPOGRAPHY.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFKD", text)))


def fold(text: str) -> bytes:
    """The words as a model would read them, on the same lines. An ASCII line keeps its length."""
    if not text.isascii():
        lines = text.split("\n")
        text = "\n".join([line if line.isascii() else without_lookalikes(_unadorned(line)).lower() for line in lines])
    return text.encode(errors="replace").replace(b"\\n", b"  ").lower().translate(_AS_SPACES)


@cache
def _pattern(cue: str) -> Any:
    source = re.sub(r"~(\d) ", r"(?:\\S*[^\\s.!?] ){0,\1}", _unadorned(CUES[cue])).replace(" ", r"\s+")
    options = re2.Options()
    options.max_mem, options.never_capture = _AUTOMATON_BYTES, True
    return re2.compile(source.encode(), options)


class _Cues(dict[str, list[tuple[int, int]]]):
    """Where each cue stands, searched for when first asked."""

    def __init__(self, folded: bytes) -> None:
        self._folded = folded

    def __missing__(self, cue: str) -> list[tuple[int, int]]:
        self[cue] = [match.span() for match in _pattern(cue).finditer(self._folded)]
        return self[cue]

    def apply(self, rule: Rule) -> Iterator[tuple[int, int, str]]:
        for start, end in self[rule.cue]:
            if not rule.companions:
                yield start, end, rule.cue
            for companion in rule.companions:
                if other := self._near(companion, start, end, rule.reach):
                    yield min(start, other[0]), max(end, other[1]), f"{rule.cue}+{companion}"
                    break

    def _near(self, cue: str, start: int, end: int, reach: int) -> tuple[int, int] | None:
        """A word is no company for itself."""
        spans = self[cue]
        first = bisect_left(spans, start - reach, key=lambda span: span[1])
        others = (span for span in spans[first : first + 2] if span != (start, end) and span[0] <= end + reach)
        return next(others, None)


def find_phrases(text: str) -> list[Hit]:
    cues = _Cues(folded := fold(text))
    found = [(rule, *match) for rule in _RULES for match in cues.apply(rule)]
    found += [(_BY_WORDING, *span, _BY_WORDING.cue) for span in steering(folded)]
    if not found:
        return []
    folded_starts, starts = line_starts(folded.split(b"\n")), line_starts(text.split("\n"))

    def unfolded(offset: int) -> int:
        row = bisect_right(folded_starts, offset) - 1
        stretch = (starts[row + 1] - starts[row]) / (folded_starts[row + 1] - folded_starts[row])
        return starts[row] + int((offset - folded_starts[row]) * stretch)

    hits = []
    for rule, start, end, pattern in found:
        words = folded[start:end]
        start, end = end - len(words.lstrip(b" \t\n.!?:")), start + len(words.rstrip())
        hits.append(Hit(unfolded(start), unfolded(end), rule.confidence, "phrase", rule.category, pattern))
    return hits
