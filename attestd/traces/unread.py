"""Finds tool calls in the parts of a message or record that are not read, so that none goes unseen."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

CALL_ENDINGS = ("tool_use", "_call")
_CALL_HOLDERS = (
    *("toolcall", "toolcalls", "functioncall", "functioncalls"),
    *("toolinvocations", "tooluse", "tooluses", "executedtools"),
)
# Anthropic's has `server_tool_use`, which only counts.
_USAGE = "usage"


def unread_call(members: Mapping[str, Any], read: Iterable[str]) -> str | None:
    """The path of a member that holds a call. A copy of the calls that were `read` is fine."""
    return _search(members, Counter(read), "")


def _search(members: Mapping[str, Any], read: Counter[str], path: str) -> str | None:
    for key, value in members.items():
        if not value or not isinstance(value, dict | list) or key == _USAGE:
            continue
        items = value if isinstance(value, list) else [value]
        holds_calls = str(key).replace("_", "").lower().endswith(_CALL_HOLDERS)
        calls = items if holds_calls else [item for item in items if _is_call(item)]
        if calls and Counter(map(_tool_named, calls)) - read:
            return f"{path}{key}"
        for item in () if holds_calls else items:
            if isinstance(item, dict) and not _is_call(item) and (found := _search(item, read, f"{path}{key}.")):
                return found
    return None


def _is_call(item: object) -> bool:
    return isinstance(item, dict) and str(item.get("type")).endswith(CALL_ENDINGS)


def _tool_named(call: object) -> str:
    if not isinstance(call, dict):
        return ""
    if isinstance(inner := call.get("function") or call.get("custom"), dict):
        return _tool_named(inner)
    # A tool that the provider runs itself is named by its type.
    return str(call.get("name") or str(call.get("type")).removesuffix("_call"))
