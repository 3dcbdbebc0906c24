"""Reads one request line. Whatever is wrong with it, the refusal carries its id if that can be read.

Nearly every line is a sound batch, and is decoded in one pass. Any other line is read in stages: the envelope, the
trace's size, repeated keys, then the params. What real encoders emit and JSON forbids, such as NaN, is repaired
first. A masked copy of the same length keeps the size as sent, and shows whether a repair touched a spec.
"""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct
from msgspec.json import Decoder

from attestd.wire.as_sent import was_kept_whole
from attestd.wire.display import clip
from attestd.wire.errors import InvalidParams, InvalidRequest, InvalidTrace, ParseError, Refusal
from attestd.wire.limits import MAX_NESTING, MAX_TRACE_BYTES
from attestd.wire.messages import Assertion, BatchParams, BatchRequest, RequestId
from attestd.wire.repair import decode_marked, mask, repair
from attestd.wire.repeats import RepeatedKey, refuse_repeats_around_payloads
from attestd.wire.trace import ABSENT, STEP_TYPES

T = TypeVar("T")

Line = bytes | memoryview

# How much of each end of an unreadable line is searched for its id.
ID_SEARCH_BYTES = 4096


class Request(Struct, gc=False):
    """Refused params are kept as their Refusal, since an unknown method or session is reported first."""

    method: str
    # Undecoded JSON, except for `evaluate_batch`.
    params: object
    id: RequestId
    # It is never answered. A flag, since pickling msgspec's UNSET searches every module for its name.
    is_notification: bool
    # A batch's trace as it was sent, if decoding may have dropped a member.
    trace_as_sent: Raw = ABSENT


class Unreadable(Struct, gc=False):
    """A line that is no request. It is always answered."""

    refusal: Refusal
    id: RequestId = None


class _Envelope(Struct, gc=False):
    jsonrpc: Any = None
    method: Any = None
    params: Raw = ABSENT
    id: Any = UNSET


class _AsSent(Struct, gc=False):
    trace: Raw = ABSENT


class _Specs(Struct, gc=False):
    assertions: list[Assertion] | None = None


_decode_batch_request = Decoder(BatchRequest).decode
_decode_envelope = Decoder(_Envelope).decode
_TRACE_METHODS = ("evaluate_batch", "validate_trace_tree", "convert_trace")
_UNDECODABLE = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_TOO_DEEP = f"JSON is nested deeper than {MAX_NESTING} levels"

_SCALAR = rb'(?:"(?:[^"\\]|\\.)*"|[-+.\w]+)'
_MEMBER = rb'\s*"(?:[^"\\]|\\.)*"\s*:\s*' + _SCALAR + rb"\s*"
_ID = rb'\s*"id"\s*:\s*(' + _SCALAR + rb")\s*"
_ID_AT_START = rb"\A(?:\xef\xbb\xbf)?\s*\{(?:" + _MEMBER + rb",)*?" + _ID + rb"[,}]"
_ID_AT_END = rb"[,]" + _ID + rb"(?:," + _MEMBER + rb")*\}\s*\Z"


def read_request(line: Line) -> Request | Unreadable:
    # A sound batch, whose trace cannot be too large, is decoded in one pass over its bytes.
    if len(line) <= MAX_TRACE_BYTES:
        try:
            batch = _decode_batch_request(line)
        except _UNDECODABLE:
            pass
        else:
            if was_kept_whole(line, batch):
                return _request(batch, batch.params)
            if repeat := _repeated_key(bytes(line)):
                return _request(batch, repeat)
            return _request(batch, batch.params, _trace_in(_decode_envelope(line).params))
    try:
        envelope, masked = _read_envelope(line)
    except _UNDECODABLE as error:
        return Unreadable(_parse_refusal(line, error), salvage_id(line[:ID_SEARCH_BYTES], line[-ID_SEARCH_BYTES:]))
    if problem := _envelope_problem(envelope):
        answer_to = envelope.id if _is_id(envelope.id) else None
        return Unreadable(problem, answer_to)
    try:
        if envelope.method in ("evaluate_batch", "validate_trace_tree"):
            check_trace_size(len(read_params(envelope.method, masked, _AsSent, InvalidTrace).trace))
        if envelope.method in _TRACE_METHODS and (repeat := _repeated_key(b'{"params":%b}' % masked)):
            raise repeat
        if envelope.method == "evaluate_batch":
            params = _read_batch(envelope.params, masked)
            return _request(envelope, params, _trace_in(envelope.params))
    except Refusal as refusal:
        return _request(envelope, refusal)
    return _request(envelope, envelope.params)


