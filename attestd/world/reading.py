"""Reads a world's file, and reports all of its problems at once.

The tables give each key a rule. A member that breaks its rule is reported and then treated as unknown, so the rules
that compare members still run on the others, and one slip causes one message.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from attestd.documents import Document, parse_document
from attestd.files import FileProblem, read_bytes, text_of
from attestd.wire.display import clip, did_you_mean, printable
from attestd.world.definition import MAX_DELAY_MS, ROUTES, WRITING_ROUTES, Definition, fields_in, shape_of
from attestd.world.values import MAX_DEPTH, MAX_NUMBER, normalized, to_json

MAX_FILE_BYTES = 256 * 1024
MAX_RESOURCES = 32
MAX_FILTERS = 16
MAX_IGNORED = 64
# Finding the nearest key is slow, and nobody reads further.
_MOST_SUGGESTIONS = 100
_FIELD = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
_QUERY_NAME = r"[A-Za-z_$][A-Za-z0-9_.:\[\]-]{0,63}"
_SEGMENT = r"/[a-z0-9][A-Za-z0-9._-]{0,63}"

is_field_name = re.compile(_FIELD).fullmatch
is_query_name = re.compile(_QUERY_NAME).fullmatch

Keys = tuple[str | int, ...]


class _Rule(NamedTuple):
    holds: Callable[[Any], object]
    # Completes "must be …".
    wanted: str
    is_required: bool = False

    @property
    def required(self) -> "_Rule":
        return self._replace(is_required=True)


def _text(pattern: str, wanted: str) -> _Rule:
    return _Rule(lambda value: type(value) is str and re.fullmatch(pattern, value), wanted)


def _whole(least: int, most: int = MAX_NUMBER) -> _Rule:
    return _Rule(
        lambda value: type(value) in (int, float) and least <= value <= most and value == int(value),
        f"a whole number from {least} to {most}",
    )


def _one_of(*choices: object) -> _Rule:
    return _Rule(lambda value: type(value) is not bool and value in choices, " or ".join(map(str, choices)))


def _sized(kind: type[list[Any] | dict[Any, Any]], least: int, most: int, of: str) -> _Rule:
    return _Rule(
        lambda value: isinstance(value, kind) and least <= len(value) <= most,
        f"{'a list' if kind is list else 'an object'} of {f'{least} to' if least else 'at most'} {most} {of}",
    )


_OBJECT = _Rule(lambda value: type(value) is dict, "an object")
_NAME = _text(r"[a-z][a-z0-9_]{0,31}", "a name of up to 32 small letters, digits and _ that starts with a letter")
_FIELD_NAME = _text(_FIELD, "a field's name of up to 64 letters, digits and _ that starts with no digit")
_ID = _text(r"[A-Za-z0-9._~-]{1,128}", "a string of 1 to 128 letters, digits and ._~- (put a number in quotes)")
_VARIABLE = _text(r"[A-Z][A-Z0-9_]{0,63}", "a variable's name in capitals, such as SHOP_URL")
WORLD_KEYS = {
    "world_version": _one_of(1).required,
    "base_url_env": _VARIABLE.required,
    "mcp_url_env": _VARIABLE,
    "seed": _whole(0),
    "resources": _sized(dict, 1, MAX_RESOURCES, "resources").required,
    "faults": _sized(list, 0, 64, "faults"),
}
RESOURCE_KEYS = {
    "path": _text(
        rf"(?=/[a-z]){_SEGMENT}(?:(?:/\{{{_FIELD}\}}){{0,3}}{_SEGMENT}){{0,7}}",
        "a path such as /orders or /orders/{order_id}/refunds",
    ).required,
    "routes": _sized(list, 1, len(ROUTES), "routes").required,
    "id_field": _FIELD_NAME,
    "id_format": _text(r"[A-Za-z0-9._-]{0,32}%0?(?:[1-9][0-9]?)?d[A-Za-z0-9._-]{0,32}", "a format such as R-%03d"),
    "filters": _sized(list, 0, MAX_FILTERS, "fields"),
    "paging": _OBJECT,
    "sorting": _OBJECT,
    "ignored": _sized(list, 0, MAX_IGNORED, "query parameters"),
    "idempotency": _OBJECT,
    "seed": _sized(list, 0, 1000, "records"),
    "schema": _OBJECT,
}
_PARAMETER = _text(_QUERY_NAME, "a query parameter's name, such as limit")
_LIST_OPTIONS = {
    "paging": dict.fromkeys(("size", "page", "offset", "cursor"), _PARAMETER) | {"next": _FIELD_NAME},
    "sorting": dict.fromkeys(("by", "order"), _PARAMETER),
}
_IDEMPOTENCY = {
    "header": _text(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "a header's name, such as Idempotency-Key").required,
    "field": _FIELD_NAME.required,
}
_NEEDED_ROUTES = {key: ["list"] for key in ("filters", "paging", "sorting", "ignored")} | {
    "idempotency": ["create"],
    "schema": ["create", "update"],
}
FAULT_KEYS = {
    "resource": _NAME.required,
    "route": _one_of(*ROUTES).required,
    "fault": _one_of(429, 500, "timeout_after_commit", "slow").required,
    "on_requests": _sized(list, 1, 1000, "request numbers"),
    "probability": _Rule(lambda value: type(value) in (int, float) and 0 < value <= 1, "above 0 and at most 1"),
    "id": _text(r"(?s).{0,128}", "a string of up to 128 characters"),
    "retry_after": _whole(0, 86_400),
    "delay_ms": _whole(1, MAX_DELAY_MS),
}


def read_definition(path: Path) -> Definition:
    """Raises FileProblem, with a line of text for each problem."""
    content = read_bytes(path, MAX_FILE_BYTES)
    return parse_definition(text_of(content, path), path)


@lru_cache(maxsize=32)  # a suite starts the same few worlds again and again, and YAML is slow to read
def parse_definition(text: str, path: Path) -> Definition:
    """`path` names the text in messages, and its suffix says whether it is JSON. Raises FileProblem."""
    document = parse_document(text, path)
    if problems := _Checker(document).problems():
        raise FileProblem("\n".join(problems))
    value = normalized(document.value)
    # Aliases can make a short file stand for much more.
    if len(content := to_json(value)) > 4 * MAX_FILE_BYTES:
        raise FileProblem(f"{path}: is over the limit of 1 MiB once its aliases are written out")
    return msgspec.convert(value | {"sha256": sha256(content).hexdigest()}, Definition)


class _Checker:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._found: dict[Keys, str] = {}

    def problems(self) -> list[str]:
        document = self._document
        for keys in document.unquoted_dates():
            self._note(keys, "is a date without quotes; put it in quotes")
        self._check_json((), document.value)
        self._check_world(document.value)
        located = sorted(
            ((document.line_of(keys) or 0, keys, message) for keys, message in self._found.items()),
            key=lambda each: each[0],
        )
        return [
            printable(f"{document.path}{f':{line}' * bool(line)}: {_pointer(keys)}: {message}{document.hint}")
            for line, keys, message in located
        ]

    def _note(self, keys: Keys, message: str) -> None:
        self._found.setdefault(tuple(map(str, keys)), message)

    def _keeps(self, keys: Keys, value: Any, rule: _Rule) -> bool:
        if not (holds := bool(rule.holds(value))):
            found = "" if isinstance(value, dict | list) else f", not {clip(repr(value), 60)}"
            self._note(keys, f"must be {rule.wanted}{', not empty' if value is None else found}")
        return holds

    def _members(self, keys: Keys, value: Any, rules: Mapping[str, _Rule]) -> dict[str, Any]:
        """Those that keep their rule. The others are there as None."""
        if not self._keeps(keys, value, _OBJECT):
            return {}
        for key in value.keys() - rules.keys():
            hint = did_you_mean(str(key), rules) if len(self._found) < _MOST_SUGGESTIONS else ""
            self._note((*keys, key), f"unknown key{hint}")
        members = {}
        for key, rule in rules.items():
            if key in value:
                members[key] = value[key] if self._keeps((*keys, key), value[key], rule) else None
            elif rule.is_required:
                self._note((*keys, key), "is required")
        return members

    def _distinct(self, keys: Keys, values: list[Any] | None, rule: _Rule) -> bool:
        """Whether all of them keep the rule."""
        seen, all_keep = set(), values is not None
        for index, value in enumerate(values or ()):
            if not self._keeps((*keys, index), value, rule):
                all_keep = False
            elif value in seen:
                self._note((*keys, index), f"repeats {value!r}")
            else:
                seen.add(value)
        return all_keep

    def _check_json(self, keys: Keys, value: Any) -> None:
        if len(keys) > MAX_DEPTH:
            self._note(keys[:8], f"is nested over {MAX_DEPTH} levels deep")
        elif type(value) is dict:
            for key, member in value.items():
                if type(key) is not str:
                    self._note((*keys, key), "is a key that is not a string; put it in quotes")
                self._check_json((*keys, key), member)
        elif type(value) is list:
            for index, item in enumerate(value):
                self._check_json((*keys, index), item)
        elif type(value) in (int, float):
            if not abs(value) <= MAX_NUMBER:
                self._note(keys, f"must be a finite number within ±{MAX_NUMBER}")
        elif not (value is None or type(value) in (str, bool)):
            self._note(keys, "must be a JSON value, not binary data, a set or pairs")

    def _check_world(self, value: Any) -> None:
        world = self._members((), value, WORLD_KEYS)
        if world.get("mcp_url_env") and world["mcp_url_env"] == world.get("base_url_env"):
            self._note(("mcp_url_env",), "must differ from base_url_env")
        routes: dict[str, list[str] | None] = {}
        paths: dict[tuple[str, ...], str] = {}
        for name, given in (world.get("resources") or {}).items():
            keys = ("resources", name)
            self._keeps(keys, name, _NAME)
            resource = self._members(keys, given, RESOURCE_KEYS)
            is_known = self._distinct((*keys, "routes"), resource.get("routes"), _one_of(*ROUTES))
            routes[name] = resource["routes"] if is_known else None
            self._check_resource(keys, resource, routes[name] or list(ROUTES))
            if (path := resource.get("path")) and (first := paths.setdefault(shape_of(path), name)) != name:
                self._note((*keys, "path"), f"is the path of {first} already")
        for index, given in enumerate(world.get("faults") or ()):
            if fault := self._members(("faults", index), given, FAULT_KEYS):
                self._check_fault(("faults", index), fault, routes)

    def _check_resource(self, keys: Keys, resource: dict[str, Any], routes: list[str]) -> None:
        self._distinct((*keys, "filters"), resource.get("filters"), _FIELD_NAME)
        self._check_list_options(keys, resource)
        for key, needed in _NEEDED_ROUTES.items():
            if resource.get(key) and set(needed).isdisjoint(routes):
                self._note((*keys, key), f"needs the route {' or '.join(needed)}")
        id_field, in_path = resource.get("id_field", "id"), fields_in(resource.get("path") or "")
        if len({id_field, *in_path}) <= len(in_path):
            self._note((*keys, "path"), f"needs a different field in each {{…}}, and not the id field {id_field}")
        if resource.get("idempotency") is not None:
            field = self._members((*keys, "idempotency"), resource["idempotency"], _IDEMPOTENCY).get("field")
            if field and field in (id_field, *in_path):
                self._note((*keys, "idempotency", "field"), "must not be the id field or a field of the path")
        in_schema = (*map(str, keys), "schema")
        if resource.get("schema") is not None and all(found[:3] != in_schema for found in self._found):
            from attestd.checks.json_schema import JsonSchema  # slow to import, and most worlds do without

            try:
                JsonSchema(resource["schema"])
            except (ValueError, TypeError, RecursionError) as error:
                self._note((*keys, "schema"), str(error))
        ids = set()
        for index, record in enumerate(resource.get("seed") or ()):
            place = (*keys, "seed", index)
            for field in filter(None, [id_field, *in_path]) if self._keeps(place, record, _OBJECT) else ():
                if field not in record:
                    self._note((*place, field), "is required")
                elif self._keeps((*place, field), record[field], _ID) and field == id_field:
                    if record[field] in ids:
                        self._note((*place, field), f"repeats {record[field]!r}")
                    ids.add(record[field])

    def _check_list_options(self, keys: Keys, resource: dict[str, Any]) -> None:
        named: dict[Keys, Any] = {}
        for option, rules in _LIST_OPTIONS.items():
            if resource.get(option) is not None:
                members = self._members((*keys, option), resource[option], rules)
                named |= {(option, key): name for key, name in members.items()}
        if reply_key := named.pop(("paging", "next"), None):
            if ("paging", "cursor") not in named:
                self._note((*keys, "paging", "next"), "goes only with cursor")
            elif reply_key == keys[-1]:
                self._note((*keys, "paging", "next"), "must differ from the resource's name")
        if self._distinct((*keys, "ignored"), resource.get("ignored"), _PARAMETER):
            named |= {("ignored", index): name for index, name in enumerate(resource["ignored"])}
        taken = [*(resource.get("filters") or ())]
        for place, name in named.items():
            if name and name in taken:
                self._note((*keys, *place), f"{name} is a filter or a paging parameter already")
            taken.append(name)

    def _check_fault(self, keys: Keys, fault: dict[str, Any], routes: dict[str, list[str] | None]) -> None:
        name, route, kind = fault.get("resource"), fault.get("route"), fault.get("fault")
        if name and routes and name not in routes:
            self._note((*keys, "resource"), f"is not a resource{did_you_mean(name, map(str, routes))}")
        elif name and route and route not in (routes.get(name) or ROUTES):
            self._note((*keys, "route"), f"is not among the routes of {name}")
        if kind == "timeout_after_commit" and route and route not in WRITING_ROUTES:
            self._note((*keys, "fault"), "needs a route that writes: create, update or delete")
        if ("on_requests" in fault) == ("probability" in fault):
            self._note(keys, "needs either on_requests or probability")
        self._distinct((*keys, "on_requests"), fault.get("on_requests"), _whole(1))
        for key, owner in (("retry_after", 429), ("delay_ms", "slow")):
            if key in fault and kind not in (None, owner):
                self._note((*keys, key), f"goes only with the fault {owner}")
        if kind == "slow" and "delay_ms" not in fault:
            self._note((*keys, "delay_ms"), "is required")


def _pointer(keys: Keys) -> str:
    return "/" + "/".join(clip(str(key), 80).replace("~", "~0").replace("/", "~1") for key in keys)
