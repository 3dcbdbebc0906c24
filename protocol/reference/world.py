"""Each key of a world's file: its meaning from the definition, and what it may hold from the reader's rules."""

from collections.abc import Iterator

from attestd.world.definition import Definition, Fault, Resource
from attestd.world.reading import FAULT_KEYS, RESOURCE_KEYS, WORLD_KEYS
from protocol.reference.source import field_text, plain, table

_PARTS = {"Definition": (Definition, WORLD_KEYS), "Resource": (Resource, RESOURCE_KEYS), "Fault": (Fault, FAULT_KEYS)}


def keys(part: str) -> Iterator[str]:
    model, rules = _PARTS[part]
    rows = []
    for key, rule in rules.items():
        # A definition does not keep the version, since there is only one.
        meaning = "The version of this format." if key == "world_version" else field_text(model, key)
        rows.append([f"`{key}`" + " (required)" * rule.is_required, plain(rule.wanted), meaning])
    yield table(["Key", "Must be", "Meaning"], rows)