def _request(sent: BatchRequest | _Envelope, params: object, trace_as_sent: Raw = ABSENT) -> Request:
    return Request(sent.method, params, None if sent.id is UNSET else sent.id, sent.id is UNSET, trace_as_sent)


def _trace_in(params: Raw) -> Raw:
    return read_params("evaluate_batch", params, _AsSent, InvalidTrace).trace


def read_params(method: str, sent: Raw, shape: type[T], refusal: type[Refusal] = InvalidParams) -> T:
    try:
        return decode_marked(
            lambda text: msgspec.json.decode(text, type=shape), sent if len(sent) > len(b"null") else b"{}"
        )
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise refusal(_contract_wording(str(error), sent) or f"invalid {method} params", clip(str(error))) from None
    except RecursionError:
        raise refusal(f"invalid {method} params", _TOO_DEEP) from None


def check_trace_size(size: int) -> None:
    if size > MAX_TRACE_BYTES:
        raise InvalidTrace(f"trace exceeds max size: {size} > {MAX_TRACE_BYTES} bytes")


def salvage_id(head: Line, tail: Line) -> RequestId:
    """The id of a line that cannot be parsed, if it stands among the first or the last members."""
    if found := re.match(_ID_AT_START, head) or re.search(_ID_AT_END, tail):
        with suppress(*_UNDECODABLE):
            return msgspec.json.decode(found[1], type=str | int | float | None)
    return None


def _repeated_key(request: bytes) -> InvalidTrace | None:
    try:
        refuse_repeats_around_payloads(request)
    except RepeatedKey as error:
        return InvalidTrace(f"trace holds a {error}")
    return None


def _read_envelope(line: Line) -> tuple[_Envelope, Raw]:
    """The envelope, repaired if need be, and its params at the size at which they were sent."""
    try:
        envelope = _decode_envelope(line)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        text = bytes(line).removeprefix(b"\xef\xbb\xbf")
        return _decode_envelope(repair(text)), _decode_envelope(mask(text)).params
    return envelope, envelope.params


def _read_batch(params: Raw, masked: Raw) -> BatchParams:
    batch = read_params("evaluate_batch", params, BatchParams, InvalidTrace)
    if masked is not params:
        twins = read_params("evaluate_batch", masked, _Specs, InvalidTrace).assertions
        for assertion, twin in zip(batch.assertions or (), twins or (), strict=True):
            # Repairing a spec would change what it asks, so it stays unreadable and gets a spec_error.
            if assertion.spec != twin.spec:
                assertion.spec = Raw(b"NaN")
    return batch


def _is_id(value: object) -> bool:
    return value is None or type(value) in (str, int, float)


def _envelope_problem(envelope: _Envelope) -> Refusal | None:
    if envelope.jsonrpc != "2.0":
        return InvalidRequest("invalid request", 'jsonrpc must be "2.0"')
    if not (envelope.method and isinstance(envelope.method, str)):
        return InvalidRequest("invalid request", "method must be a non-empty string")
    if envelope.id is not UNSET and not _is_id(envelope.id):
        return InvalidRequest("invalid request", "id must be a string, a number or null")
    return None


def _parse_refusal(line: Line, error: Exception) -> Refusal:
    if isinstance(error, RecursionError):
        return InvalidRequest("invalid request", _TOO_DEEP)
    if isinstance(error, msgspec.ValidationError) and bytes(line).lstrip().startswith(b"["):
        return InvalidRequest("invalid request", "arrays of requests are not supported; send one object a line")
    return ParseError("parse error", clip(str(error)))


def _contract_wording(problem: str, sent: Raw) -> str | None:
    """Clients match on how these messages start."""
    if found := re.match(r"Object missing required field `(name|type)` - at `.*\.steps\[\d+\]`", problem):
        return f"trace step missing required field: {found[1]}"
    if found := re.match(r"Invalid enum value .* - at `\$(.*\.steps\[\d+\])\.type`\Z", problem, re.DOTALL):
        with suppress(LookupError, *_UNDECODABLE):
            for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", f"{found[1]}.name"):
                members: Any = msgspec.json.decode(sent, type=dict[str, Raw] if key else list[Raw])
                sent = members[key or int(index)]
            name = clip(msgspec.json.decode(sent, type=str), 100)
            return f"trace step '{name}' has invalid type; use one of {', '.join(sorted(STEP_TYPES))}"
    return None
