"""JSON Schema ignores a keyword that it does not know, so a slip would switch a rule off. This refuses such slips."""

from typing import Any

from attestd.checks.schema_shape import WITH_SUBSCHEMAS, subschemas
from attestd.checks.text import edit_distance
from attestd.wire.display import clip, listing

# Keywords that came after each old draft, which ignores them.
_AFTER_7 = {
    *("prefixItems", "dependentRequired", "dependentSchemas", "minContains", "maxContains"),
    *("unevaluatedItems", "unevaluatedProperties", "$dynamicRef"),
}
_IGNORED_BY = {
    "draft-04": _AFTER_7 | {"if", "then", "else", "const", "contains", "propertyNames"},
    "draft-06": _AFTER_7 | {"if", "then", "else"},
    "draft-07": _AFTER_7,
    "2019-09": {"prefixItems", "$dynamicRef"},
}
_KEYWORDS = frozenset(
    {
        *WITH_SUBSCHEMAS,
        *_AFTER_7,
        *("type", "enum", "const", "required", "format", "pattern", "multipleOf", "uniqueItems"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
        *("minItems", "maxItems", "minProperties", "maxProperties"),
        *("$schema", "$id", "id", "$ref", "$anchor", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor"),
        *("$vocabulary", "$comment", "title", "description", "default", "examples", "deprecated"),
        *("readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
        # OpenAPI's, which schema generators emit.
        *("example", "nullable", "discriminator", "externalDocs", "xml"),
    }
)
_MOST_EDITS = 2


def refuse_ignored_keywords(schema: Any, pointer: str = "#", draft: str = "", *, deep: bool = True) -> None:
    """Raises ValueError. Members that start with `x-`, or are like no keyword, are the user's own notes."""
    if not isinstance(schema, dict):
        return
    if isinstance(stated := schema.get("$schema"), str):
        draft = next((name for name in _IGNORED_BY if name in stated), "")
    if unknown := [key for key in schema if key not in _KEYWORDS and not key.startswith("x-")]:
        for key in unknown:
            if meant := _nearest_keyword(key):
                raise ValueError(f"unknown keyword {key!r} at {clip(pointer, 100)} (did you mean {meant!r}?)")
        if _KEYWORDS.isdisjoint(schema):
            members = clip(listing(unknown, most=3), 100)
            raise ValueError(
                f"{clip(pointer, 100)} has no keyword, so it allows anything; put {members} under properties"
            )
    if draft and (ignored := sorted(_IGNORED_BY[draft] & schema.keys())):
        raise ValueError(f"{draft} ignores {ignored[0]!r} at {clip(pointer, 100)}; name a later draft in $schema")
    for place, inner in subschemas(schema, WITH_SUBSCHEMAS) if deep else ():
        refuse_ignored_keywords(inner, pointer + place, draft)


def _nearest_keyword(key: str) -> str | None:
    rivals = [keyword for keyword in _KEYWORDS if abs(len(keyword) - len(key)) <= _MOST_EDITS]
    edits, nearest = min(
        ((edit_distance(key.lower(), keyword.lower()), keyword) for keyword in rivals), default=(0, None)
    )
    return nearest if edits <= _MOST_EDITS else None
