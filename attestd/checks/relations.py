"""Which resources of a world refer to each other, going by the names of their fields."""

from collections.abc import Mapping, Sequence
from typing import Any

from attestd.wire.values import identity


def related_resource(state: Mapping[str, Sequence[Mapping[str, Any]]], resource: str, key: str) -> str | None:
    """The resource that the field `key` of `resource` refers to: `order_id` leads to `order` or `orders`.

    It has to have records, each with a value of its own in `key`.
    """
    stem = key.removesuffix("_id")
    names = [stem, f"{stem}s", f"{stem}es", *[f"{stem[:-1]}ies"] * stem.endswith("y")]
    for name in names if stem != key else ():
        records = state.get(name) or ()
        values = {identity(record[key]) for record in records if record.get(key) is not None}
        if name != resource and records and len(values) == len(records):
            return name
    return None
