"""The OTLP/JSON encoding of spans."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from attestd.traces.records import decode_record
from attestd.wire.display import clip

MAX_ATTRIBUTE_DEPTH = 32
PARENT_IS_REMOTE = 0x200
# The reader of a tracing tool's export sets these attributes on a span that may lack calls.
GAP_CAUSE, GAP_REMEDY = "attestd.gap.cause", "attestd.gap.remedy"
# For a format that does not say which library made a span.
UNNAMED_LIBRARY = "unnamed"
T = TypeVar("T")

_IS_HEX = re.compile(r"[0-9a-fA-F]*\Z").match
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")


class _List(Struct, Generic[T], gc=False):
    values: list[T] | None = None


class _Value(Struct, rename="camel", gc=False):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: "_List[_Value] | None" = None
    kvlist_value: "_List[Attribute] | None" = None


class Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class Event(Struct, gc=False):
    name: str = ""
    attributes: list[Attribute] | None = None


class Status(Struct, gc=False):
    code: int | str | None = None
    message: str | None = None


class Span(Struct, rename="camel", gc=False):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    flags: int = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: list[Attribute] | None = None
    dropped_attributes_count: int = 0
    events: list[Event] | None = None
    status: Status | None = None
    # The name of its instrumentation scope. A client's adapter sets it, or else `read_export` copies it here.
    library: str = ""

    def __post_init__(self) -> None:
        self.trace_id, self.span_id = hex_id(self.trace_id), hex_id(self.span_id)
        parent = hex_id(self.parent_span_id or "")
        self.parent_span_id = parent if parent.strip("0") else None

    @property
    def failed(self) -> bool:
        return self.status is not None and self.status.code in _ERROR_CODES

    @property
    def parent_is_remote(self) -> bool:
        return bool(self.flags & PARENT_IS_REMOTE)


class Scope(Struct, gc=False):
    name: str | None = None


class ScopeSpans(Struct, Generic[T], gc=False):
    scope: Scope | None = None
    spans: list[T] | None = None


class _ResourceSpans(Struct, Generic[T], rename="camel", gc=False):
    scope_spans: list[ScopeSpans[T]] | None = None


class Export(Struct, Generic[T], rename="camel", gc=False):
    resource_spans: list[_ResourceSpans[T]]

    def scopes(self) -> list[ScopeSpans[T]]:
        return [scope for resource in self.resource_spans for scope in resource.scope_spans or ()]


# Not strict, since protobuf's JSON writes 64-bit numbers as strings.
_EXPORT = msgspec.json.Decoder(Export[Span], strict=False)
EXPECTED = "an OTLP/JSON export of spans"


def read_export(text: bytes) -> list[Span]:
    """Raises ValueError."""
    spans = []
    for group in decode_record(_EXPORT, text, EXPECTED).scopes():
        for span in group.spans or ():
            span.library = span.library or (group.scope and group.scope.name) or ""
            spans.append(span)
    return spans


def export_of(scopes: bytes) -> bytes:
    """An export around ScopeSpans that are joined by commas."""
    return b'{"resourceSpans":[{"scopeSpans":[%b]}]}' % scopes


def hex_id(given: str) -> str:
    """OTLP/JSON writes ids in hex, but protobuf's own JSON writer uses base64."""
    if _IS_HEX(given):
        return given.lower()
    with suppress(ValueError):
        if given.endswith("="):
            return b64decode(given, validate=True).hex()
    return given


def attributes_of(attributes: list[Attribute] | None, depth: int = 0) -> dict[str, Any]:
    return {attribute.key: _plain(attribute.value, attribute.key, depth) for attribute in attributes or ()}


def _plain(value: _Value | None, key: str, depth: int) -> Any:
    if value is None or value.string_value is not None:
        return value and value.string_value
    if depth >= MAX_ATTRIBUTE_DEPTH:
        raise ValueError(f"attribute {clip(key, 100)!r} is nested more than {MAX_ATTRIBUTE_DEPTH} deep")
    if value.array_value is not None:
        return [_plain(item, key, depth + 1) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return attributes_of(value.kvlist_value.values, depth + 1)
    scalars = (value.int_value, value.double_value, value.bool_value, value.bytes_value)
    return next((scalar for scalar in scalars if scalar is not None), None)


def write_attributes(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _written(value)} for key, value in attributes.items() if value is not None]


def _written(value: Any) -> dict[str, Any]:
    match value:
        case None:
            return {}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_written(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": write_attributes(value)}}
    return {"stringValue": str(value)}
