"""The trace: what an agent did in one run."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from msgspec.json import decode

from attest._messages import framework_data
from attest._proto.record import Record, wire_form
from attest._scope import tell_worlds
from attest._values import evidence
from attestd.traces.unread_members import unread_gap
from attestd.wire import trace as wire
from attestd.wire.values import encode


def new_trace_id() -> str:
    return f"trc_{secrets.token_hex(6)}"


@dataclass
class StepError(Record):
    type: str = "error"
    message: str | None = None


@dataclass
class Exchange(Record):
    request: Any
    response: Any


@dataclass
class Step(Record):
    """One thing that the agent did. A payload that is None was not recorded."""

    type: str
    name: str
    args: Any = None
    result: Any = None
    sub_trace: "Trace | None" = None
    metadata: Any = None
    started_at_ms: int | float | None = None
    ended_at_ms: int | float | None = None
    agent_id: str | None = None
    agent_role: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    tool_call_id: str | None = None
    retry_of: int | None = None
    error: StepError | None = None
    exchange: Exchange | None = None
    # Calls of one trace with the same value came from one model reply, so none had seen another's result.
    reply_id: str | None = None
    # The call worked, even if its result reads as a failure.
    succeeded: bool = False
    # The tool asked a model, so its result may be only that model's word.
    asked_model: bool = False

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Reads the wire form. An unknown member that could hold a call is a ValueError, since it would be lost."""
        step = super().from_dict(data := _without_nulls(data))
        if gap := unread_gap({"steps": [data]}):
            raise ValueError(f"invalid Step: {gap.cause.replace('steps[0].', '', 1)}. {gap.remedy}")
        if step.sub_trace is not None:
            _mark_gaps(step.sub_trace, data["sub_trace"])
        return step

    def to_dict(self) -> dict[str, Any]:
        # Spelt out, because a loop over the fields would take a third of the client's time for an evaluation.
        members: dict[str, Any] = {"type": self.type, "name": self.name}
        if self.args is not None:
            members["args"] = self.args
        if self.result is not None:
            members["result"] = self.result
        if self.sub_trace is not None:
            members["sub_trace"] = wire_form(self.sub_trace)
        if self.metadata is not None:
            members["metadata"] = self.metadata
        if self.started_at_ms is not None:
            members["started_at_ms"] = self.started_at_ms
        if self.ended_at_ms is not None:
            members["ended_at_ms"] = self.ended_at_ms
        if self.agent_id is not None:
            members["agent_id"] = self.agent_id
        if self.agent_role is not None:
            members["agent_role"] = self.agent_role
        if self.span_id is not None:
            members["span_id"] = self.span_id
        if self.parent_span_id is not None:
            members["parent_span_id"] = self.parent_span_id
        if self.tool_call_id is not None:
            members["tool_call_id"] = self.tool_call_id
        if self.retry_of is not None:
            members["retry_of"] = self.retry_of
        if self.error is not None:
            members["error"] = wire_form(self.error)
        if self.exchange is not None:
            members["exchange"] = wire_form(self.exchange)
        if self.reply_id is not None:
            members["reply_id"] = self.reply_id
        if self.succeeded:
            members["succeeded"] = self.succeeded
        if self.asked_model:
            members["asked_model"] = self.asked_model
        return members


@dataclass
class Turn(Record):
    """A user message (`input`), the steps that followed it, then an assistant message (`output`)."""

    index: int
    step_indices: list[int] = field(default_factory=list)
    span_id: str | None = None
    input: Any = None
    output: Any = None
    # True if its user message begins another conversation, and so confirms nothing.
    opens_conversation: bool | None = None


@dataclass
class OfferedTool(Record):
    """A tool that a model was told it could call. `parameters` is the JSON Schema of its arguments."""

    name: str
    description: str | None = None
    parameters: Any = None
    annotations: dict[str, Any] | None = None


@dataclass
class Handoff(Record):
    from_agent: str
    to_agent: str
    step_index: int


