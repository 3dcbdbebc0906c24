"""Grafana Tempo's JSON, which is OTLP under other names. Version 3 of Jaeger's API wraps OTLP in the same way."""

from collections.abc import Iterator

from msgspec import Struct

from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.tracing import Members, checked, first_item, split_with
from attestd.traces.records import Shape, shape_of

_WRAPPERS = ("trace", "result")


class _Scope(Struct):
    name: str = ""


class _Group(Struct, rename="camel"):
    spans: list[Members] = []
    scope: _Scope | None = None
    instrumentation_library: _Scope | None = None


class _Batch(Struct, rename="camel"):
    scope_spans: list[_Group] = []
    instrumentation_library_spans: list[_Group] = []


def _recognises(shape: Shape) -> bool:
    if not first_item(shape, "batches").keys().isdisjoint(["scopeSpans", "instrumentationLibrarySpans"]):
        return True
    return len(shape) <= 4 and any("resourceSpans" in shape_of(shape[name]) for name in _WRAPPERS if name in shape)


def _spans(value: Members) -> Iterator[Members]:
    trace = checked(next((value[name] for name in _WRAPPERS if name in value), value), Members)
    for batch in checked(trace.get("batches", trace.get("resourceSpans")), list[_Batch]):
        for group in (*batch.scope_spans, *batch.instrumentation_library_spans):
            library = (group.scope or group.instrumentation_library or _Scope()).name
            for span in group.spans:
                yield span | {"traceId": checked(span.get("traceId"), str), "library": library}
    if value.get("status") in ("PARTIAL", 1):
        raise ValueError("Tempo returned only a part of the trace; raise its max_bytes_per_trace")


FORMAT = FileFormat("tempo", "a Tempo export", _recognises, split=split_with(_spans))
"""A trace's JSON from either version of Grafana Tempo's API, or from version 3 of Jaeger's. A trace that Tempo marks as
partial is refused.

Written from the documented shape, and not tested on real files.
"""
