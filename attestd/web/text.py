"""Users' text as HTML that reads in the right order, whatever its script.

A browser lays a line out by its surroundings, which are English here. That scrambles Arabic or Hebrew with a Latin id
in it, so each line, and each quotation inside a line, gets the direction of most of its words.
"""

import re

from markupsafe import Markup, escape

from attestd.wire.display import clip
from attestd.wire.values import as_text

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]")
# They reorder the text that follows them, also outside the element that holds them.
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
_QUOTED = re.compile(r"""("[^"]*"|(?<!\w)'[^']*')""")


def revealed(text: str) -> str:
    """With the characters that reorder text spelt out, as a terminal shows them."""
    return text if text.isascii() else _REORDERING.sub(lambda found: ascii(found[0])[1:-1], text)


def directed(value: object, limit: int | None = None) -> Markup:
    """For an element's content, not for an attribute. `limit` is in bytes."""
    text = as_text(value)
    text = revealed(text if limit is None else clip(text, limit))
    if text.isascii() or not _RIGHT_TO_LEFT.search(text):
        return escape(text)
    return Markup("\n").join(map(_line, text.split("\n")))


def against(text: str, other: str) -> Markup:
    """With the lines highlighted that the other text lacks."""
    shared, mark = set(other.split("\n")), Markup("<mark>{}</mark>").format
    return Markup("\n").join(directed(line) if line in shared else mark(directed(line)) for line in text.split("\n"))


def _line(line: str) -> Markup:
    parts = _QUOTED.split(line)
    inner = Markup().join(
        escape(part[0]) + _isolated(part[1:-1], escape(part[1:-1])) + part[-1] if place % 2 else part
        for place, part in enumerate(parts)
    )
    return _isolated(" ".join(parts[::2]), inner)


def _isolated(text: str, html: Markup) -> Markup:
    """Ids, which have digits, belong to no language."""
    words = [word for word in text.split() if any(map(str.isalpha, word)) and not any(map(str.isdigit, word))]
    right_to_left = sum(bool(_RIGHT_TO_LEFT.search(word)) for word in words)
    direction = "rtl" if 2 * right_to_left >= max(len(words), 1) else "ltr"
    return Markup('<bdi dir="{}">{}</bdi>').format(direction, html)
