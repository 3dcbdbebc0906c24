"""A record as one run of an agent: a trace or a transcript, with what the record says about it."""

from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import Raw, Struct

from attestd.traces.deferred import read_deferred
from attestd.traces.record_validation import Members, assertions_key, note_unread_members, refuse_separate_reply
from attestd.traces.records import OPENS_EXPORT, Record, decode_record
from attestd.traces.transcript import trace_from_messages
from attestd.wire.errors import InvalidTrace
from attestd.wire.messages import TreeParams
from attestd.wire.repeats import refuse_repeated_keys
from attestd.wire.requests import check_trace_size, read_params
from attestd.wire.trace import ABSENT, Trace
from attestd.wire.values import encode, payload, raw

_LABELS = {"pass": True, "fail": False}


class Run(Struct, gc=False):
    name: str
    trace: Trace
    # The record's own assertions, as they were written.
    assertions: Raw = ABSENT
    group: str | None = None
    # Whether its label says that it is a good run.
    good: bool | None = None
    # The record's `id` member, if it has one.
    id: str = ""


class _About(Struct, gc=False):
    id: str | int | None = None
    group: str | int | None = None
    label: Any = None


_ABOUT = msgspec.json.Decoder(_About)
_MEMBERS = msgspec.json.Decoder(Members)
_EXPECTED = "a trace or a transcript"


def read_run(record: Record, error_pattern: str | None = None) -> Run:
    """Raises ValueError or InvalidTrace, with a message for whoever made the file."""
    if OPENS_EXPORT.match(record.text):
        from attestd.traces.otlp.conversion import convert
        from attestd.traces.otlp.spans import read_export

        trace = convert(read_export(record.text), error_pattern).sound_trace()
        return Run(trace.trace_id or "", trace)
    text = b'{"messages":%b}' % record.text if record.text.startswith(b"[") else record.text
    members = decode_record(_MEMBERS, text, _EXPECTED)
    about = decode_record(_ABOUT, encode({key: members.get(key) for key in _About.__struct_fields__}), _EXPECTED)
    try:
        refuse_repeated_keys(text)
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    assertions = members.get("assertions", ABSENT)
    if not assertions and (key := assertions_key(members)):
        raise ValueError(f"unknown key {key!r} (did you mean 'assertions'?)")
    name = "" if about.id is None else str(about.id)
    if "trace" in members or ("trace_id" in members and "output" in members) or "messages" not in members:
        trace = _trace(members, len(text))
    else:
        check_trace_size(len(members["messages"]))
        trace_id = name.strip() or f"{PurePath(record.file).name}:{record.line}"
        trace = trace_from_messages(payload(members["messages"]), trace_id, error_pattern)
        note_unread_members(members, ["messages"], trace)
        refuse_separate_reply(members, trace)
    group = None if about.group is None else str(about.group)
    return Run(name.strip() or trace.trace_id or "", trace, assertions, group, _is_good(about.label), name.strip())


def _trace(members: Members, size: int) -> Trace:
    if members.keys().isdisjoint(["trace", "trace_id", "output"]):
        raise ValueError("neither a transcript (`messages`) nor a trace (`trace_id` and `output`)")
    check_trace_size(len(members["trace"]) if "trace" in members else size)
    params = raw({"trace": members.get("trace", members)})
    trace = read_deferred(read_params("trace", params, TreeParams, InvalidTrace).trace)
    if "trace" in members:
        note_unread_members(members, ["trace"], trace)
        members = decode_record(_MEMBERS, bytes(members["trace"]), "a trace")
        if key := assertions_key(members):
            raise ValueError(f"`{key}` is not read in `trace`; put `assertions` beside it")
    note_unread_members(members, Trace.__struct_fields__, trace)
    return trace


def _is_good(label: object) -> bool | None:
    if label is None or label == "":
        return None
    if not isinstance(label, str) or label.strip().lower() not in _LABELS:
        raise ValueError(f'label must be "pass" or "fail", not {repr(label)[:40]}')
    return _LABELS[label.strip().lower()]
