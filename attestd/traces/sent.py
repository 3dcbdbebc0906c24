"""A trace in its wire form that comes by itself, outside a batch."""

from msgspec import Raw

from attestd.traces.deferred import read_deferred
from attestd.traces.unread_members import note_unread
from attestd.wire.errors import InvalidTrace
from attestd.wire.messages import TreeParams
from attestd.wire.requests import read_params
from attestd.wire.trace import Trace
from attestd.wire.values import raw


def read_sent(method: str, sent: Raw) -> Trace:
    """It is not validated yet. `method` names it in messages. Raises InvalidTrace."""
    trace = read_params(method, raw({"trace": sent}), TreeParams, InvalidTrace).trace
    note_unread(sent, trace)
    return read_deferred(trace)
