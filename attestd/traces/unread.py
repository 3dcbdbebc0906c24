"""Finds tool calls in the parts of a message or record that are not read, so that none goes unseen."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from attestd.once import once
from attestd.wire.errors import InvalidTrace
from attestd.wire.limits import MAX_NESTING
from attestd.wire.values import identity, is_number, payload

_CODE = "executablecode"
_CALL_HOLDERS = (
    *("toolcall", "toolcalls", "functioncall", "functioncalls", "toolinvocations", "tooluse", "tooluses"),
    *("executedtools", "toolscalled", "intermediatesteps", _CODE),
)
_CALL_TYPES = ("tooluse", "toolcall", "functioncall")
# A tool that the provider runs itself, such as a web_search_call, and not a call of another kind.
_is_hosted_call = re.compile("(?!(phone|voice|video|audio|llm|model|re|contextre)call).*call").fullmatch
_ID_KEYS = ("id", "call_id", "tool_call_id", "toolCallId", "toolUseId")
_ARGUMENT_KEYS = ("arguments", "args", "input", "tool_input", "parameters")
_FIGURE_KEYS = frozenset(
    {"total", "count", "failed", "errors", "succeeded", "latency_ms"}
    | {"score", "passed", "precision", "recall", "f1", "reason", "explanation"}
)
_OPENS_JSON = re.compile(r"\s*[\[{]").match
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall
# These say what should have happened, or only count, as Anthropic's usage.server_tool_use does.
_is_commentary_word = re.compile(
    "(un|in|ground)?(expect|correct|rejected|allowed|forbidden|usage|ideal|gold|truth|reference|label|example|assertion)"
).match


def is_commentary(key: str) -> bool:
    words = [word.lower() for word in _WORDS(key)]
    # A `target` is the wanted answer, but a `target_response` is what the system under test said.
    return any(map(_is_commentary_word, words)) or (
        not {"target", "targets"}.isdisjoint(words) and "response" not in words
    )


class _Read:
    """Tells a copy of a call that was read from another call."""

    def __init__(self, calls: Iterable[tuple[str, str | None, msgspec.Raw]]) -> None:
        self._calls = list(calls)
        self._ids = {call_id for _, call_id, _ in self._calls if call_id}
        self._names = Counter(name for name, _, _ in self._calls)

    @once
    def _arguments(self) -> set[tuple[str, Hashable]]:
        return {(name, identity(payload(args))) for name, _, args in self._calls}

    def has_all(self, calls: list[Any]) -> bool:
        calls = [call for call in calls if not self._is_summed_up_by(call)]
        return not Counter(map(_tool_named, calls)) - self._names and not any(map(self._differs, calls))

    def _is_summed_up_by(self, item: object) -> bool:
        """A call's id, or how often each tool was called."""
        if isinstance(item, dict):
            return all(is_number(count) and count <= self._names[name] for name, count in item.items())
        return item in self._ids

    def _differs(self, call: object) -> bool:
        """In its id or its arguments, where both sides have them. A number is a table's own key, not a call's id."""
        if not isinstance(call, dict):
            return False
        ids = [call[key] for key in _ID_KEYS if isinstance(call.get(key), str) and call[key]]
        if ids and self._ids and self._ids.isdisjoint(ids):
            return True
        name, given = _tool_named(call), _function_of(call)
        args = next((given[key] for key in _ARGUMENT_KEYS if key in given), None)
        args = _json_in(args) if isinstance(args, str) else args
        return isinstance(args, dict) and self._arguments.isdisjoint([(name, identity(args)), (name, None)])


def unread_call(members: Mapping[str, Any], read: Iterable[tuple[str, str | None, msgspec.Raw]]) -> str | None:
    """The path of a member that holds a call. A copy of the calls that were `read` (name, id, arguments) is fine."""
    return _search(members, _Read(read), [])


def _search(members: Mapping[str, Any], read: _Read, above: list[str]) -> str | None:
    if len(above) > MAX_NESTING:  # through JSON inside strings; what lies deeper may be a call
        return above[0]
    for key, given in members.items():
        # An export from a table holds its JSON columns as text, and a log of requests their bodies.
        value = _json_in(given) if isinstance(given, str) else given
        if not value or not isinstance(value, dict | list) or is_commentary(str(key)):
            continue
        path, items = [*above, str(key)], [*_items(value)]
        holds_calls = _plain(key).endswith(_CALL_HOLDERS)
        calls = [*filter(_may_be_call if holds_calls else _is_call, items)]
        if calls and not read.has_all(["code_execution"] if _plain(key) == _CODE else calls):
            return ".".join(path)
        for item in () if holds_calls else items:
            if isinstance(item, dict) and not _is_call(item) and (found := _search(item, read, path)):
                return found
    return None


def _items(value: Any) -> Iterator[Any]:
    """Through lists inside lists. Of LangChain's [action, observation], only the action."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if not isinstance(item := (isinstance(item, str) and _json_in(item)) or item, list):
            yield item
        elif item is not value and len(item) == 2 and isinstance(item[0], dict) and "tool_input" in item[0]:
            yield item[0]
        else:
            waiting += reversed(item)


def _json_in(text: str) -> Any:
    if _OPENS_JSON(text):
        with suppress(msgspec.DecodeError, UnicodeError, InvalidTrace):
            return payload(msgspec.Raw(text))
    return None


def _plain(name: object) -> str:
    return name.replace("_", "").replace("-", "").lower() if isinstance(name, str) else ""


def _is_call(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    kind = _plain(item.get("type"))
    return kind.endswith(_CALL_TYPES) or ("id" in item and bool(_is_hosted_call(kind)))


def _may_be_call(item: object) -> bool:
    """Under a name such as `tool_calls`, anything but a total or a score."""
    return not _FIGURE_KEYS.issuperset(item) if isinstance(item, dict) else isinstance(item, str)


def _function_of(call: dict[str, Any]) -> dict[str, Any]:
    inner = call.get("function") or call.get("custom")
    return inner if isinstance(inner, dict) else call


def _tool_named(call: object) -> str:
    if not isinstance(call, dict):
        return str(call)
    call = _function_of(call)
    # A tool that the provider runs itself is named by its type.
    hosted = str(call.get("tool_type") or call.get("toolType") or call.get("type")).lower().removesuffix("_call")
    return str(call.get("name") or call.get("toolName") or call.get("tool_name") or call.get("tool") or hosted)
