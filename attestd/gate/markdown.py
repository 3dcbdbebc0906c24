"""Users' and agents' text for GitHub-flavoured Markdown, where it has to stay text."""

import re

from attestd.wire.display import printable

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Only what could start markup, so that the source stays readable: `a_b` and `a: b` are left alone.
_MARKUP = re.compile(r"[&<>\\`*~\[\]|]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# Mentions, addresses and issue references are linked after escapes are resolved, so a word joiner breaks them.
_REFERENCE = re.compile(r"@(?=[\w.-])|#(?=\d)")
_NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)


def one_line(text: str, limit: int) -> str:
    """At most `limit` characters, with whitespace collapsed and controls spelt out."""
    line = printable(" ".join(text.split(maxsplit=limit)[:limit])[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plain(text: str, limit: int = 200) -> str:
    """For a table cell, or the middle of a line."""
    line = _MARKUP.sub(lambda match: _ENTITIES.get(match[0]) or "\\" + match[0], one_line(text, limit))
    line = _REFERENCE.sub(r"\g<0>&NoBreak;", line)
    return line.replace("$", r"\$") if line.count("$") > 1 else line  # a pair would enclose a formula


def code(name: str) -> str:
    """A rule's or a reason's name. Anything else that a file holds in its place is plain text."""
    return f"`{name}`" if _NAME.fullmatch(name) else plain(name)
