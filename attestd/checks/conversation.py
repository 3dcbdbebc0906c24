"""The user's and the assistant's messages, read from a trace's `turns` and placed among its steps."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw, Struct

from attestd.checks.base import Finding, no_evidence
from attestd.wire.trace import Trace
from attestd.wire.values import as_text, payload

Role = Literal["user", "assistant"]
_NULL = Raw(b"null")


class Message(Struct, gc=False):
    role: Role
    # None when there was a message, but its words were not recorded.
    text: str | None
    # The index of the first step that comes after it.
    before_step: int
    path: str


def messages_of(trace: Trace) -> list[Message]:
    found = []
    position = 0
    for number, turn in enumerate(trace.turns or ()):
        indices = turn.step_indices
        position = max(position, min(indices)) if indices else position
        if _is_there(turn.input):
            found.append(Message("user", _words(turn.input), position, f"turns[{number}].input"))
        position = max(position, max(indices) + 1) if indices else position
        if _is_there(turn.output):
            found.append(Message("assistant", _words(turn.output), position, f"turns[{number}].output"))
    return found


def _is_there(sent: Raw) -> bool:
    return bool(sent) and sent != _NULL


def _words(sent: Raw) -> str | None:
    value = payload(sent)
    if isinstance(value, dict) and "message" in value:
        value = value["message"]
    return None if value is None else as_text(value)


def messages_not_recorded(path: str = "turns") -> Finding:
    hint = "Record the messages: add_user_message and add_assistant_message, an adapter, or a transcript."
    what = "the conversation's messages were" if path == "turns" else f"the text of {path} was"
    return no_evidence(f"{what} not recorded", hint, path)


def place_not_recorded(index: int) -> Finding:
    explanation = f"no turn lists step {index}, so it is not known which messages came before it"
    return no_evidence(explanation, "List each step in the step_indices of its turn.", f"steps[{index}]")


def in_order(messages: list[Message], calls: list[int]) -> Iterator[Message | int]:
    """The messages and the indexes of the calls, as they happened."""
    position = 0
    for message in messages:
        while position < len(calls) and calls[position] < message.before_step:
            yield calls[position]
            position += 1
        yield message
    yield from calls[position:]


def transcript(trace: Trace, messages: list[Message], calls: list[int]) -> list[dict[str, Any]]:
    """The `conversation` target. It is JSON, so that no message can pose as another speaker's."""
    entries = []
    for event in in_order(messages, calls):
        if isinstance(event, Message):
            entries.append({"role": event.role, "content": event.text})
            continue
        step = (trace.steps or [])[event]
        error = step.error and (step.error.message or step.error.type or "failed")
        details = {"args": payload(step.args), "result": payload(step.result), "error": error}
        entries.append({"role": "tool", "name": step.name} | {k: v for k, v in details.items() if v is not None})
    return entries
