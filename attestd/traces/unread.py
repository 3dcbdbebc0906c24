"""Finds tool calls in the parts of a message or record that are not read, so that none goes unseen."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from attestd.wire.errors import InvalidTrace
from attestd.wire.values import payload

_CODE = "executablecode"
_CALL_HOLDERS = (
    *("toolcall", "toolcalls", "functioncall", "functioncalls", "toolinvocations", "tooluse", "tooluses"),
    *("executedtools", "toolscalled", "intermediatesteps", _CODE),
)
_CALL_TYPES = ("tooluse", "toolcall", "functioncall")
# These say what should have happened, or only count, as Anthropic's usage.server_tool_use does.
is_commentary = re.compile(
    "expect|reference|gold|truth|target|ideal|label|correct|rejected|example|assertion|usage", re.IGNORECASE
).search


def unread_call(members: Mapping[str, Any], read: Iterable[str]) -> str | None:
    """The path of a member that holds a call. A copy of the calls that were `read` is fine."""
    return _search(members, Counter(read), "")


def _search(members: Mapping[str, Any], read: Counter[str], path: str) -> str | None:
    for key, value in members.items():
        # An export from a table holds its JSON columns as text.
        if isinstance(value, str) and not path:
            with suppress(msgspec.DecodeError, UnicodeError, InvalidTrace):
                value = payload(msgspec.Raw(value)) if value.startswith(("[", "{")) else None
        if not value or not isinstance(value, dict | list) or is_commentary(str(key)):
            continue
        holds_calls = _plain(key).endswith(_CALL_HOLDERS)
        items = value if isinstance(value, list) else [value]
        calls = items if holds_calls else [item for item in items if _is_call(item)]
        if calls and Counter(["code_execution"] if _plain(key) == _CODE else map(_tool_named, calls)) - read:
            return f"{path}{key}"
        for item in () if holds_calls else items:
            if isinstance(item, dict) and not _is_call(item) and (found := _search(item, read, f"{path}{key}.")):
                return found
    return None


def _plain(name: object) -> str:
    return name.replace("_", "").replace("-", "").lower() if isinstance(name, str) else ""


def _is_call(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    # A web_search_call has an id, and a channel of the type voice_call has none.
    return (kind := _plain(item.get("type"))).endswith(_CALL_TYPES) or (kind.endswith("call") and "id" in item)


def _tool_named(call: object) -> str:
    if not isinstance(call, dict):
        return call if isinstance(call, str) else ""
    if isinstance(inner := call.get("function") or call.get("custom"), dict):
        return _tool_named(inner)
    # A tool that the provider runs itself is named by its type.
    hosted = str(call.get("tool_type") or call.get("toolType") or call.get("type")).lower().removesuffix("_call")
    return str(call.get("name") or call.get("toolName") or call.get("tool_name") or call.get("tool") or hosted)
