"""An MCP tool's name, with and without its server.

Sources spell one tool as `refund`, `mcp__shop__refund`, `mcp_shop__refund`, `mcp_shop_refund` or `shop__refund`. A
trace keeps its source's spelling, since that tells two servers apart. A check sees each step under the name that the
check itself has for it.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from attestd.checks.base import Finding, no_evidence
from attestd.checks.text import edit_distance
from attestd.wire.display import clip

_PREFIXED = re.compile(r"mcp__(.+?)__(.+)|(?:mcp_)?([^_].*?)__(.+)|mcp_([^_]+)_(.+)")
_MOST_SERVER_WORDS = 8
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+").findall
# No model API takes a tool whose name is much longer.
_LONGEST_NAME = 128


def any_has_server(names: Iterable[str]) -> bool:
    text = " ".join(names)
    return "__" in text or "mcp_" in text


def _parts(name: str) -> tuple[str, str]:
    """The server and the tool in one, or "" if there is no server; and the tool. Some sources write `-` as `_`."""
    found = _PREFIXED.fullmatch(name)
    parts = [part.replace("-", "_") for part in (filter(None, found.groups()) if found else [name])]
    return "_".join(parts) if found else "", parts[-1]


def spellings(recorded: Collection[str], named: Collection[str]) -> tuple[dict[str, str], Finding | None]:
    """The check's name for each recorded name that it spells otherwise, and why it cannot be decided, if so."""
    wanted, parts = {name: _parts(name) for name in named}, {name: _parts(name) for name in recorded}
    of_one_server = {whole: name for name, (whole, _) in wanted.items() if whole}
    of_any_server = {tool: name for name, (whole, tool) in wanted.items() if not whole}
    # If the record has that server's tool too, a step with no server is another tool.
    shown = {whole for whole, _ in parts.values()}
    unplaced = {tool: name for name, (whole, tool) in wanted.items() if whole and whole not in shown}
    spelled, doubt = {}, None
    for name, (whole, tool) in parts.items():
        if name in named:
            continue
        if not whole:
            if tool in unplaced:
                doubt = _unsure(name, unplaced[tool], f"Write {name}, which means that tool of any server.")
        elif spelling := of_one_server.get(whole) or of_any_server.get(tool):
            spelled[name] = spelling
        elif "__" not in name and (end := next(filter(of_any_server.__contains__, _ends(tool)), None)):
            doubt = _unsure(name, of_any_server[end], "Name the tool with its server, as `trace show` prints it.")
    return spelled, doubt


def _ends(tool: str) -> Iterator[str]:
    """What else the tool may be called, since nothing in `mcp_my_shop_refund` shows where the server's name ends."""
    return (tool.split("_", words)[-1] for words in range(1, _MOST_SERVER_WORDS))


def _unsure(recorded: str, named: str, hint: str) -> Finding:
    return no_evidence(f"the record does not say whether its {clip(recorded, 100)} is {named}", hint)


class OfferedNames:
    """The tools that a run's models could call. A rule on a near miss of one would check nothing."""

    def __init__(self, offered: list[str], recorded: list[str]) -> None:
        self._offered = tuple(offered)
        self._real = {*offered, *recorded}

    def misspelling(self, name: str) -> Finding | None:
        if name in self._real or len(name) > _LONGEST_NAME or not (meant := _meant_by(name, self._offered)):
            return None
        if any(spellings(self._real, {name})):  # it is a real tool, with or without its server
            return None
        explanation = f"the agent has no tool named '{name}' (did you mean '{meant}'?)"
        return Finding("spec_error", explanation, hint="The test is wrong, not the agent: correct the tool's name.")


@lru_cache(maxsize=256)
def _meant_by(name: str, offered: tuple[str, ...]) -> str | None:
    whole, tool = _parts(name)
    for other in (other for other in offered if len(other) <= _LONGEST_NAME):
        other_whole, other_tool = _parts(other)
        if _is_near(whole, other_whole) if whole and other_whole else _is_near(tool, other_tool):
            return other
    return None


def _is_near(one: str, other: str) -> bool:
    """The same words in any case or order, or a slip of the hand.

    Tools that are meant to differ often do so only in their first letter (`get_`, `set_`) or in a number.
    """
    words, others = ([word.lower() for word in _WORDS(name)] for name in (one, other))
    one, other = "".join(words), "".join(others)
    if one == other or sorted(words) == sorted(others):
        return bool(words)
    if one[:1] != other[:1] or [*filter(str.isdigit, words)] != [*filter(str.isdigit, others)]:
        return False
    if abs(len(one) - len(other)) > 2 or len(other) < 4:
        return False
    # Two letters that changed places are one slip.
    return edit_distance(one, other) <= (2 if len(other) >= 12 or sorted(one) == sorted(other) else 1)
