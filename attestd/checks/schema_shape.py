"""Finding one's way in a JSON Schema: its objects, its subschemas and its plain references."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

UNIONS = ("anyOf", "oneOf")
# The keywords whose subschemas apply to the value itself; then all that hold subschemas.
IN_PLACE = ("allOf", *UNIONS, "not", "if", "then", "else", "dependentSchemas", "dependencies")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
WITH_SUBSCHEMAS = (
    *dict.fromkeys((*IN_PLACE, *_BY_NAME)),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
)


def objects(value: Any, pointer: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Every object inside a JSON value, with its JSON Pointer."""
    if isinstance(value, dict):
        yield pointer, value
        for key, member in value.items():
            yield from objects(member, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects(item, f"{pointer}/{index}")


def at(value: Any, keys: Iterable[str | int]) -> Any:
    """None if there is nothing there."""
    try:
        for key in keys:
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return value


def referenced(schema: Any, node: Any) -> Any:
    """What the node's $ref names, if that is a plain pointer into `schema`."""
    if not (isinstance(node, dict) and isinstance(ref := node.get("$ref"), str) and f"{ref}/".startswith("#/")):
        return None
    return at(schema, [key.replace("~1", "/").replace("~0", "~") for key in unquote(ref).split("/")[1:]])


def subschemas(node: dict[str, Any], keywords: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The schemas directly under these keywords, each with its JSON Pointer from `node`."""
    for keyword in filter(node.__contains__, keywords):
        value = node[keyword]
        found: Iterable[tuple[str | int | None, Any]] = [(None, value)]
        if isinstance(value, list):
            found = enumerate(value)
        elif isinstance(value, dict) and keyword in _BY_NAME:
            found = value.items()
        for key, schema in found:
            if isinstance(schema, dict):
                yield f"/{keyword}" if key is None else f"/{keyword}/{key}", schema
