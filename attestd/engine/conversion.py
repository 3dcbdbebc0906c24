"""`convert_trace`: OTLP spans or chat messages into a trace, or a trace into spans."""

from functools import partial
from typing import Any

from anyio import to_thread
from msgspec import Raw, Struct

from attestd.engine.apart import Stopped, run_apart
from attestd.engine.compiling import count_parts
from attestd.engine.session import Session
from attestd.traces.otlp.conversion import Issue, convert
from attestd.traces.otlp.files import spans_in_text
from attestd.traces.otlp.writing import spans_of
from attestd.traces.transcript import trace_from_messages
from attestd.wire.errors import InvalidParams, InvalidTrace
from attestd.wire.limits import MAX_LIGHT_SPEC_PARTS, MAX_WORK_IN_PLACE, SHARE_OF_TIMEOUT
from attestd.wire.requests import read_params
from attestd.wire.trace import ABSENT, Trace
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import encode, payload


class ConvertParams(Struct, omit_defaults=True):
    """Exactly one of `otlp` (an export, or the text of a file of them), `messages` and `trace`."""

    otlp: Raw = ABSENT
    messages: Raw = ABSENT
    trace: Trace | None = None
    # Names a transcript's trace, or picks one of an export's.
    trace_id: str | None = None
    error_pattern: str | None = None


class ConvertResult(Struct, omit_defaults=True):
    trace: Trace | None = None
    issues: list[Issue] = []
    coverage: dict[str, int] | None = None
    spans: list[dict[str, Any]] | None = None


async def convert_trace(session: Session, sent: Raw) -> ConvertResult | Raw:
    params = read_params("convert_trace", sent, ConvertParams)
    work = partial(_convert_or_refuse, params)
    pattern = params.error_pattern or ""
    parts = count_parts(pattern.encode()) + len(pattern)
    if parts <= MAX_LIGHT_SPEC_PARTS or parts * len(sent) <= MAX_WORK_IN_PLACE:
        return await to_thread.run_sync(work)
    seconds = session.settings.engine_timeout * SHARE_OF_TIMEOUT
    try:
        return Raw(await run_apart(lambda: encode(work()), seconds, session.owner))
    except Stopped as stop:
        raise InvalidParams("error_pattern asks too much of these messages", str(stop)) from None


def _convert_or_refuse(params: ConvertParams) -> ConvertResult:
    try:
        return _convert(params)
    except ValueError as error:
        raise InvalidTrace("cannot convert", str(error)) from None


def _convert(params: ConvertParams) -> ConvertResult:
    has_otlp, has_messages = (sent not in (ABSENT, Raw(b"null")) for sent in (params.otlp, params.messages))
    if has_otlp + has_messages + (params.trace is not None) != 1:
        raise InvalidParams("invalid convert_trace params", "send exactly one of otlp, messages and trace")
    if params.trace is not None:
        validate_trace(params.trace)
        return ConvertResult(spans=spans_of(params.trace))
    if has_messages:
        return ConvertResult(trace_from_messages(payload(params.messages), params.trace_id, params.error_pattern))
    text = payload(params.otlp).encode() if bytes(params.otlp).startswith(b'"') else bytes(params.otlp)
    conversion = convert(spans_in_text(text, params.trace_id), params.error_pattern)
    return ConvertResult(conversion.sound_trace(), conversion.issues, conversion.coverage)
