"""Finds tool calls in the parts of a message or record that are not read, so that none goes unseen."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from attestd.once import once
from attestd.wire.errors import InvalidTrace
from attestd.wire.values import identity, payload

_CODE = "executablecode"
_CALL_HOLDERS = (
    *("toolcall", "toolcalls", "functioncall", "functioncalls", "toolinvocations", "tooluse", "tooluses"),
    *("executedtools", "toolscalled", "intermediatesteps", _CODE),
)
_CALL_TYPES = ("tooluse", "toolcall", "functioncall")
_ID_KEYS = ("id", "call_id", "tool_call_id", "toolCallId", "toolUseId")
_ARGUMENT_KEYS = ("arguments", "args", "input")
# These say what should have happened, or only count, as Anthropic's usage.server_tool_use does.
is_commentary = re.compile(
    "expect|reference|gold|truth|target|ideal|label|correct|rejected|example|assertion|usage", re.IGNORECASE
).search


class _Read:
    """Tells a copy of a call that was read from another call of the same tool."""

    def __init__(self, calls: Iterable[tuple[str, str | None, msgspec.Raw]]) -> None:
        self._calls = list(calls)
        self.names = Counter(name for name, _, _ in self._calls)

    @once
    def _ids(self) -> set[str]:
        return {call_id for _, call_id, _ in self._calls if call_id}

    @once
    def _arguments(self) -> set[tuple[str, Hashable]]:
        return {(name, identity(payload(args))) for name, _, args in self._calls}

    def lacks(self, call: object) -> bool:
        """By its id if both sides have ids, else by its arguments if both have those."""
        if not isinstance(call, dict):
            return False
        if self._ids and (ids := [str(call[key]) for key in _ID_KEYS if call.get(key)]):
            return self._ids.isdisjoint(ids)
        name, given = _tool_named(call), _function_of(call)
        args = next((given[key] for key in _ARGUMENT_KEYS if key in given), None)
        args = _json_in(args) if isinstance(args, str) else args
        return isinstance(args, dict) and self._arguments.isdisjoint([(name, identity(args)), (name, None)])


def unread_call(members: Mapping[str, Any], read: Iterable[tuple[str, str | None, msgspec.Raw]]) -> str | None:
    """The path of a member that holds a call. A copy of the calls that were `read` (name, id, arguments) is fine."""
    return _search(members, _Read(read), "")


def _search(members: Mapping[str, Any], read: _Read, path: str) -> str | None:
    for key, value in members.items():
        # An export from a table holds its JSON columns as text.
        if isinstance(value, str) and not path:
            value = _json_in(value)
        if not value or not isinstance(value, dict | list) or is_commentary(str(key)):
            continue
        holds_calls = _plain(key).endswith(_CALL_HOLDERS)
        items = value if isinstance(value, list) else [value]
        calls = items if holds_calls else [item for item in items if _is_call(item)]
        names = ["code_execution"] if _plain(key) == _CODE else map(_tool_named, calls)
        if calls and (Counter(names) - read.names or any(map(read.lacks, calls))):
            return f"{path}{key}"
        for item in () if holds_calls else items:
            if isinstance(item, dict) and not _is_call(item) and (found := _search(item, read, f"{path}{key}.")):
                return found
    return None


def _json_in(text: str) -> Any:
    with suppress(msgspec.DecodeError, UnicodeError, InvalidTrace):
        return payload(msgspec.Raw(text)) if text.startswith(("[", "{")) else None
    return None


def _plain(name: object) -> str:
    return name.replace("_", "").replace("-", "").lower() if isinstance(name, str) else ""


def _is_call(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    # A web_search_call has an id, and a channel of the type voice_call has none.
    return (kind := _plain(item.get("type"))).endswith(_CALL_TYPES) or (kind.endswith("call") and "id" in item)


def _function_of(call: dict[str, Any]) -> dict[str, Any]:
    inner = call.get("function") or call.get("custom")
    return inner if isinstance(inner, dict) else call


def _tool_named(call: object) -> str:
    if not isinstance(call, dict):
        return call if isinstance(call, str) else ""
    call = _function_of(call)
    # A tool that the provider runs itself is named by its type.
    hosted = str(call.get("tool_type") or call.get("toolType") or call.get("type")).lower().removesuffix("_call")
    return str(call.get("name") or call.get("toolName") or call.get("tool_name") or call.get("tool") or hosted)
