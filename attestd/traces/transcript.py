"""A chat transcript as a trace."""

from collections.abc import Mapping, Sequence
from typing import Any

from attestd.traces.messages import TranscriptError as TranscriptError
from attestd.traces.messages import read_messages
from attestd.traces.recorder import Recorder
from attestd.wire.display import clip
from attestd.wire.trace import ABSENT, Step, Trace
from attestd.wire.values import raw


def trace_from_messages(
    messages: Sequence[Mapping[str, Any]], trace_id: str | None = None, error_pattern: str | None = None
) -> Trace:
    """A tool result that matches `error_pattern` (RE2) marks its call as failed. Raises ValueError."""
    if not isinstance(messages, list | tuple) or not messages:
        raise TranscriptError("messages must be a non-empty list")
    recorder = Recorder(error_pattern)
    answer = None
    for position, message in enumerate(read_messages(messages)):
        if message.role == "assistant":
            text = message.words or None
            recorder.add(Step("llm_call", "completion", result=raw({"completion": text})))
            answer = text or answer
        for result in recorder.replay(message):
            problem = clip(f"no tool call has the id {result.id!r} that this result answers")
            raise TranscriptError(f"messages[{position}]: {problem}")
    return Trace(
        trace_id=trace_id or "transcript",
        # Version 2 promises that failures are marked, which a bare transcript cannot.
        schema_version=2 if recorder.marks_failures else 1,
        input=ABSENT if recorder.question is None else raw({"message": recorder.question}),
        output=raw({"message": answer}),
        steps=recorder.steps,
        turns=recorder.turns,
    )
