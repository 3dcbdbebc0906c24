"""Finding one's way in a JSON Schema: its objects, its references, and those that never end."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from attestd.wire.display import clip

UNIONS = ("anyOf", "oneOf")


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


def has_inner_base(schema: Any) -> bool:
    """Whether "#" may mean something else in a part of it."""
    nodes = dict(objects(schema))
    has_draft_4 = any(isinstance(draft := node.get("$schema"), str) and "draft-04" in draft for node in nodes.values())
    keys = ("$id", "id") if has_draft_4 else ("$id",)
    return any(pointer and isinstance(node.get(key), str) for pointer, node in nodes.items() for key in keys)


def refuse_endless_refs(schema: object) -> None:
    """The library passes any value under a $ref that leads back to itself without going deeper into the value."""
    if has_inner_base(schema):
        return
    graph: TopologicalSorter[str] = TopologicalSorter()
    for pointer, node in objects(schema):
        if isinstance(ref := node.get("$ref"), str) and ref.startswith("#"):
            graph.add(pointer, ref[1:])
        for name in ("allOf", *UNIONS):
            if isinstance(branches := node.get(name), list):
                graph.add(pointer, *(f"{pointer}/{name}/{index}" for index in range(len(branches))))
        # In a map of names such as `properties`, "not" is a name, but nothing leads to the map itself.
        graph.add(pointer, f"{pointer}/not", f"{pointer}/if")
        if "if" in node:
            graph.add(pointer, f"{pointer}/then", f"{pointer}/else")
    try:
        graph.prepare()
    except CycleError as error:
        raise ValueError(f"a $ref leads from #{clip(error.args[1][0], 100)} straight back to it") from None
