"""`convert_trace`: OTLP spans or chat messages into a trace, or a trace into spans."""

from typing import Any

from msgspec import Raw, Struct

from attestd.engine.session import Session
from attestd.traces.deferred import read_deferred
from attestd.traces.otlp.conversion import Issue, convert
from attestd.traces.otlp.files import spans_in_text
from attestd.traces.otlp.writing import spans_of
from attestd.traces.states import trace_from_state
from attestd.wire.errors import InvalidParams, InvalidTrace
from attestd.wire.requests import read_params
from attestd.wire.trace import ABSENT, Trace
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import payload, raw


class ConvertParams(Struct, omit_defaults=True):
    """Exactly one of `otlp` (an export, or the text of a file of them), `messages`, `trace` and `source`."""

    otlp: Raw = ABSENT
    messages: Raw = ABSENT
    trace: Trace | None = None
    # A trace that an adapter left unread.
    source: Trace | None = None
    # Names a transcript's trace, or picks one of an export's.
    trace_id: str | None = None
    error_pattern: str | None = None


class ConvertResult(Struct, omit_defaults=True):
    trace: Trace | None = None
    issues: list[Issue] = []
    coverage: dict[str, int] | None = None
    spans: list[dict[str, Any]] | None = None


async def convert_trace(session: Session, sent: Raw) -> Raw:
    return await session.work(_converted, sent)


def _converted(sent: Raw) -> Raw:
    try:
        return raw(_convert(read_params("convert_trace", sent, ConvertParams)))
    except ValueError as error:
        raise InvalidTrace("cannot convert", str(error)) from None


def _convert(params: ConvertParams) -> ConvertResult:
    has_otlp, has_messages = (sent not in (ABSENT, Raw(b"null")) for sent in (params.otlp, params.messages))
    if has_otlp + has_messages + (params.trace is not None) + (params.source is not None) != 1:
        raise InvalidParams("invalid convert_trace params", "send exactly one of otlp, messages, trace and source")
    if params.source is not None:
        return ConvertResult(read_deferred(params.source))
    if params.trace is not None:
        validate_trace(trace := read_deferred(params.trace))
        return ConvertResult(spans=spans_of(trace))
    if has_messages:
        return ConvertResult(trace_from_state(payload(params.messages), params.trace_id, params.error_pattern))
    text = payload(params.otlp).encode() if bytes(params.otlp).startswith(b'"') else bytes(params.otlp)
    conversion = convert(spans_in_text(text, params.trace_id), params.error_pattern)
    return ConvertResult(conversion.sound_trace(), conversion.issues, conversion.coverage)
