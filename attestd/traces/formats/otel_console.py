"""What the ConsoleSpanExporter of OpenTelemetry's Python SDK prints: one object for each span."""

from collections.abc import Iterator

from msgspec import Struct

from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.tracing import Members, Time, checked, likely_dropped, span, split_with
from attestd.traces.otlp.spans import UNNAMED_LIBRARY
from attestd.traces.records import NOT_AN_OBJECT, Record, Shape, shape_of


class _Context(Struct):
    trace_id: str
    span_id: str


class _Status(Struct):
    status_code: str = ""
    description: str | None = None


class _Event(Struct):
    name: str
    attributes: Members | None = None


class _Span(Struct):
    context: _Context
    name: str = ""
    parent_id: str | None = None
    start_time: Time = None
    end_time: Time = None
    status: _Status | None = None
    attributes: Members | None = None
    events: list[_Event] | None = None


def _recognises(shape: Shape) -> bool:
    return {"context", "kind", "resource"} <= shape.keys() and "span_id" in shape_of(shape["context"])


def span_of(value: Members) -> Members:
    """As an OTLP span. Raises ValueError."""
    given = checked(value, _Span)
    attributes, status = given.attributes or {}, given.status or _Status()
    trace, own, parent = given.context.trace_id, given.context.span_id, given.parent_id or ""
    return span(
        (trace.removeprefix("0x"), own.removeprefix("0x"), parent.removeprefix("0x")),
        given.name,
        (given.start_time, given.end_time),
        attributes,
        error=status.description or "" if status.status_code == "ERROR" else None,
        events=[(event.name, event.attributes) for event in given.events or ()],
        library="openinference" if "openinference.span.kind" in attributes else UNNAMED_LIBRARY,
        dropped=likely_dropped(attributes),
    )


def _may_be_span(record: Record) -> bool:
    """The same console shows logs, metrics and whatever the program prints."""
    if record.problem is not None:
        return not record.problem.startswith(NOT_AN_OBJECT)
    return b'"parent_id"' in record.text or (b'"context"' in record.text and b'"span_id"' in record.text)


def _split(records: Iterator[Record]) -> Iterator[Record]:
    return split_with(lambda value: [span_of(value)])(filter(_may_be_span, records))


FORMAT = FileFormat("otel-console", "the output of OpenTelemetry's console exporter", _recognises, split=_split)
"""What the `ConsoleSpanExporter` of OpenTelemetry's Python SDK prints. Node's exporter does not print JSON, and is not
read. Other text between the spans is skipped, if its brackets match.

Tested on real output of 1.45.
"""
