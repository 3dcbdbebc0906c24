"""A record as one run of an agent, with what the record says about it."""

from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import Struct

from attestd.traces.failures import apply_error_pattern
from attestd.traces.formats.catalog import FORMATS, format_shown
from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import is_log
from attestd.traces.formats.plain import MESSAGE_LISTS, MESSAGES, OTLP, PLAIN, TRACE, is_trace
from attestd.traces.record_validation import (
    Members,
    assertions_key,
    note_absent_messages,
    note_unread_members,
    refuse_separate_reply,
)
from attestd.traces.records import OPENS_EXPORT, Record, decode_record, follow, keys_in, shape_of, value_of
from attestd.traces.sent import read_sent
from attestd.traces.setup import note_setup
from attestd.traces.transcript import trace_from_messages
from attestd.wire.display import clip
from attestd.wire.errors import InvalidTrace
from attestd.wire.repeats import refuse_repeated_keys
from attestd.wire.requests import check_trace_size
from attestd.wire.trace import ABSENT, Trace
from attestd.wire.values import encode, payload, raw

_LABELS = {"pass": True, "fail": False}


class _About(Struct, gc=False):
    id: str | int | None = None
    group: str | int | None = None
    label: Any = None


_ABOUT = msgspec.json.Decoder(_About)
_MEMBERS = msgspec.json.Decoder(Members)
_EXPECTED = "a trace or a transcript"


def read_run(record: Record, error_pattern: str | None = None) -> Run:
    """Raises ValueError or InvalidTrace, with a message for whoever made the file."""
    if record.problem is not None:
        raise ValueError(record.problem)
    try:
        return _read(record, error_pattern)
    except ValueError:
        shape = shape_of(record.text)
        if is_log(shape) and len(lines := payload(shape["lines"])) == 1:
            shape = shape_of(raw(lines[0][1]))
        seen, read_as = format_shown(shape), FORMATS.get(record.format, MESSAGES)
        if record.at or seen is None or read_as.recognises(shape) or (seen in PLAIN and read_as in PLAIN):
            raise
        raise ValueError(
            f"looks like {seen.title}, but the file is read as {read_as.title}; give it a file of its own"
        ) from None


def _read(record: Record, error_pattern: str | None) -> Run:
    found = FORMATS.get(record.format)
    if found and found.read:
        return _read_as(found, record, error_pattern)
    if OPENS_EXPORT.match(record.text):
        from attestd.traces.otlp.conversion import convert
        from attestd.traces.otlp.spans import read_export

        trace = convert(read_export(record.text), error_pattern).sound_trace()
        return Run(trace.trace_id or "", trace)
    text = b'{"messages":%b}' % record.text if record.text.startswith(b"[") else record.text
    members = decode_record(_MEMBERS, text, _EXPECTED)
    is_native = not record.at and is_trace(members)
    try:
        # A transcript's messages are searched when they are decoded.
        refuse_repeated_keys(text, lambda name: is_native or bool(record.at) or name != "messages")
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    run = _about(members, Trace())
    if is_native:
        run.trace = _trace(members, len(text), error_pattern)
    else:
        run.trace = _transcript(members, record.at, run.id or _place(record), error_pattern)
    run.name = run.id or run.trace.trace_id or ""
    return run


def _read_as(found: FileFormat, record: Record, error_pattern: str | None) -> Run:
    assert found.read is not None
    value = value_of(record)
    try:
        run = found.read(value, error_pattern)
    except ValueError as error:
        raise ValueError(f"looks like {found.title}, but cannot be read: {error}") from None
    run.name = run.trace.trace_id = run.name.strip() or _place(record)
    # The format has its own meaning for `id`.
    own = _about(shape_of(raw(value["lines"][0][1]) if is_log(value) else record.text) | {"id": raw(None)}, run.trace)
    run.assertions, run.group = own.assertions, own.group or run.group
    run.good = run.good if own.good is None else own.good
    return run


def format_of(record: Record) -> FileFormat:
    if (found := FORMATS.get(record.format, MESSAGES)) not in PLAIN or record.at:
        return found
    return OTLP if OPENS_EXPORT.match(record.text) else TRACE if is_trace(shape_of(record.text)) else MESSAGES


def _place(record: Record) -> str:
    return f"{PurePath(record.file).name}:{record.line}"


def _about(members: Members, trace: Trace) -> Run:
    """The members that a user may add to any record."""
    about = decode_record(_ABOUT, encode({key: members.get(key) for key in _About.__struct_fields__}), _EXPECTED)
    assertions = members.get("assertions", ABSENT)
    if not assertions and (key := assertions_key(members)):
        raise ValueError(f"unknown key {key!r} (did you mean 'assertions'?)")
    name = "" if about.id is None else str(about.id).strip()
    return Run(name, trace, assertions, None if about.group is None else str(about.group), _is_good(about.label), name)


def _transcript(members: Members, at: str, trace_id: str, error_pattern: str | None) -> Trace:
    keys = keys_in(at) if at else [key for key in MESSAGE_LISTS if key in members][:1]
    if not keys:
        raise ValueError("neither a transcript (`messages`) nor a trace (`trace_id` and `output`)")
    try:
        found = list(follow(members, keys))
    except KeyError as error:
        raise ValueError(f"there is no `{clip(error.args[0], 100)}` for --at {clip(at, 100)}") from None
    messages = found[-1][0]
    check_trace_size(len(messages))
    try:
        listed = payload(messages)
    except InvalidTrace as error:
        raise ValueError(f"`{keys[-1]}`{str(error).removeprefix('trace')}") from None
    trace = trace_from_messages(listed, trace_id, error_pattern)
    for _, unread in found:
        note_unread_members(unread, ["messages"] * ("messages" not in unread), trace)
        note_absent_messages(unread, trace)
        note_setup(unread, trace)
        refuse_separate_reply(unread | {"messages": messages}, trace)
    return trace


def _trace(members: Members, size: int, error_pattern: str | None) -> Trace:
    check_trace_size(len(members["trace"]) if "trace" in members else size)
    trace = read_sent("trace", members.get("trace") or raw(members))
    if error_pattern:
        apply_error_pattern(trace, error_pattern)
    if "trace" in members:
        note_unread_members(members, ["trace"], trace)
        members = decode_record(_MEMBERS, bytes(members["trace"]), "a trace")
        if key := assertions_key(members):
            raise ValueError(f"`{key}` is not read in `trace`; put `assertions` beside it")
    return trace


def _is_good(label: object) -> bool | None:
    if label is None or label == "":
        return None
    if not isinstance(label, str) or label.strip().lower() not in _LABELS:
        raise ValueError(f'label must be "pass" or "fail", not {repr(label)[:40]}')
    return _LABELS[label.strip().lower()]
