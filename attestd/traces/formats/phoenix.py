"""Arize Phoenix's spans: from its API or its client's `get_spans`, or the rows of its data frame."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.tracing import (
    Members,
    Time,
    checked,
    first_item,
    json_text,
    likely_dropped,
    span,
    split_with,
)
from attestd.traces.otlp.spans import UNNAMED_LIBRARY
from attestd.traces.records import Shape

# Phoenix nests attributes at their dots. The values of these were objects or lists to begin with.
_PAYLOADS = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions", "metadata")
_PAYLOAD_ENDINGS = (".arguments", ".result", ".value", ".metadata", "_parameters", ".parameters", ".json_schema")


class _Event(Struct):
    name: str = ""
    attributes: Members | None = None


class _Span(Struct):
    name: str | None = None
    span_kind: str | None = None
    parent_id: str | None = None
    start_time: Time = None
    end_time: Time = None
    status_code: str | None = None
    status_message: str | None = None
    events: list[_Event] | None = None


def _recognises(shape: Shape) -> bool:
    return any(
        "span_kind" in each and ("context" in each or "context.trace_id" in each)
        for each in (shape, first_item(shape, "data"))
    )


def _spans(value: Members) -> Iterator[Members]:
    return map(_span, checked(value.get("data", [value]), list[Members]))


def _span(row: Members) -> Members:
    given = checked(row, _Span)
    flat = dict(pair for name, value in row.items() for pair in _flattened(name, value))
    trace_id, span_id = flat.get("context.trace_id"), flat.get("context.span_id")
    if not (isinstance(trace_id, str) and isinstance(span_id, str)):
        raise ValueError("a span lacks context.trace_id or context.span_id")
    attributes = {key.removeprefix("attributes."): flat[key] for key in flat if key.startswith("attributes.")}
    if given.span_kind not in (None, "UNKNOWN"):
        attributes["openinference.span.kind"] = given.span_kind
    return span(
        (trace_id, span_id, given.parent_id),
        given.name,
        (given.start_time, given.end_time),
        attributes,
        error=given.status_message or "" if given.status_code == "ERROR" else None,
        events=[(event.name, event.attributes) for event in given.events or ()],
        library=UNNAMED_LIBRARY if "gen_ai.operation.name" in attributes else "openinference",
        dropped=likely_dropped(attributes),
    )


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    is_nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))
    if not is_nested:
        yield from [(key, value)] * (value is not None)
    elif key.removeprefix("attributes.") in _PAYLOADS or key.endswith(_PAYLOAD_ENDINGS):
        yield key, json_text(value)
    else:
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{key}.{name}", member)


FORMAT = FileFormat(
    "phoenix", "a Phoenix export", _recognises, split=split_with(_spans, lambda page: bool(page.get("next_cursor")))
)
"""Arize Phoenix's spans, from its API, from `get_spans`, or from `get_spans_dataframe().to_json(orient="records")`. The
run is incomplete if the last page points to a further one.

Tested on real files from server 20.26.
"""
