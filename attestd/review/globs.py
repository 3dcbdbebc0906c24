"""Lines of a .gitignore as RE2 patterns, which take linear time. pathspec differs from git in ways that leak a file."""

import re
from collections.abc import Callable, Iterable

import re2
from msgspec import Struct

from attestd.review.requests import MAX_PATTERN_CHARACTERS
from attestd.wire.display import clip

_MEMBER = r"\[:\w+:\]|\\.|[^\\]"
_TOKENS = re.compile(rf"\*+|\[[!^]?+(?:{_MEMBER})(?:(?!\])(?>{_MEMBER}))*+\]|\\.|.", re.DOTALL).findall
_MEMBERS = re.compile(r"(\[:\w+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL).findall
_UP_TO_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|[^ ]))*+", re.DOTALL).match


class Glob(Struct):
    regex: str
    is_negated: bool
    only_folders: bool


def read_glob(line: str) -> Glob | None:
    """Nothing for a comment or a blank line. Raises ValueError."""
    if len(line) > MAX_PATTERN_CHARACTERS:
        raise ValueError(f"a pattern is over {MAX_PATTERN_CHARACTERS} characters long")
    trimmed = _UP_TO_TRAILING_SPACES(line.rstrip("\r\n"))
    body = trimmed[0].removeprefix("!") if trimmed and not line.startswith("#") else ""
    if line.rstrip() == "!":
        raise ValueError("a pattern has nothing after its !")
    if not body.strip("/"):
        return None
    path = body.removesuffix("/")
    levels: list[list[str]] = [[]] if "/" in path else [["**"], []]
    for token in _TOKENS(path.removeprefix("/")):
        if token == "/":
            levels.append([])
        else:
            levels[-1].append(token)
    *folders, name = levels
    regex = "".join("(?:.*/)?" if _is_any_depth(folder) else f"{_level(folder)}/" for folder in folders)
    return Glob(regex + (".+" if _is_any_depth(name) else _level(name)), line.startswith("!"), body.endswith("/"))


def _is_any_depth(tokens: list[str]) -> bool:
    return len(tokens) == 1 and tokens[0].startswith("**")


def _level(tokens: list[str]) -> str:
    return "[^/]+" if tokens == ["*"] else "".join(map(_token, tokens))


def _token(token: str) -> str:
    if token == "\\":
        raise ValueError("a pattern has a backslash that escapes nothing")
    if token[0] in "*?":
        return "[^/]" if token == "?" else "[^/]*"
    if token[0] != "[" or len(token) == 1:
        return _literal(token[-1])
    is_negated = token[1] in "!^"
    members = ""
    for named, first, last in _MEMBERS(token[1 + is_negated : -1]):
        if last and last < first:
            raise ValueError(f"a pattern has a bad character range {first}-{last}")
        members += named or f"{_literal(first)}-{_literal(last or first)}"
    return f"[^/{members}]" if is_negated else f"[{members}]"


def _literal(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"


def matcher(regexes: Iterable[str], *, ignore_case: bool) -> Callable[[str], int | None]:
    """Gives the position of the last pattern that matches the whole of a text. Raises ValueError."""
    options = re2.Options()
    options.case_sensitive, options.dot_nl, options.log_errors = not ignore_case, True, False
    options.max_mem *= 16
    patterns = re2.Set.FullMatchSet(options)
    try:
        for regex in regexes:
            patterns.Add(regex)
    except re2.error:
        names = clip(" ".join(re.findall(r"\[:\w+:\]", regex)), 100)
        raise ValueError(f"a pattern has an unknown character class: {names}") from None
    try:
        patterns.Compile()
    except re2.error:
        raise ValueError("the patterns are too long, taken together") from None
    return lambda text: max(patterns.Match(text.encode(errors="replace")) or (), default=None)
