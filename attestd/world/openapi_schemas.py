"""Turns an OpenAPI 3.0 or 3.1 schema into a plain JSON Schema that stands alone."""

from collections.abc import Callable
from typing import Any

from attestd.world.references import References

_PLAIN = frozenset(
    [
        "type",
        "enum",
        "const",
        "description",
        "pattern",
        "minLength",
        "maxLength",
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minItems",
        "maxItems",
        "uniqueItems",
        "minContains",
        "maxContains",
        "minProperties",
        "maxProperties",
        "required",
        "dependentRequired",
    ]
)
_ONE = frozenset(
    ["items", "additionalProperties", "unevaluatedProperties", "propertyNames", "contains", "not", "if", "then", "else"]
)
_SEVERAL = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas"})
# References can make a short description stand for an endless schema.
_MOST_PARTS = 1000
_MOST_DEPTH = 12


class Inliner:
    """For one schema. `note` hears where it was cut short, and so allows any value."""

    def __init__(self, references: References, note: Callable[[str], None]) -> None:
        self._references, self._note = references, note
        self._room, self._cuts = _MOST_PARTS, 0

    def inline(self, given: Any, within: tuple[object, ...] = ()) -> Any:
        if isinstance(given, bool):
            return given
        reference = given.get("$ref") if isinstance(given, dict) else None
        self._room -= 1
        if self._room < 0 or len(within) > _MOST_DEPTH or (reference and reference in within):
            self._note("the parts that contain themselves, or lie too deep; any value is taken there")
            self._cuts += 1
            return {}
        source, within, cuts = self._references.follow(given), (*within, reference), self._cuts
        self._cuts += bool(reference) and not source
        schema: dict[str, Any] = {}
        for key, value in source.items():
            if key in _PLAIN:
                schema[key] = value
            elif key in _ONE:
                schema[key] = self.inline(value, within)
            elif key in _SEVERAL and isinstance(value, list):
                schema[key] = [self.inline(each, within) for each in value]
            elif key in _BY_NAME and isinstance(value, dict):
                schema[key] = {name: self.inline(each, within) for name, each in value.items()}
        if self._cuts > cuts:  # a part that allows anything would make these refuse good bodies
            schema = {"anyOf" if key == "oneOf" else key: it for key, it in schema.items() if key not in ("not", "if")}
        self._drop_read_only(source, schema)
        return _flattened(_without_openapi_3_0(source, schema))

    def _drop_read_only(self, source: dict[str, Any], schema: dict[str, Any]) -> None:
        """A request does not have to send them."""
        if "properties" in schema and isinstance(schema.get("required"), list):
            own = [name for name, each in source["properties"].items() if self._references.follow(each).get("readOnly")]
            schema["required"] = [name for name in schema["required"] if name not in own]


def _without_openapi_3_0(source: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if source.get("nullable") is not True:
        return schema
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint({"enum", *_SEVERAL}):
        return schema | {"type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}


def _flattened(schema: dict[str, Any]) -> dict[str, Any]:
    """An `allOf` of objects that only add fields becomes one object, whose fields can be seen."""
    if "allOf" not in schema:
        return schema
    parts = [*schema["allOf"], {key: value for key, value in schema.items() if key != "allOf"}]
    if not all(
        isinstance(part, dict)
        and part.keys() <= {"type", "description", "properties", "required"}
        and part.get("type", "object") == "object"
        and isinstance(part.get("required", []), list)
        for part in parts
    ):
        return schema
    properties: dict[str, Any] = {}
    for name, each in (pair for part in parts for pair in part.get("properties", {}).items()):
        properties[name] = {"allOf": [properties[name], each]} if name in properties else each
    required = dict.fromkeys(str(name) for part in parts for name in part.get("required", ()))
    return {"type": "object", "properties": properties, "required": [*required]}
