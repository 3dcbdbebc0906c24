"""Lays specs out as short YAML with comments, which a library's dumper cannot place."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_WIDTH = 100
_IS_PLAIN = re.compile(r"[A-Za-z_][\w./@-]*(?: [\w./@-]+)*", re.ASCII).fullmatch
# YAML 1.1 reads these as other things, and so do many editors and tools.
_RESERVED = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


class Commented(list[str]):
    """A list with a comment beside each item."""

    def __init__(self, comments: Mapping[str, str]) -> None:
        super().__init__(comments)
        self.comments = comments


class Comment(str):
    """As a key, a line of comment. Its value is not written."""


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if _IS_PLAIN(value) and value.lower() not in _RESERVED:
        return value
    return '"' + "".join(_ESCAPES.get(it) or (it if it.isprintable() else f"\\U{ord(it):08x}") for it in value) + '"'


def lines_of(value: Any, indent: int = 0) -> Iterator[str]:
    """An object or a list that is not empty, as a block."""
    pad = " " * indent
    if isinstance(value, Commented):
        yield from (f"{pad}- {inline(item)}  # {comment}" for item, comment in value.comments.items())
    elif isinstance(value, list):
        for item in value:
            first, *rest = lines_of(item, indent + 2) if _is_block(item, indent) else [inline(item)]
            yield from (f"{pad}- {first.lstrip()}", *rest)
    else:
        for key, member in value.items():
            if isinstance(key, Comment):
                yield f"{pad}# {key}"
            elif member and (key in ("assertions", "groups", "calls") or _is_block(member, indent + len(str(key)))):
                yield f"{pad}{inline(key)}:"
                yield from (
                    lines_of(member, indent + 2) if isinstance(member, dict | list) else [f"{pad}  {inline(member)}"]
                )
            else:
                yield f"{pad}{inline(key)}: {inline(member)}"


def _is_block(value: Any, used: int) -> bool:
    if not (value and isinstance(value, dict | list)):
        return False
    is_entry = isinstance(value, dict) and not {"assertions", "spec", "check"}.isdisjoint(value)
    return is_entry or isinstance(value, Commented) or used + len(inline(value)) > _WIDTH
