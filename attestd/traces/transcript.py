"""A chat transcript as a trace."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attestd.traces.messages import Message, read_messages
from attestd.traces.messages import TranscriptError as TranscriptError
from attestd.traces.messages.tagged_text import TEXT_REMEDY
from attestd.traces.recorder import Recorder
from attestd.wire.trace import ABSENT, Gap, Step, Trace, mark_incomplete
from attestd.wire.values import raw

# ReAct's lines, or a reply that opens as a call's JSON. A framework that runs these records them itself, so they
# are a gap only where the messages are the whole record.
_UNTAGGED_CALL = re.compile(
    r"^Action Input:|\A[\s\[]*+(?:```(?:json)?[\s\[]*+)?\{\s*\"(?:name|tool|action)\"\s*:\s*\"[^\"]*+\"\s*,"
    r"\s*\"(?:arguments|args|parameters|action_input|tool_input)\"",
    re.MULTILINE,
)


def trace_from_messages(
    messages: Sequence[Mapping[str, Any]], trace_id: str | None = None, error_pattern: str | None = None
) -> Trace:
    """A tool result that matches `error_pattern` (RE2) marks its call as failed. Raises ValueError."""
    if not isinstance(messages, list | tuple) or not messages:
        raise TranscriptError("messages must be a non-empty list")
    read = read_messages(messages)
    if read and all(message.is_unreadable for message in read):
        raise TranscriptError(f"no message is in a known format: {read[0].gaps[0].cause}")
    drop_granted_requests(read)
    recorder = Recorder(error_pattern)
    answer = None
    for message in read:
        if message.role == "assistant":
            recorder.add(Step("llm_call", "completion", result=raw({"completion": message.words or None})))
        if message.role == "unknown" or (message.role == "assistant" and (message.words or message.withheld)):
            answer = message.words or None
        recorder.replay(message)
    question = ABSENT if recorder.question is None else raw({"message": recorder.question})
    return finish(Trace(trace_id or "transcript", raw({"message": answer}), input=question), recorder, read)


def drop_granted_requests(messages: list[Message]) -> None:
    """A request for approval and the call that follows it are one call."""
    if granted := {call.approval_id for message in messages for call in message.calls if call.approval_id}:
        for message in messages:
            message.calls = [call for call in message.calls if call.id not in granted]


def finish(trace: Trace, recorder: Recorder, messages: list[Message]) -> Trace:
    """Gives the trace the steps, turns and gaps of the `messages`, which the recorder has replayed."""
    trace.schema_version, trace.steps, trace.turns = 2, recorder.steps, recorder.turns
    for gap in [*recorder.gaps, *(gap for message in messages for gap in message.omissions)]:
        mark_incomplete(trace, gap)
    if any(m.role == "assistant" and m.text and not m.calls and _UNTAGGED_CALL.search(m.text) for m in messages):
        mark_incomplete(trace, Gap("a reply has a call written as text", TEXT_REMEDY))
    return trace
