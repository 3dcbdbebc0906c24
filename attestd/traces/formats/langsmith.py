"""LangSmith's runs: as its client lists them, or as its tracer sends them, with a `post` and then a `patch`.

The parts of each run wait on disk until the file ends. It then becomes the span that LangSmith's SDK makes of a run.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.tracing import (
    Members,
    Time,
    by_trace,
    checked,
    export_record,
    first_item,
    gap,
    json_text,
    located,
    span,
)
from attestd.traces.messages.form import first
from attestd.traces.otlp.attributes import decoded
from attestd.traces.records import Record, Shape, value_of
from attestd.wire.values import encode

if TYPE_CHECKING:
    from sqlite3 import Connection

_LISTS = ("runs", "post", "patch", "child_runs")
_EXPORT_ALL = "Export every run of the trace, after it has ended."


class _Run(Struct):
    id: str
    trace_id: str
    name: str | None = None
    run_type: str | None = None
    parent_run_id: str | None = None
    child_run_ids: list[str] | None = None
    start_time: Time = None
    end_time: Time = None
    error: str | None = None
    inputs: Any = None
    outputs: Any = None
    extra: Any = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    total_cost: float | None = None


def _recognises(shape: Shape) -> bool:
    return any(
        "id" in each and "trace_id" in each and ("run_type" in each or "dotted_order" in each)
        for each in (shape, *(first_item(shape, name) for name in _LISTS))
    )


def _split(records: Iterator[Record]) -> Iterator[Record]:
    import sqlite3

    with closing(sqlite3.connect("", check_same_thread=False)) as spool:  # a private file, deleted on closing
        spool.execute("CREATE TABLE parts (id TEXT, is_patch INTEGER, line INTEGER, text BLOB)")
        last, is_cut = Record("", 1), False
        for last in records:
            with located(last.line):
                value = checked(value_of(last), Members)
                is_cut = bool(checked(value.get("cursors") or {}, Members).get("next"))
                for run, is_patch in _parts(value, value.get("operation") == "patch"):
                    row = (checked(run.get("id"), str), is_patch, last.line, encode(run))
                    spool.execute("INSERT INTO parts VALUES (?, ?, ?, ?)", row)
        spool.execute("CREATE INDEX by_id ON parts (id)")
        yield from by_trace(_exports(spool, last), lambda: is_cut)


def _parts(value: Members, is_patch: bool) -> Iterator[tuple[Members, bool]]:
    if "id" in value or value.keys().isdisjoint(_LISTS):
        yield {name: each for name, each in value.items() if name not in _LISTS and each is not None}, is_patch
    for name in _LISTS:
        for run in checked(value.get(name) or [], list[Members]):
            yield from _parts(run, name == "patch")


def _exports(spool: "Connection", last: Record) -> Iterator[Record]:
    query = """
        SELECT id, line, text FROM parts JOIN (SELECT id, min(rowid) AS place FROM parts GROUP BY id) USING (id)
        ORDER BY place, is_patch, parts.rowid
    """
    for _, rows in groupby(spool.execute(query), itemgetter(0)):
        members: Members = {}
        source = Record(last.file, 0, offset=last.offset)
        for _, line, text in rows:
            source.line = source.line or line
            members |= {name: value for name, value in msgspec.json.decode(text).items() if value != {}}
        with located(source.line):
            run = checked(members, _Run)
            is_here = "SELECT 1 FROM parts WHERE id = ?"
            absent = (each for each in run.child_run_ids or () if not spool.execute(is_here, (each,)).fetchone())
            made = _span(run, next(absent, None))
        yield export_record(source, [made])


def _span(run: _Run, absent_child: str | None) -> Members:
    extra = checked(decoded(run.extra) or {}, Members)
    metadata = checked(extra.get("metadata") or {}, Members) | {"tool_call_id": extra.get("tool_call_id")}
    attributes = {
        "langsmith.span.kind": run.run_type or "chain",
        "gen_ai.prompt": json_text(run.inputs),
        "gen_ai.completion": json_text(run.outputs),
        "gen_ai.usage.cost": run.total_cost or None,
        "gen_ai.conversation.id": first(metadata, "thread_id", "session_id", "conversation_id"),
        **{f"langsmith.metadata.{name}": json_text(value) for name, value in metadata.items()},
    }
    # LangSmith gives zeros for a run that it could not count.
    if run.total_tokens:
        counts = {"input": run.prompt_tokens, "output": run.completion_tokens, "total": run.total_tokens}
        attributes |= {f"gen_ai.usage.{name}_tokens": count for name, count in counts.items()}
    if absent_child:
        attributes |= gap(f"run {absent_child}, a child of run {run.id}, is not in the file", _EXPORT_ALL)
    elif run.run_type is None or run.end_time is None:
        attributes |= gap(f"the {'end' if run.run_type else 'start'} of run {run.id} is not in the file", _EXPORT_ALL)
    # LangGraph raises ParentCommand to pass control to another agent.
    error = run.error if run.error and not run.error.startswith("ParentCommand") else None
    ids, times = (run.trace_id, run.id, run.parent_run_id), (run.start_time, run.end_time)
    return span(ids, run.name, times, attributes, error=error)


FORMAT = FileFormat("langsmith", "a LangSmith export", _recognises, split=_split)
"""LangSmith's runs, as `list_runs` gives them or with `child_runs`, or the `post` and `patch` that its tracer sends.

A run of type `llm` becomes a model call, a `tool` a tool call, and a named agent inside a tool that call's sub-agent.
The cost is LangSmith's own figure, or else the list price. The record is incomplete if a run has not ended, or lists a
child that is not in the file.

Tested on real files from SDK 0.18 and its `Run` type, without a server.
"""
