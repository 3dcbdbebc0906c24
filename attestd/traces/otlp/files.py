"""The spans of the one trace that a file is expected to hold."""

import io
from collections.abc import Iterable, Iterator

from attestd.traces.otlp.gathering import gather_traces
from attestd.traces.otlp.spans import Span, hex_id, read_export
from attestd.traces.records import Record, values_in


def spans_in_text(text: bytes, trace_id: str | None = None) -> list[Span]:
    """`text` is one export or a collector's lines. Raises ValueError."""
    return spans_in(gather_traces(values_in("otlp", io.BytesIO(text))), trace_id)


def spans_in(traces: Iterable[Record], trace_id: str | None) -> list[Span]:
    """The named trace's spans. With no name, those of the first, and one of each other trace to report."""
    found: list[Span] = []
    for spans in each_trace(traces):
        if trace_id is None:
            found += spans[:1] if found else spans
        elif spans and spans[0].trace_id == hex_id(trace_id):
            found = spans
    if trace_id is not None and not found:
        raise ValueError(f"no trace with GenAI spans has the id {trace_id!r}")
    return found


def each_trace(traces: Iterable[Record]) -> Iterator[list[Span]]:
    for record in traces:
        try:
            if record.problem is not None:
                raise ValueError(record.problem)
            yield read_export(record.text)
        except ValueError as error:
            raise ValueError(f"{record.file}:{record.line}: {error}") from None
