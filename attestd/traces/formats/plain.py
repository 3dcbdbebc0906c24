"""Traces, transcripts and OTLP exports. One file may mix them, so `traces.runs` tells each record's kind again."""

from collections.abc import Iterator
from itertools import chain

from attestd.traces.formats.form import FileFormat
from attestd.traces.records import OPENS_EXPORT, Record, Shape

# The members that hold a transcript's messages.
MESSAGE_LISTS = ("messages", "conversations", "contents")


def is_trace(shape: Shape) -> bool:
    if "trace" in shape or ("trace_id" in shape and "output" in shape):
        return True
    return ("trace_id" in shape or "output" in shape) and shape.keys().isdisjoint(MESSAGE_LISTS)


def _gather_exports(values: Iterator[Record]) -> Iterator[Record]:
    """The traces of OTLP exports come last, once all their spans are known."""
    for record in values:
        if OPENS_EXPORT.match(record.text):
            from attestd.traces.otlp.gathering import gather_traces

            yield from gather_traces(chain([record], values))
        else:
            yield record


OTLP = FileFormat(
    "otlp",
    "an OpenTelemetry export",
    lambda shape: not shape.keys().isdisjoint(["resourceSpans", "resourceLogs", "resourceMetrics"]),
    split=_gather_exports,
)
"""An OpenTelemetry export, as OTLP JSON.

Tested on real exports.
"""
TRACE = FileFormat("trace", "a trace", is_trace, split=_gather_exports)
"""attestd's own trace, as the protocol defines it, either bare or as `{"trace": ...}`.

Tested on traces that our clients wrote.
"""
MESSAGES = FileFormat(
    "messages", "a chat transcript", lambda shape: not shape.keys().isdisjoint(MESSAGE_LISTS), split=_gather_exports
)
"""A chat transcript, as `{"messages": [...]}` or as the bare list. Each message may be in any of the message formats.
"""
PLAIN = (OTLP, TRACE, MESSAGES)
