"""Tells comments, docstrings and strings from code. It only weighs and labels a hit, so a mistake hides nothing."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import Literal

Kind = Literal["comment", "docstring", "string", "prose", "code"]

# Every opener matches, closed or not, so no text is read twice.
_HASH, _SLASHES, _DASHES = r"#[^\n]*", r"//[^\n]*", r"--[^\n]*"
_BLOCK, _MARKUP = r"/\*(?s:.*?)(?:\*/|\Z)", r"<!--(?s:.*?)(?:-->|\Z)"
_DOCSTRING = r'"""(?s:.*?)(?:"""|\Z)|' + r"'''(?s:.*?)(?:'''|\Z)"
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`[^`]*+`?"""

_COMMENTS = {
    "py pyi pyx rb sh bash zsh pl r yml yaml toml ex exs jl nix ps1 cmake mk env dockerfile makefile": (_HASH,),
    "js jsx mjs cjs ts tsx mts cts json c h cc cpp hpp cs go rs java kt kts scala swift dart css scss less proto": (
        _SLASHES,
        _BLOCK,
    ),
    "sql lua hs elm": (_DASHES, _BLOCK),
    "ini cfg el clj lisp asm": (_HASH, r";[^\n]*"),
}
_BY_SUFFIX = {suffix: comments for suffixes, comments in _COMMENTS.items() for suffix in suffixes.split()}
_ANY_COMMENT = (_HASH, _SLASHES, _BLOCK, _MARKUP)
_PROSE = frozenset({"md", "mdx", "markdown", "rst", "txt", "adoc", "readme", "license", "changelog", "notice", "csv"})


def _suffix(path: str) -> str:
    return PurePosixPath(path).name.lower().rpartition(".")[2]


def is_prose(path: str) -> bool:
    return _suffix(path) in _PROSE


def is_named_as_text(path: str) -> bool:
    return _suffix(path) in _BY_SUFFIX or is_prose(path)


@cache
def _tokens(comments: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"(?P<comment>{'|'.join(comments)})|(?P<docstring>{_DOCSTRING})|(?P<string>{_STRING})")


def spans(path: str, text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
    """The parts of `text[start:end]` that are not code."""
    for token in _tokens(_BY_SUFFIX.get(_suffix(path), _ANY_COMMENT)).finditer(text, start, end):
        yield token.start(), token.end(), token.lastgroup or "code"
