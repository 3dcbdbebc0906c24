"""A chat transcript as a trace."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attestd.traces.bills import Bill, add_totals
from attestd.traces.messages import Message, read_messages
from attestd.traces.messages import TranscriptError as TranscriptError
from attestd.traces.messages.form import WATCH_REMEDY
from attestd.traces.messages.tagged_text import TEXT_REMEDY
from attestd.traces.recorder import Recorder
from attestd.wire.display import clip
from attestd.wire.trace import ABSENT, Gap, Handoff, Step, Trace, mark_incomplete
from attestd.wire.values import raw

# ReAct's lines, or a reply that opens as a call's JSON. A framework that runs these records them itself, so they
# are a gap only where the messages are the whole record.
_REACT_LINE = "\nAction Input:"
_OPENS_AS_CALL = re.compile(
    r"Action Input:|[\s\[]*+(?:```(?:json)?[\s\[]*+)?\{\s*\"(?:name|tool|action)\"\s*:\s*\"[^\"]*+\"\s*,"
    r"\s*\"(?:arguments|args|parameters|action_input|tool_input)\""
).match
_UNBILLED = Bill.of(None, None)


def trace_from_messages(
    messages: Sequence[Mapping[str, Any]], trace_id: str | None = None, error_pattern: str | None = None
) -> Trace:
    """A tool result that matches `error_pattern` (RE2) marks its call as failed. Raises ValueError."""
    return trace_from_read(read_transcript(messages), trace_id, error_pattern)


def read_transcript(messages: Any) -> list[Message]:
    if not isinstance(messages, list | tuple) or not messages:
        raise TranscriptError("messages must be a non-empty list")
    read = read_messages(messages)
    if read and all(message.is_unreadable for message in read):
        raise TranscriptError(f"no message is in a known format: {read[0].gaps[0].cause}")
    return read


def trace_from_read(messages: list[Message], trace_id: str | None, error_pattern: str | None) -> Trace:
    """As `trace_from_messages`, for messages that have been read."""
    drop_granted_requests(messages)
    _doubt_other_speakers(messages)
    recorder = Recorder(error_pattern)
    output: dict[str, Any] = {"message": None}
    bills: list[Bill] = []
    handoffs: list[Handoff] = []
    for message in messages:
        start = len(recorder.steps)
        if message.role == "assistant":
            bills.append(Bill.of(message.model, message.usage, [message]) if message.usage else _UNBILLED)
            recorder.add(_model_step(message, bills[-1]))
        if message.role == "unknown" or (message.role == "assistant" and (message.words or message.withheld)):
            output = {"message": message.words or None}
        if message.structured is not None:
            output["structured"] = message.structured
        expected = len(recorder.steps) + len(message.calls)
        recorder.replay(message)
        # A result proves its own call, and also that some messages were cut.
        for step in recorder.steps[expected:]:
            cause = clip(f"a result answers a call of {step.name!r}, which is not in the messages")
            recorder.gaps.append(Gap(cause, "Include every message of the run."))
        for step in recorder.steps[start:] if message.speaker else ():
            step.agent_id = message.speaker
        if message.hands_to:
            handoffs.append(Handoff(message.speaker or "", message.hands_to, len(recorder.steps)))
            recorder.add(Step("agent_call", message.hands_to, agent_id=message.hands_to))
    question = ABSENT if recorder.question is None else raw({"message": recorder.question})
    trace = finish(Trace(trace_id or "transcript", raw(output), input=question), recorder, messages)
    trace.agent_id = next(filter(None, (step.agent_id for step in recorder.steps)), None)
    trace.handoffs = handoffs or None
    # What is missing from the messages had its cost too.
    if any(bill.tokens.total for bill in bills) and not (trace.metadata and trace.metadata.recording_gaps):
        add_totals(trace, bills)
    return trace


def _model_step(reply: Message, bill: Bill) -> Step:
    result: dict[str, Any] = {"completion": reply.words or None}
    if bill.tokens.total:
        result |= {"tokens": bill.tokens.total, "input_tokens": bill.tokens.input, "output_tokens": bill.tokens.output}
    return Step("llm_call", "completion", raw({"model": reply.model}) if reply.model else ABSENT, raw(result))


def _doubt_other_speakers(messages: list[Message]) -> None:
    """A graph often passes an agent's report on as a user's message that has the agent's name."""
    said = [message for message in messages if message.role == "user"]
    for message in said:
        if message.speaker not in (None, said[0].speaker):
            cause = clip(f"the user's message named {message.speaker!r} may be the report of an agent")
            message.omissions.append(Gap(cause, WATCH_REMEDY))
            message.text, message.withheld = None, True


def drop_granted_requests(messages: list[Message]) -> None:
    """A request for approval and the call that it is about are one call."""
    if granted := {call.approval_id for message in messages for call in message.calls if call.approval_id}:
        for message in messages:
            message.calls = [call for call in message.calls if call.approval_id or call.id not in granted]
    if requests := [message for message in messages if message.repeats]:
        seen = granted | {call.id for message in messages if not message.repeats for call in message.calls}
        for message in requests:
            message.calls = [call for call in message.calls if call.id not in seen]
            seen.update(call.id for call in message.calls)
            message.role = "tool"  # it is no reply of its own


def finish(trace: Trace, recorder: Recorder, messages: list[Message]) -> Trace:
    """Gives the trace the steps, turns and gaps of the `messages`, which the recorder has replayed."""
    trace.schema_version, trace.steps, trace.turns = 2, recorder.steps, recorder.turns
    trace.instructions = recorder.instructions
    for gap in [*recorder.gaps, *(gap for message in messages for gap in message.omissions)]:
        mark_incomplete(trace, gap)
    replies = [message.text for message in messages if message.role == "assistant" and not message.calls]
    if any(_REACT_LINE in text or _OPENS_AS_CALL(text) for text in replies if text):
        mark_incomplete(trace, Gap("a reply has a call written as text", TEXT_REMEDY))
    return trace
