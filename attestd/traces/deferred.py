"""Traces that a client left for the engine to read.

A synchronous adapter cannot ask the engine, so it sends a trace's ids and, as `unread_source`, the raw values that it
was given:

    {"format": "response", "run": a ProviderRun, "input": optional, "output": optional}

Such a trace has no `output`, so it is refused wherever it has not been read, and never passes as an empty one.
"""

import msgspec
from msgspec import Raw, Struct

from attestd.wire.display import clip
from attestd.wire.errors import InvalidTrace
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH
from attestd.wire.repair import decode_marked
from attestd.wire.trace import ABSENT, Trace
from attestd.wire.values import payload


class _Response(Struct, tag="response", tag_field="format", forbid_unknown_fields=True):
    run: Raw
    # What a user's own adapter puts in place of the reader's.
    input: Raw = ABSENT
    output: Raw = ABSENT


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
        trace = _from_response(msgspec.json.decode(unread.unread_source, type=_Response))
    except ValueError as error:
        raise InvalidTrace("cannot read what the adapter was given", clip(str(error))) from None
    return msgspec.structs.replace(trace, **{name: value for name, value in ids.items() if value is not None})


def _from_response(source: _Response) -> Trace:
    # The readers are slow to import, and most requests need none.
    from attestd.traces.responses import ProviderRun, trace_from_response

    payload(source.run)  # refuses nesting that would overflow a reader's stack
    trace = trace_from_response(decode_marked(lambda text: msgspec.json.decode(text, type=ProviderRun), source.run))
    trace.input, trace.output = source.input or trace.input, source.output or trace.output
    return trace
