"""How much a JSON Schema may ask of the library for each byte of a value."""

from collections.abc import Iterator
from typing import Any

from attestd.checks.schema_shape import has_inner_base, objects, referenced
from attestd.wire.limits import MAX_WORK_IN_PLACE

# For a keyword on which the library takes more than linear time: uniqueItems compares each pair of long integers,
# and multipleOf works with exact fractions.
STEEP_PARTS = 2000
# Heavy on any value.
UNBOUNDED_PARTS = MAX_WORK_IN_PLACE + 1
# The deepest value for which the ways through recursive references are counted.
COUNTED_DEPTH = 32
# Explaining a fault follows every way through the references, on the native stack.
_MOST_REFERENCED_PARTS = 5000
_MOST_COUNTS = 20_000

# Keywords whose subschemas apply to the value itself, then those that apply to its members.
_BESIDE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_BESIDE_BY_NAME = ("dependentSchemas", "dependencies")
_BELOW = ("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames")


class _Uncountable(Exception):
    pass


class Work:
    def __init__(self, schema: Any, text: bytes) -> None:
        self._schema = schema
        self._counts: dict[tuple[int, int], int] = {}
        self._least = STEEP_PARTS * (b'"uniqueItems"' in text or b'"multipleOf"' in text)
        # Whether `parts_at` can exceed `least_parts`.
        self.grows_with_depth = False
        # Each level of an `unevaluated` keyword validates the levels inside it again.
        if b'"unevaluated' in text or b'"$dynamicRef"' in text or b'"$recursiveRef"' in text:
            self.least_parts = UNBOUNDED_PARTS
        elif b'"$ref"' not in text:
            own = sum(_own_parts(node) for _, node in objects(schema)) if b'"pattern' in text else 0
            self.least_parts = max(self._least, own)
        elif has_inner_base(schema):
            self.least_parts = UNBOUNDED_PARTS
        else:
            deepest = self.parts_at(COUNTED_DEPTH)
            self.least_parts = self._least if self.grows_with_depth else deepest

    def parts_at(self, depth: int) -> int:
        """The most rules that one place can meet, in a value nested that deep."""
        try:
            parts = self._count(self._schema, depth) if depth <= COUNTED_DEPTH else UNBOUNDED_PARTS
        except (_Uncountable, RecursionError):
            parts = UNBOUNDED_PARTS
        return max(self._least, parts) if parts <= _MOST_REFERENCED_PARTS else UNBOUNDED_PARTS

    def _count(self, node: Any, depth: int) -> int:
        if not isinstance(node, dict):
            return 1
        if (known := self._counts.get((id(node), depth))) is not None:
            return known
        beside = [*_listed(node, _BESIDE), *_named(node, _BESIDE_BY_NAME)]
        if "$ref" in node:
            beside.append(referenced(self._schema, node))
        if ("$ref" in node and beside[-1] is None) or len(self._counts) > _MOST_COUNTS:
            raise _Uncountable
        parts = _own_parts(node) + sum([self._count(each, depth) for each in beside])
        below, properties = (
            [*_listed(node, _BELOW), *_named(node, ["patternProperties"])],
            [*_named(node, ["properties"])],
        )
        if depth:
            parts += sum([self._count(each, depth - 1) for each in below])
            parts += max([self._count(each, depth - 1) for each in properties], default=0)  # a member meets one
        elif below or properties:
            self.grows_with_depth = True
        self._counts[id(node), depth] = parts
        return parts


def _listed(node: dict[str, Any], keywords: tuple[str, ...]) -> Iterator[Any]:
    for keyword in filter(node.__contains__, keywords):
        yield from node[keyword] if isinstance(node[keyword], list) else [node[keyword]]


def _named(node: dict[str, Any], keywords: tuple[str, ...] | list[str]) -> Iterator[Any]:
    for keyword in keywords:
        yield from node[keyword].values() if isinstance(node.get(keyword), dict) else ()


def _own_parts(node: dict[str, Any]) -> int:
    """Each character of a pattern can be a state that every byte of the text is tried in."""
    patterns = [node.get("pattern"), *(keyed if isinstance(keyed := node.get("patternProperties"), dict) else ())]
    items = sum(len(member) for member in node.values() if isinstance(member, list))
    return len(node) + items + sum(len(pattern) for pattern in patterns if isinstance(pattern, str))
