"""Jaeger's JSON: a download from its page, or an answer of its query API."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.tracing import Members, checked, first_item, span, split_with
from attestd.traces.records import Shape


class _Tag(Struct):
    key: str
    value: Any = None


class _Log(Struct):
    fields: list[_Tag] | None = None


class _Reference(Struct):
    kind: str = field(name="refType")
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")


class _Span(Struct, rename="camel"):
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    parent_id: str | None = field(name="parentSpanID", default=None)
    operation_name: str = ""
    references: list[_Reference] | None = None
    # In microseconds.
    start_time: int = 0
    duration: int = 0
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(Struct):
    spans: list[_Span]


def _recognises(shape: Shape) -> bool:
    return any("traceID" in each and "spans" in each for each in (shape, first_item(shape, "data")))


def _spans(value: Members) -> Iterator[Members]:
    for trace in checked(value.get("data", [value]), list[_Trace]):
        yield from map(_span, trace.spans)


def _span(given: _Span) -> Members:
    tags = _by_key(given.tags)
    # A link to another trace is a reference too.
    related = [each for each in given.references or () if each.trace_id == given.trace_id]
    parent = min(related, key=lambda each: each.kind != "CHILD_OF").span_id if related else given.parent_id
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return span(
        (given.trace_id, given.span_id, parent),
        given.operation_name,
        (given.start_time, given.start_time + given.duration),
        tags,
        error=str(tags.get("otel.status_description", "")) if failed else None,
        events=[(str(log.get("event", "")), log) for log in (_by_key(each.fields) for each in given.logs or ())],
        library=str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
        dropped=checked(tags.get("otel.dropped_attributes_count", 0), int),
    )


def _by_key(tags: list[_Tag] | None) -> Members:
    return {tag.key: tag.value for tag in tags or ()}


FORMAT = FileFormat("jaeger", "a Jaeger export", _recognises, split=split_with(_spans))
"""A trace's JSON from Jaeger's page or its query API.

Written from the source of 1.75, and not tested on real files.
"""
