"""What the shape of a JSON Schema says about running it: whether it ends, and how long it may take."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from attestd.wire.display import clip
from attestd.wire.limits import MAX_WORK_IN_PLACE

UNIONS = ("anyOf", "oneOf")
# What a schema counts for if the library takes more than linear time on one of its keywords: uniqueItems compares
# each pair of long integers, and multipleOf works with exact fractions.
STEEP_PARTS = 2000
# Heavy on any value. Each level of an `unevaluated` keyword validates the levels inside it again, and explaining a
# fault follows every way through the references, on the native stack.
UNBOUNDED_PARTS = MAX_WORK_IN_PLACE + 1
_MOST_REFERENCED_PARTS = 5000
_DEFINITIONS = ("/$defs", "/definitions")


def objects(value: Any, pointer: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Every object inside a JSON value, with its JSON Pointer."""
    if isinstance(value, dict):
        yield pointer, value
        for key, member in value.items():
            yield from objects(member, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects(item, f"{pointer}/{index}")


def least_parts(schema: object, text: bytes) -> int:
    """What the schema counts for, however short its `text` is."""
    if b'"unevaluated' in text or b'"$dynamicRef"' in text or b'"$recursiveRef"' in text:
        return UNBOUNDED_PARTS
    least = STEEP_PARTS * (b'"uniqueItems"' in text or b'"multipleOf"' in text)
    if b'"$ref"' in text:
        parts = _parts_with_refs_written_out(dict(objects(schema)))
        return max(least, parts) if parts <= _MOST_REFERENCED_PARTS else UNBOUNDED_PARTS
    return max(least, sum(_own_parts(node) for _, node in objects(schema))) if b'"pattern' in text else least


def _own_parts(node: dict[str, Any]) -> int:
    patterns = [node.get("pattern"), *(keyed if isinstance(keyed := node.get("patternProperties"), dict) else ())]
    items = sum(len(member) for member in node.values() if isinstance(member, list))
    return len(node) + items + sum(len(pattern) for pattern in patterns if isinstance(pattern, str))


def _parts_with_refs_written_out(nodes: dict[str, dict[str, Any]]) -> int:
    if _has_inner_id(nodes):
        return UNBOUNDED_PARTS
    below: dict[str, list[str]] = {pointer: [] for pointer in nodes}
    for pointer, node in nodes.items():
        if pointer and pointer not in _DEFINITIONS:
            parent = pointer.rpartition("/")[0]
            while parent not in nodes:
                parent = parent.rpartition("/")[0]
            below[parent].append(pointer)
        if isinstance(ref := node.get("$ref"), str):
            if not ref.startswith("#") or (target := unquote(ref[1:])) not in nodes:
                return UNBOUNDED_PARTS
            below[pointer].append(target)
    parts: dict[str, int] = {}
    try:
        for pointer in TopologicalSorter(below).static_order():
            parts[pointer] = min(
                _own_parts(nodes[pointer]) + sum(map(parts.__getitem__, below[pointer])), UNBOUNDED_PARTS
            )
    except CycleError:
        return UNBOUNDED_PARTS
    return parts[""]


def _has_inner_id(nodes: dict[str, dict[str, Any]]) -> bool:
    """One changes what "#" means."""
    key = "id" if "draft-04" in str(nodes[""].get("$schema")) else "$id"
    return any(pointer and isinstance(node.get(key), str) for pointer, node in nodes.items())


def refuse_endless_refs(schema: object) -> None:
    """The library passes any value under a $ref that leads back to itself without going deeper into the value."""
    nodes = dict(objects(schema))
    if _has_inner_id(nodes):
        return
    graph: TopologicalSorter[str] = TopologicalSorter()
    for pointer, node in nodes.items():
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
