"""Traces that a client left for the engine to read.

A synchronous adapter cannot ask the engine, so it sends a trace's ids and, as `unread_source`, the raw values that it
was given:

    {"format": "response", "run": a ProviderRun, "input": optional, "output": optional}
    {"format": "result", "run": a FinishedRun}
    {"format": "langchain", "events": [Event], "messages": [message], "cost_usd": optional, "model": optional}

Such a trace has no `output`, so it is refused wherever it has not been read, and never passes as an empty one.
"""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from attestd.wire.display import clip
from attestd.wire.errors import InvalidTrace
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH
from attestd.wire.repair import decode_marked
from attestd.wire.trace import ABSENT, Trace, TraceMetadata
from attestd.wire.values import payload


class _Response(Struct, tag="response", tag_field="format", forbid_unknown_fields=True):
    run: Raw
    # What a user's own adapter puts in place of the reader's.
    input: Raw = ABSENT
    output: Raw = ABSENT


class _Result(Struct, tag="result", tag_field="format", forbid_unknown_fields=True):
    run: Raw


class _LangChain(Struct, tag="langchain", tag_field="format", forbid_unknown_fields=True):
    events: Raw
    # A model's event gives its prompt as positions in this list, since each prompt repeats the one before.
    messages: list[Any]
    cost_usd: int | float | None = None
    model: str | None = None


_SOURCE = msgspec.json.Decoder(_Response | _Result | _LangChain)


def read_deferred(trace: Trace, depth: int = 0) -> Trace:
    """The trace, with each unread one of its tree replaced. Raises InvalidTrace."""
    if trace.unread_source:
        return _read(trace)
    if depth < MAX_SUB_TRACE_DEPTH:  # validation refuses a deeper tree
        for step in trace.steps or ():
            if step.sub_trace is not None:
                step.sub_trace = read_deferred(step.sub_trace, depth + 1)
    return trace


def _read(unread: Trace) -> Trace:
    ids = {"trace_id": unread.trace_id, "agent_id": unread.agent_id, "parent_trace_id": unread.parent_trace_id}
    if unread != Trace(unread_source=unread.unread_source, **ids):  # type: ignore[arg-type]
        raise InvalidTrace("a trace with unread_source may have only ids beside it")
    try:
        payload(unread.unread_source)  # refuses nesting that would overflow a reader's stack
        source = _SOURCE.decode(unread.unread_source)
        match source:
            case _Response():
                trace = _from_response(source)
            case _Result():
                trace = _from_result(source)
            case _LangChain():
                trace = _from_langchain(source)
    except ValueError as error:
        raise InvalidTrace("cannot read what the adapter was given", clip(str(error))) from None
    return msgspec.structs.replace(trace, **{name: value for name, value in ids.items() if value is not None})


def _from_response(source: _Response) -> Trace:
    # The readers are slow to import, and most requests need none.
    from attestd.traces.responses import ProviderRun, trace_from_response

    trace = trace_from_response(decode_marked(lambda text: msgspec.json.decode(text, type=ProviderRun), source.run))
    trace.input, trace.output = source.input or trace.input, source.output or trace.output
    return trace


def _from_result(source: _Result) -> Trace:
    from attestd.traces.finished import FinishedRun, trace_from_result

    return trace_from_result(decode_marked(lambda text: msgspec.json.decode(text, type=FinishedRun), source.run))


def _from_langchain(source: _LangChain) -> Trace:
    from attestd.traces.langchain import Event, trace_from_events

    events = msgspec.json.decode(source.events, type=list[Event])
    for event in events:
        if event.event == "model":
            positions = msgspec.convert(event.data, list[int])
            if not all(0 <= position < len(source.messages) for position in positions):
                raise ValueError("a model's event names a message that was not sent")
            event.data = [source.messages[position] for position in positions]
    trace = trace_from_events(events, "langchain")
    metadata = trace.metadata = trace.metadata or TraceMetadata()
    metadata.cost_usd = metadata.cost_usd if source.cost_usd is None else source.cost_usd
    metadata.model = source.model or metadata.model
    return trace
