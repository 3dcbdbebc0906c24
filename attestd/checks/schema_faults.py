"""Says where and why a value breaks a JSON Schema."""

from collections.abc import Callable, Hashable
from typing import Any

import jsonschema_rs
from msgspec import Struct

from attestd.checks.schema_shape import UNIONS, at, objects, referenced
from attestd.once import once
from attestd.wire.limits import MAX_NESTING
from attestd.wire.values import encode, identity

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


class Violation(Struct):
    keys: list[str | int]
    instance: Any
    message: str
    rule: str


class Keyword:
    """A keyword of ours, in the form that the library wants."""

    def __init__(self, holds: Callable[[Any], bool], complaint: str) -> None:
        self._holds = holds
        self._complaint = complaint

    def validate(self, instance: Any) -> None:
        if not self._holds(instance):
            raise ValueError(self._complaint)


class Explainer:
    """The library explains every fault in every branch of a union, which can take exponential time. This does not."""

    def __init__(self, schema: Any, validator: Any, options: dict[str, Any]) -> None:
        self._schema = schema
        self._options = options
        # By value, since the library hands the branches back with their keys in an order of its own.
        self._unions: dict[Hashable, str] = {
            identity(node[name]): f"#{pointer}/{name}"
            for pointer, node in objects(schema)
            for name in UNIONS
            if isinstance(node.get(name), list)
        }
        self._whole = self._explaining["#"] if self._unions else validator

    def explain(self, instance: Any) -> Violation:
        violation = Violation([], instance, "the value is not valid", "schema")
        validator = self._whole
        for _ in range(MAX_NESTING):
            try:
                validator.validate(violation.instance)
                break
            except jsonschema_rs.ValidationError as error:
                quoted, path = encode(error.instance).decode(), error.schema_path
                message = error.message.replace(quoted, "the value", 1) if len(quoted) > 80 else error.message
                rule = at(self._schema, path)
                shown = "schema/" + "/".join(map(str, path)) + ("" if rule is None else f": {encode(rule).decode()}")
                violation = Violation([*violation.keys, *error.instance_path], error.instance, message, shown)
            # Under an optional or a tagged union, the fault lies in the one branch that the value was meant for.
            if not (path and path[-1] in UNIONS and isinstance(rule, list)):
                break
            meant = [index for index, branch in enumerate(rule) if self._may_be_meant(branch, violation.instance)]
            if len(meant) != 1 or (union := self._unions.get(identity(rule))) is None:
                break
            validator = self._explaining[f"{union}/{meant[0]}"]
        return violation

    def _may_be_meant(self, branch: Any, value: Any) -> bool:
        branch = referenced(self._schema, branch) or branch
        if not isinstance(branch, dict):
            return branch is True
        kinds = [_TYPES[type(value)]] if type(value) in _TYPES else ["number", "integer"]
        if "type" in branch and not any(kind in branch["type"] for kind in kinds):
            return False
        members = branch.get("properties") if isinstance(value, dict) else None
        return not isinstance(members, dict) or all(
            _is_its_tag(members[key], value[key]) for key in members.keys() & value
        )

    @once
    def _deciding(self) -> Any:
        return jsonschema_rs.validator_map_for(self._schema, **self._options)

    @once
    def _explaining(self) -> Any:
        def union(enough: Callable[[int], bool], complaint: str) -> Callable[..., Keyword]:
            def keyword(_parent: Any, branches: list[Any], _path: Any) -> Keyword:
                base = self._unions.get(identity(branches))
                return Keyword(lambda value: not base or enough(self._matching(base, len(branches), value)), complaint)

            return keyword

        keywords = self._options["keywords"] | {
            "anyOf": union(lambda count: count >= 1, "the value fits none of the anyOf alternatives"),
            "oneOf": union(lambda count: count == 1, "the value does not fit exactly one of the oneOf alternatives"),
        }
        return jsonschema_rs.validator_map_for(self._schema, **self._options | {"keywords": keywords})

    def _matching(self, union_pointer: str, branches: int, value: Any) -> int:
        return sum(self._deciding[f"{union_pointer}/{index}"].is_valid(value) for index in range(branches))


def _is_its_tag(rules: Any, value: Any) -> bool:
    """True too if the rules ask for no one value."""
    wanted = ([rules["const"]] if "const" in rules else rules.get("enum")) if isinstance(rules, dict) else None
    return not isinstance(wanted, list) or len(wanted) != 1 or wanted[0] == value
