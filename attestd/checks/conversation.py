"""The user's and the assistant's messages, read from a trace's `turns` and placed among its steps."""

from typing import Literal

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
    # The index, in the message's own trace, of the first step that comes after it.
    before_step: int
    path: str
    # It begins another conversation, so it answers nothing that was said before.
    opens: bool = False


def messages_of(trace: Trace, prefix: str = "") -> list[Message]:
    """`prefix` is the trace's path in its tree. The trace's answer is the last message, if no turn holds it."""
    found = []
    position = 0
    for number, turn in enumerate(trace.turns or ()):
        indices = turn.step_indices
        position = max(position, min(indices)) if indices else position
        if _is_there(turn.input):
            path = f"{prefix}turns[{number}].input"
            found.append(Message("user", _words(turn.input), position, path, turn.opens_conversation))
        position = max(position, max(indices) + 1) if indices else position
        if _is_there(turn.output):
            found.append(Message("assistant", _words(turn.output), position, f"{prefix}turns[{number}].output"))
    said = {message.text for message in found if message.role == "assistant"}
    if said and isinstance(answer := payload(trace.output).get("message"), str) and answer and answer not in said:
        found.append(Message("assistant", answer, len(trace.steps or ()), f"{prefix}output.message"))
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


def place_not_recorded(root_step: int) -> Finding:
    explanation = f"no turn lists step {root_step}, so it is not known which messages came before it"
    return no_evidence(explanation, "List each step in the step_indices of its turn.", f"steps[{root_step}]")