@dataclass
class Gap(Record):
    """A reason why a trace may lack calls: the `cause`, as a clause, and the `remedy`, as a sentence."""

    cause: str
    remedy: str
    # "user" or "assistant", if a message of theirs may have had more words than the trace shows.
    partial_message: str | None = None


@dataclass
class TraceMetadata(Record):
    total_tokens: int | float | None = None
    cost_usd: int | float | None = None
    latency_ms: int | float | None = None
    model: str | None = None
    timestamp: str | None = None
    # False when the source may lack calls, so that their absence proves nothing. `recording_gaps` says why.
    tool_calls_recorded: bool | None = None
    recording_gaps: list[Gap] | None = None

    _nested = ("recording_gaps",)


@dataclass
class Trace(Record):
    trace_id: str
    output: dict[str, Any]
    schema_version: int = 1
    agent_id: str | None = None
    input: Any = None
    steps: list[Step] = field(default_factory=list)
    metadata: TraceMetadata | None = None
    parent_trace_id: str | None = None
    conversation_id: str | None = None
    turns: list[Turn] = field(default_factory=list)
    handoffs: list[Handoff] = field(default_factory=list)
    # None if the source does not show them.
    offered_tools: list[OfferedTool] | None = None
    # The agent's system prompts.
    instructions: list[str] | None = None

    _nested = ("steps", "metadata", "turns", "handoffs", "offered_tools")
    _optional_lists = ("turns", "handoffs")

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Reads the wire form. It is incomplete with no `steps`, or with an unknown member that could hold a call."""
        data = _without_nulls(data)
        trace = super().from_dict(data)
        _mark_gaps(trace, data)
        return trace

    @classmethod
    def from_messages(cls, messages: Any, *, trace_id: str | None = None, error_pattern: str | None = None) -> "Trace":
        """Reads a chat transcript, given as dicts or as an SDK's or a framework's message objects.

        It also takes a LangGraph state or snapshot, and the OpenAI Agents SDK's RunState.
        A tool result that matches the regex `error_pattern` marks its call as failed.
        """
        from attestd.traces.states import trace_from_state

        trace = trace_from_state(
            evidence(framework_data(messages), "messages"), trace_id or new_trace_id(), error_pattern
        )
        return client_trace(trace)


def client_trace(trace: wire.Trace) -> Trace:
    """A trace that the engine's code has made, as the client's type. Running worlds hear of it."""
    tell_worlds("trace")
    return Trace.from_dict(decode(encode(trace)))


def mark_incomplete(trace: Trace, gap: Gap) -> None:
    """Notes that the trace may lack calls, and why. The old metadata is left as it was: copies may share it."""
    metadata = trace.metadata or TraceMetadata()
    gaps = metadata.recording_gaps or []
    trace.metadata = replace(metadata, tool_calls_recorded=False, recording_gaps=gaps if gap in gaps else [*gaps, gap])


_NO_STEPS = Gap("the trace has no `steps`", 'List its calls there, or write "steps": [] if there were none.')


def _mark_gaps(trace: Trace, data: Mapping[str, Any]) -> None:
    if "steps" not in data:
        mark_incomplete(trace, _NO_STEPS)
    if gap := unread_gap(data):
        mark_incomplete(trace, Gap(gap.cause, gap.remedy))
    for step, members in zip(trace.steps, data.get("steps", ()), strict=True):
        if step.sub_trace is not None:
            _mark_gaps(step.sub_trace, members["sub_trace"])


def _without_nulls(record: Any) -> Any:
    """On the wire, null in an optional member means absent. Payloads keep their nulls."""
    if isinstance(record, (list, tuple)):
        return [_without_nulls(item) for item in record]
    if not isinstance(record, Mapping):
        return record
    return {
        name: _without_nulls(value) if name in ("steps", "sub_trace", "turns", "error") else value
        for name, value in record.items()
        if value is not None
    }
