"""Finds the recording that answers a request.

A request is cut into parts: each item of a list such as `messages`, and each other member. A part is redacted, and
its volatile values are taken out, which leaves its shape. That is done once for each distinct part, since every
request repeats the history. Two requests match if their routes and shapes are equal and their ids repeat in the same
places.

The values that were taken out then pair up, which says what each placeholder stands for in this run. An address has
to keep its partner for the whole run, so that writing to the wrong person is a miss. So does a UUID, and one that the
fixture holds stands only for itself. Times pair up freely, since whether two readings of a clock are equal is chance.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from itertools import chain, count
from typing import Any

import msgspec
from msgspec import Struct

from attestd.traffic.fixture import Recording, sorted_json
from attestd.traffic.placeholders import filled_in, is_fresh, is_placeholder, volatile_values
from attestd.traffic.redaction import Redactor
from attestd.traffic.rewriting import Edit, rewrite
from attestd.traffic.routes import Route, route_of

_JUDGE_NONCE = re.compile(r"<<<AGENT_OUTPUT_(?:START|END):([0-9a-f]{32})>>>")
_IS_CLAUDE_CODE = re.compile(r"You are (?:Claude Code|a Claude agent)").search
_CLAUDE_CODE_LINES = re.compile(
    r"^[ -]*(?:(?:Primary w|W)orking directory:|Is (?:directory )?a git repo|Platform:|Shell:|OS Version:|Today's date"
    r"|You are powered by the model|x-anthropic-billing-header:).*|^gitStatus:(?s:.*)",
    re.MULTILINE,
)


class Part(Struct, gc=False):
    # Sorted JSON with `{{id}}`, `{{email}}` and so on for the volatile values.
    shape: bytes
    ids: list[str]
    # Email addresses, UUIDs and temporary folders.
    names: list[str]
    times: list[str]


class Shape(Struct):
    """A request as it is compared."""

    route: Route
    members: dict[str, Part | list[Part]]
    key: Hashable
    ids: list[str]
    names: list[str]
    times: list[str]

    def plain(self) -> dict[str, Any]:
        return {
            name: [msgspec.json.decode(part.shape) for part in member]
            if isinstance(member, list)
            else msgspec.json.decode(member.shape).popitem()[1]
            for name, member in self.members.items()
        }


class Shaper:
    def __init__(self, clean: Callable[[Any], Any]) -> None:
        """`clean` redacts a part."""
        self._clean = clean
        self._parts: dict[bytes, Part] = {}
        # By a list item's identity, which is quicker still. The items are kept so that no identity is reused.
        self._seen: dict[int, Part] = {}
        self._kept: list[Any] = []

    def shape(self, method: str, url: str, request: Any) -> Shape:
        route = route_of(method, url)
        target = self.part(route.target)
        route = route._replace(target=msgspec.json.decode(target.shape))
        members: dict[str, Part | list[Part]] = {}
        parts, layout = [target], []
        for name, member in sorted(_comparable(request).items()):
            if isinstance(member, list):
                parts += (items := [self._seen.get(id(item)) or self._new_item(item) for item in member])
                members[name] = items
            else:
                parts.append(part := self.part({name: member}))  # its name can mark it as a secret
                members[name] = part
            layout.append((name, len(member) if isinstance(member, list) else None))
        ids = [*chain.from_iterable([part.ids for part in parts])]
        names = [*chain.from_iterable([part.names for part in parts])]
        times = [*chain.from_iterable([part.times for part in parts])]
        key = (route, tuple(layout), tuple([part.shape for part in parts]), _numbered(ids))
        return Shape(route, members, key, [*dict.fromkeys(ids)], names, times)

    def part(self, value: Any) -> Part:
        text = sorted_json(value)
        return self._parts.get(text) or self._parts.setdefault(text, self._new_part(msgspec.json.decode(text)))

    def _new_item(self, item: Any) -> Part:
        self._kept.append(item)
        return self._seen.setdefault(id(item), self.part(item))

    def _new_part(self, value: Any) -> Part:
        part = Part(b"", [], [], [])

        def take_out(text: str, name: str) -> list[Edit]:
            edits = []
            for start, end, kind in volatile_values(text, name):
                lists = {"email": part.names, "fresh": part.names, "timestamp": part.times}
                lists.get(kind, part.ids).append(text[start:end])
                edits.append((start, end, f"{{{{{kind}}}}}"))
            return sorted(edits + [(*found.span(1), "") for found in _JUDGE_NONCE.finditer(text)])

        part.shape = sorted_json(rewrite(self._clean(value), take_out))
        return part


def _numbered(values: list[str]) -> tuple[int, ...]:
    """For each value, where it first occurs."""
    firsts: dict[str, int] = {}
    return tuple(map(firsts.setdefault, values, count()))


def without_user_id(request: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(metadata := request.get("metadata"), dict):
        return request
    rest = {name: value for name, value in metadata.items() if name != "user_id"}
    return {name: value for name, value in request.items() if name != "metadata"} | ({"metadata": rest} if rest else {})


def _comparable(request: object) -> dict[str, Any]:
    if not isinstance(request, dict):
        return {"body": request} if request else {}
    request = without_user_id(request)
    if "system" in request and _IS_CLAUDE_CODE(str(request["system"])):
        return request | {
            name: _without_machine(request.get(name), name == "system") for name in ("system", "messages")
        }
    return request


def _without_machine(value: Any, is_system: bool) -> Any:
    """Claude Code describes the machine in its system prompt and its reminders. Tool results are left alone."""
    if isinstance(value, list):
        return [_without_machine(item, is_system) for item in value]
    if isinstance(value, dict) and value.get("type") != "tool_result":
        return value | {name: _without_machine(value[name], is_system) for name in ("text", "content") if name in value}
    if isinstance(value, str) and (is_system or value.startswith("<system-reminder>")):
        return _CLAUDE_CODE_LINES.sub("", value)
    return value


class Player:
    """Hands out each of a fixture's recordings once."""

    def __init__(self, recordings: list[Recording], redactor: Redactor) -> None:
        self.recordings = recordings
        self.unused = dict.fromkeys(range(len(recordings)))
        self._redactor = redactor
        self._known_secrets = -1
        # What this run sent in place of each placeholder, where that is not the placeholder itself.
        self._values: dict[str, str] = {}
        self._sent_for: dict[str, str] = {}
        self._recorded_for: dict[str, str] = {}
        self.shaper = Shaper(redactor.value)
        self.shapes: list[Shape] = []
        self._waiting: dict[Hashable, list[int]] = {}

    def take(self, method: str, url: str, request: Any) -> tuple[int, Any] | None:
        """The position of the earliest unused recording that matches, and its response's body for this run."""
        if self.shapes:
            sent = self.shaper.shape(method, url, request)
            waiting = self._waiting.get(sent.key, [])
            for position in waiting:
                if self._pair_up(self.shapes[position], sent):
                    waiting.remove(position)
                    del self.unused[position]
                    return position, filled_in(self.recordings[position].response.body, self._values)
        self._redactor.catch_up()
        if self._known_secrets == self._redactor.known:
            return None
        self._index()  # both sides have to be redacted with the same secrets
        return self.take(method, url, request)

    def _index(self) -> None:
        self._known_secrets, self.shaper, self._waiting = self._redactor.known, Shaper(self._redactor.value), {}
        self.shapes = [self.shaper.shape(each.method, each.path, each.request) for each in self.recordings]
        for name in filter(is_fresh, {name for shape in self.shapes for name in shape.names}):
            self._recorded_for.setdefault(name, name)
        for position in self.unused:
            self._waiting.setdefault(self.shapes[position].key, []).append(position)

    def _pair_up(self, recorded: Shape, sent: Shape) -> bool:
        # Text that only looks like a shape's `{{email}}` has no value to pair.
        if (len(recorded.names), len(recorded.times)) != (len(sent.names), len(sent.times)):
            return False
        names = set(zip(recorded.names, sent.names, strict=True))
        if not len(names) == len(set(recorded.names)) == len(set(sent.names)):
            return False
        for old, new in names:
            expected = old if "@" in old else self._sent_for.get(old, new)  # the model came up with that address
            if new != expected or self._recorded_for.get(new, old) != old:
                return False
        for old, new in names:
            self._sent_for[old], self._recorded_for[new] = new, old
            if old != new:
                self._values[old] = new
        self._note(chain(zip(recorded.ids, sent.ids, strict=True), zip(recorded.times, sent.times, strict=True)))
        return True

    def _note(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values.update([(old, new) for old, new in pairs if old != new and is_placeholder(old)])
