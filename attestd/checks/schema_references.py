"""Refuses a reference that leads back to itself without going deeper into the value. The library passes such a one."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, lookup_recursive_ref, specification_with

from attestd.checks.schema_keywords import refuse_ignored_keywords
from attestd.checks.schema_shape import IN_PLACE, WITH_SUBSCHEMAS, objects, subschemas
from attestd.wire.display import clip


def refuse_endless_references(schema: Any) -> None:
    """For a schema that compiles. Raises ValueError, also for a slip in a part that only a reference reaches."""
    draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    root = draft.create_resource(schema)
    base = root.id() or ""
    registry: Registry[Any] = Registry().with_resource(base, root).crawl()
    pointers = {id(node): f"#{pointer}" for pointer, node in objects(schema)}
    # Each schema leads to those that apply to the same value, so a cycle in this graph never ends.
    graph: TopologicalSorter[int] = TopologicalSorter()
    waiting, reached = [(schema, registry.resolver(base))], set()
    while waiting:
        node, resolver = waiting.pop()
        if id(node) in reached or not isinstance(node, dict):
            continue
        reached.add(id(node))
        refuse_ignored_keywords(node, pointers[id(node)], deep=False)
        for _, inner in subschemas(node, WITH_SUBSCHEMAS):
            waiting.append((inner, resolver.in_subresource(draft.detect(inner).create_resource(inner))))
        graph.add(id(node), *(id(inner) for _, inner in subschemas(node, IN_PLACE)))
        for keyword in filter(node.__contains__, ("$ref", "$dynamicRef", "$recursiveRef")):
            with suppress(Unresolvable):  # the drafts' own schemas, which the validator has built in
                found = lookup_recursive_ref(resolver) if keyword == "$recursiveRef" else resolver.lookup(node[keyword])
                graph.add(id(node), id(found.contents))
                waiting.append((found.contents, found.resolver))
    try:
        graph.prepare()
    except CycleError as error:
        raise ValueError(f"a $ref leads from {clip(pointers[error.args[1][0]], 100)} straight back to it") from None
