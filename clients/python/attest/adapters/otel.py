"""OpenTelemetry spans, converted in this process by the code behind `attestd trace convert`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from attest._proto.traces import Trace, client_trace
from attest._values import to_json
from attest.adapters._values import as_data
from attest.adapters.base import BaseAdapter
from attest.exceptions import OTLPConversionError
from attestd.traces.formats.otel_console import span_of
from attestd.traces.inputs import read_records
from attestd.traces.otlp.conversion import collector_paused, convert
from attestd.traces.otlp.files import spans_in, spans_in_text
from attestd.traces.otlp.spans import export_of, write_attributes
from attestd.traces.otlp.writing import spans_of
from attestd.wire import trace as wire


class OTelAdapter(BaseAdapter):
    """Each method takes the spans of one trace, or a `trace_id` that picks one. Raises OTLPConversionError."""

    @staticmethod
    def from_spans(spans: Iterable[Any], agent_id: str | None = None, **options: str | None) -> Trace:
        """The SDK's finished spans, as an InMemorySpanExporter returns them."""
        return OTelAdapter.from_otel_span_dicts(map(_from_sdk, spans), agent_id, **options)

    @staticmethod
    def from_otel_span_dicts(
        spans: Iterable[Mapping[str, Any]], agent_id: str | None = None, **options: str | None
    ) -> Trace:
        """OTLP/JSON spans, or the JSON that the SDK's ConsoleSpanExporter prints."""
        try:
            listed = [span_of(as_data(dict(span))) if "context" in span else span for span in spans]
        except ValueError as error:
            raise OTLPConversionError(str(error)) from None
        return OTelAdapter.from_otlp(export_of(to_json({"spans": listed}, "spans")), agent_id, **options)

    @staticmethod
    @collector_paused()
    def from_otlp(
        source: os.PathLike[str] | str | bytes | Mapping[str, Any],
        agent_id: str | None = None,
        *,
        trace_id: str | None = None,
        error_pattern: str | None = None,
    ) -> Trace:
        """An OTLP/JSON export, or a collector's JSON Lines. A file must be given as a Path."""
        try:
            if isinstance(source, os.PathLike):
                spans = spans_in(read_records(os.path.abspath(source)), trace_id)
            else:
                text = to_json(source, "export") if isinstance(source, Mapping) else source
                spans = spans_in_text(text.encode(errors="replace") if isinstance(text, str) else text, trace_id)
            trace = client_trace(convert(spans, error_pattern).sound_trace())
        except ValueError as error:
            raise OTLPConversionError(str(error)) from None
        trace.agent_id = agent_id or trace.agent_id
        return trace


def to_otel_spans(trace: Trace) -> list[dict[str, Any]]:
    """OTLP/JSON spans in the GenAI conventions: one for the agent, and one for each step."""
    return spans_of(msgspec.json.decode(to_json(trace.to_dict(), "trace"), type=wire.Trace))


def _attributes(attributes: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    return write_attributes(as_data(dict(attributes or {})))


def _from_sdk(span: Any) -> dict[str, Any]:
    return {
        "traceId": f"{span.context.trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        "parentSpanId": span.parent and f"{span.parent.span_id:016x}",
        "flags": 0x300 if span.parent and span.parent.is_remote else 0,
        "name": span.name,
        "library": span.instrumentation_scope.name if span.instrumentation_scope else "",
        "startTimeUnixNano": span.start_time or 0,
        "endTimeUnixNano": span.end_time or 0,
        "attributes": _attributes(span.attributes),
        "droppedAttributesCount": span.dropped_attributes,
        "events": [{"name": event.name, "attributes": _attributes(event.attributes)} for event in span.events],
        "status": {"code": span.status.status_code.value, "message": span.status.description},
    }
