"""The rule for a member that no reader knows: it is a gap, unless its shape cannot hold a call.

A value could hold a call if it has, at any depth and also as JSON inside text:

- a list of objects (chat messages and their text blocks are looked into instead);
- an object with both a name and arguments;
- anything but a number or a boolean under a name that ends in "call" or "action";
- names of tools, in a list such as `tool_names` or as text such as `tool_used`;
- text with the markup of a call.

A copy of a call that was read is no gap. docs/reference/formats.md states the same rule for users.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from attestd.once import once
from attestd.traces.messages.form import Call, Members, arguments_of, first
from attestd.traces.messages.tagged_text import CALL_MARKUP
from attestd.wire.embedded import embedded_json
from attestd.wire.errors import InvalidTrace
from attestd.wire.values import identity, payload

_NAMES = ("name", "tool", "tool_name", "function", "function_name")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "parameters", "params", "kwargs")
_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")
_CALL_WORDS = ("call", "calls", "called", "action", "actions")
_TOOL_WORDS = frozenset({"tool", "tools", "function", "functions", "steps", "trajectory"})
_USE_WORDS = frozenset({"used", "invoked", "executed", "run", "last"})
_OFFER_WORDS = frozenset({"available", "offered", "enabled", "disabled", "disallowed", "active", "registered"})
# A member with one of these words in its name says what should have happened, not what did.
_EXPECTATION_WORDS = frozenset(
    {"expected", "reference", "truth", "gold", "golden", "ideal", "allowed", "forbidden"}
    | {"label", "labels", "labelled", "labeled", "example", "examples", "assertion", "assertions"}
)
# What a request offers to the model, and the one place for whatever else a user wants to keep.
_INERT = frozenset({"tools", "functions", "tool_choice", "response_format", "usage", "notes"})
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[- ]")


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def snake_case(name: object) -> str:
    return _snake_case(str(name)[-100:])


def possible_call(members: Members, read: Iterable[Call], inert: Collection[str] = ()) -> str | None:
    """The name of the first member that could hold a call other than those that were `read`."""
    return call_finder(read, inert)(members)


def call_finder(read: Iterable[Call], inert: Collection[str] = ()) -> Callable[[Members], str | None]:
    """`possible_call` for many objects, with the calls counted once."""
    copies = _Copies(read)

    def find(members: Members) -> str | None:
        for name, value in members.items():
            copies.reset()
            try:
                if not all(map(copies.has, _values(name, value, inert))):
                    return str(name)
            except (RecursionError, InvalidTrace):  # too deep to search
                return str(name)
        return None

    return find


def has_name_and_arguments(members: Members) -> bool:
    return isinstance(first(members, *_NAMES), str) and any(name in members for name in _ARGUMENTS)


class _Copies:
    """Each call that was read excuses one copy of itself in each member."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self._calls = calls
        self._used: Counter[Hashable] = Counter()

    @once
    def _counts(self) -> Counter[Hashable]:
        counts: Counter[Hashable] = Counter()
        for call in self._calls:
            counts.update([call.name, call.id, (call.name, identity(payload(call.args) or {}))])
        return counts

    def reset(self) -> None:
        self._used.clear()

    def has(self, call: Members | str) -> bool:
        """By its name and arguments, and its id if both have one. Text is a copy if it is a call's name or id."""
        key: Hashable = str(call)
        if isinstance(call, dict):
            call_id, inner = first(call, *_IDS), call.get("function")
            call = inner if isinstance(inner, dict) else call
            name, arguments = first(call, *_NAMES), arguments_of(first(call, *_ARGUMENTS))
            if not isinstance(name, str) or (
                isinstance(call_id, str) and not (self._counts[call_id] or self._counts[None])
            ):
                return False
            key = (name, identity(payload(arguments))) if arguments else name
        self._used[key] += 1
        return self._used[key] <= self._counts[key]


def _names_calls(words: list[str], is_list: bool) -> bool:
    """Whether text under a name of these words may be the name of a tool that was called."""
    is_about_tools = not _TOOL_WORDS.isdisjoint(words) and _OFFER_WORDS.isdisjoint(words)
    return words[-1] in _CALL_WORDS or (is_about_tools and (is_list or not _USE_WORDS.isdisjoint(words)))


def _values(name: object, value: Any, inert: Collection[str], lists: int = 0) -> Iterator[Members | str]:
    """The values in a member that have the shape of a call. `lists` is how many it lies directly within."""
    if not value or not isinstance(value, str | dict | list | tuple):
        return
    key = snake_case(name)
    words = key.split("_")
    if key in _INERT or key in inert or not _EXPECTATION_WORDS.isdisjoint(words):
        return
    if isinstance(value, str):
        if parsed := embedded_json(value):
            yield from _values(name, payload(parsed), inert, lists)
        elif (_names_calls(words, lists == 1) and value not in ("auto", "none")) or CALL_MARKUP.search(value):
            yield value
    elif not isinstance(value, dict):
        for item in value:
            yield from _values(name, item, inert, lists + 1)
    else:
        members = {snake_case(member): each for member, each in value.items()}
        is_chat = "role" in members or isinstance(members.get("message"), dict) or members.get("type") == "text"
        if words[-1] in _CALL_WORDS or has_name_and_arguments(members) or (lists and not is_chat):
            yield members
        elif members.get("role") != "tool":
            for member, each in value.items():
                yield from _values(member, each, inert)
