"""Members of a native trace, its steps and its turns that the protocol does not have.

Decoding drops them, so one that could hold a call is a gap. The rule is that of `messages.unknown`, which is slow to
import and is loaded only for a member that is text, a list or an object.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from attestd.wire.display import clip
from attestd.wire.errors import InvalidTrace
from attestd.wire.trace import Gap, Step, Trace, Turn, mark_incomplete
from attestd.wire.values import payload

# The values are Python's, or not yet decoded.
Members = Mapping[str, Any]

_REMEDY = "Put its calls in `steps` or a step's `sub_trace`. If it holds none that were made, move it under `notes`."
_OF_A_TRACE = frozenset({*Trace.__struct_fields__, "id", "group", "label", "assertions", "system"})
_OF_A_STEP, _OF_A_TURN = frozenset(Step.__struct_fields__), frozenset(Turn.__struct_fields__)
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_objects = msgspec.json.Decoder(list[dict[str, Raw]] | None).decode


def note_unread(sent: Raw, trace: Trace) -> None:
    """Marks each trace of the tree that was decoded from `sent`, and lost a member that could hold a call."""
    members: dict[str, Any] = _decode_object(sent)
    try:
        members |= {name: _decode_objects(members[name]) for name in ("steps", "turns") if name in members}
    except msgspec.ValidationError:  # a NaN in their place, which the trace was decoded without
        raise InvalidTrace("a trace's steps and turns must be lists of objects") from None
    if gap := unread_gap(members):
        mark_incomplete(trace, gap)
    for step, given in zip(trace.steps or (), members.get("steps") or (), strict=False):
        if step.sub_trace is not None:
            note_unread(given["sub_trace"], step.sub_trace)


def unread_gap(trace: Members) -> Gap | None:
    """For one trace, without its sub-traces."""
    if not (places := [place for place in _places(trace) if place[1]]):
        return None
    from attestd.traces.messages.form import Call, arguments_of
    from attestd.traces.messages.reader import INERT_MEMBERS
    from attestd.traces.messages.unknown import call_finder

    def calls(steps: list[Members]) -> Iterator[Call]:
        for step in steps:
            if _value(step.get("type")) != "llm_call":
                arguments = arguments_of(_value(step.get("args")))
                yield Call(_value(step.get("tool_call_id")), _value(step.get("name")), arguments)

    in_trace = call_finder(calls(trace.get("steps") or []), INERT_MEMBERS)
    for path, unread, call in places:
        # A model's step may repeat the calls that it asked for. What a call holds is other calls, however alike.
        if name := (call_finder(calls([call]), INERT_MEMBERS) if call else in_trace)(unread):
            return Gap(f"`{path}{clip(name, 100)}` is not read, and could hold a call", _REMEDY)
    return None


def _places(trace: Members) -> Iterator[tuple[str, dict[str, Any], Members | None]]:
    """Each object's path and unknown members, and the object itself if it is a call."""
    yield "", _unknown(trace, _OF_A_TRACE), None
    for name, known in (("steps", _OF_A_STEP), ("turns", _OF_A_TURN)):
        for index, item in enumerate(trace.get(name) or ()):
            if not known.issuperset(item):
                is_call = name == "steps" and _value(item.get("type")) != "llm_call"
                yield f"{name}[{index}].", _unknown(item, known), item if is_call else None


def _unknown(members: Members, known: frozenset[str]) -> dict[str, Any]:
    values = {name: _value(value) for name, value in members.items() if name not in known}
    return {name: value for name, value in values.items() if value and not isinstance(value, int | float)}


def _value(member: Any) -> Any:
    return payload(member) if isinstance(member, Raw) else member
