"""Makes a tool's result safe and small enough for a model to read.

Texts lose their secrets and their invisible characters. A reply that is still too large has its texts cut shorter,
and then loses the end of its largest list, passing rows first. `omitted` counts what went. Code is never cut.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from attestd.agent_tools.shared import NOTICE
from attestd.results.keeping import Redaction
from attestd.wire.display import clip, printable
from attestd.wire.values import encode

# About 15,000 tokens.
MAX_REPLY_BYTES = 48 * 1024
MAX_TEXT_BYTES = 2000

_SHORTER_TEXT_BYTES = (400, 100)
# To be pasted or sent back, and so of no use once changed.
_VERBATIM = frozenset({"spec", "statement", "python", "typescript", "suite"})


def reply(result: dict[str, Any], redaction: Redaction, quotes_runs: bool) -> dict[str, Any]:
    found = msgspec.json.decode(encode(({"notice": NOTICE} if quotes_runs else {}) | result))
    omitted: dict[str, int] = {}
    # First, so that no time goes into texts that cannot be shown at any length.
    _shorten_lists(found, 8 * MAX_REPLY_BYTES, omitted)
    found = _with_texts(found, lambda text: safe_text(text, redaction))
    for limit in _SHORTER_TEXT_BYTES:
        if len(encode(found)) > MAX_REPLY_BYTES:
            found = _with_texts(found, lambda text: clip(text, limit))  # noqa: B023
    _shorten_lists(found, MAX_REPLY_BYTES - 500, omitted)
    return {**found, **({"omitted": omitted} if omitted else {})}


def safe_text(text: str, redaction: Redaction) -> str:
    text = redaction.text(clip(text, MAX_TEXT_BYTES))
    return clip("\n".join(map(printable, text.split("\n"))), MAX_TEXT_BYTES)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: member if key in _VERBATIM else _with_texts(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _shorten_lists(found: dict[str, Any], most_bytes: int, omitted: dict[str, int]) -> None:
    while (excess := len(encode(found)) - most_bytes) > 0 and (members := [*_members(found)]):
        path, holder, key = max(members, key=lambda member: len(encode(member[1][member[2]])))
        items, dropped = holder[key], set()
        if not isinstance(items, list):
            omitted[path] = 1
            del holder[key]
            continue
        # At most half at a time, so that several long lists share the loss.
        for index in sorted(range(len(items)), key=lambda index: (not _passed(items[index]), -index)):
            dropped.add(index)
            if (excess := excess - len(encode(items[index])) - 1) <= 0 or 2 * len(dropped) >= len(items):
                break
        holder[key] = [item for index, item in enumerate(items) if index not in dropped]
        omitted[path] = omitted.get(path, 0) + len(dropped)


def _members(holder: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any], str]]:
    """The lists and the code, which are what can be large."""
    for key, member in holder.items():
        if member and (isinstance(member, list) or key in _VERBATIM):
            yield path + key, holder, key
        elif isinstance(member, dict):
            yield from _members(member, f"{path}{key}.")


def _passed(item: object) -> bool:
    return isinstance(item, dict) and item.get("status") == "pass"
