"""An MCP tool's name, with and without its server.

Sources spell one tool as `refund`, `mcp__shop__refund`, `mcp_shop__refund`, `mcp_shop_refund` or `shop__refund`. A
trace keeps its source's spelling, since that tells two servers apart. A check sees each step under the name that the
check itself has for it.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from attestd.checks.base import Finding, no_evidence
from attestd.wire.display import clip

_PREFIXED = re.compile(r"mcp__(.+?)__(.+)|(?:mcp_)?([^_].*?)__(.+)|mcp_([^_]+)_(.+)")
_MOST_SERVER_WORDS = 8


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
