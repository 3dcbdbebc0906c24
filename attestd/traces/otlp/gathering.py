"""Sorts the spans of any number of exports by trace. They wait on disk, so that memory holds one trace."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import msgspec
from msgspec import Raw, Struct

from attestd.traces.otlp.conventions import tool_mark
from attestd.traces.otlp.spans import EXPECTED, Export, ScopeSpans, attributes_of, export_of, hex_id, read_export
from attestd.traces.records import MAX_EXPORT_BYTES, OPENS_EXPORT, Record, decode_record
from attestd.wire.limits import MIB


class _Identity(Struct, rename="camel", gc=False):
    trace_id: str


_SPANS = msgspec.json.Decoder(Export[Raw])
_IDENTITY = msgspec.json.Decoder(_Identity)
_GENAI_MARKS = (b'"gen_ai.', b'"openinference.span.', b'"ai.operationId"', b'"langfuse.obs', b'"langsmith.span.kind"')


def gather_traces(records: Iterable[Record]) -> Iterator[Record]:
    """Other records pass at once. Traces without a GenAI span are left out, unless there are no others."""
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:  # a private file, deleted on closing
        spool.execute("CREATE TABLE spans (trace TEXT, line INTEGER, is_genai INTEGER, size INTEGER, text BLOB)")
        last = None
        for record in records:
            signal = OPENS_EXPORT.match(record.text)
            if signal is None:
                yield record
            elif signal[1] == b"Spans":
                try:
                    spool.executemany("INSERT INTO spans VALUES (?, ?, ?, ?, ?)", _rows(record))
                    last = record
                except ValueError as error:
                    yield Record(record.file, record.line, problem=str(error), offset=record.offset)
        if last is not None:
            yield from _traces(spool, last)


def _rows(record: Record) -> list[tuple[str, int, bool, int, bytes]]:
    by_trace: dict[str, list[ScopeSpans[Raw]]] = {}
    for group in decode_record(_SPANS, record.text, EXPECTED).scopes():
        spans: dict[str, list[Raw]] = {}
        for span in group.spans or ():
            spans.setdefault(decode_record(_IDENTITY, bytes(span), "a span").trace_id, []).append(span)
        for trace, own in spans.items():
            by_trace.setdefault(trace, []).append(ScopeSpans(group.scope, own))
    joined = {trace: msgspec.json.encode(groups)[1:-1] for trace, groups in by_trace.items()}
    return [(hex_id(trace), record.line, _is_genai(text), len(text), text) for trace, text in joined.items()]


def _is_genai(spans: bytes) -> bool:
    if any(mark in spans for mark in _GENAI_MARKS):
        return not _only_creates_agents(spans)
    with suppress(ValueError):  # broken spans of some other service are no reason to refuse the file
        return b"tool" in spans.lower() and any(
            tool_mark(attributes_of(span.attributes)) for span in read_export(export_of(spans))
        )
    return False


def _only_creates_agents(spans: bytes) -> bool:
    """A program that builds its agents as it starts has a trace for each, and none of those is a run."""
    with suppress(ValueError):
        return b'"create_agent"' in spans and all(
            attributes_of(span.attributes).get("gen_ai.operation.name") == "create_agent"
            for span in read_export(export_of(spans))
        )
    return False


def _traces(spool: sqlite3.Connection, last: Record) -> Iterator[Record]:
    spool.execute("CREATE INDEX by_trace ON spans (trace)")
    query = """
        SELECT trace, min(line), sum(size) FROM spans GROUP BY trace
        HAVING max(is_genai) = (SELECT max(is_genai) FROM spans) ORDER BY min(rowid)
    """
    for trace, line, size in spool.execute(query):
        if size > MAX_EXPORT_BYTES:
            problem = f"the spans of trace {trace} are over {MAX_EXPORT_BYTES // MIB} MiB"
            yield Record(last.file, line, problem=problem, offset=last.offset)
        else:
            pieces = spool.execute("SELECT text FROM spans WHERE trace = ? ORDER BY rowid", (trace,))
            yield Record(last.file, line, export_of(b",".join(text for (text,) in pieces)), offset=last.offset)
