"""The trace: what an agent did in one run.

Payloads stay `Raw` (undecoded JSON) because most checks never read them.
"""

from itertools import compress
from operator import attrgetter
from typing import Final, Literal, get_args

from msgspec import Raw, Struct

StepType = Literal["llm_call", "tool_call", "retrieval", "agent_call"]
STEP_TYPES: Final = frozenset(get_args(StepType))

# An empty Raw: the member was not sent at all.
ABSENT: Final = Raw()
# A row names only the first, and a source can have one for each message.
_MOST_GAPS = 10


class StepError(Struct, omit_defaults=True, gc=False):
    type: str | None = None
    message: str | None = None


class Step(Struct, omit_defaults=True, gc=False):
    type: StepType
    name: str
    args: Raw = ABSENT
    result: Raw = ABSENT
    metadata: Raw = ABSENT
    sub_trace: "Trace | None" = None
    started_at_ms: int | float | None = None
    ended_at_ms: int | float | None = None
    agent_id: str | None = None
    agent_role: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    tool_call_id: str | None = None
    retry_of: int | None = None
    error: StepError | None = None
    exchange: Raw = ABSENT
    # Calls of one trace with the same value came from one model reply, so none had seen another's result.
    reply_id: str | None = None
    # The call worked, even if its result reads as a failure.
    succeeded: bool = False
    # The tool asked a model, so its result may be only that model's word.
    asked_model: bool = False


class Turn(Struct, omit_defaults=True, gc=False):
    """A user message (`input`), the steps that followed it, then an assistant message (`output`)."""

    index: int
    step_indices: list[int] | None = None
    span_id: str | None = None
    input: Raw = ABSENT
    output: Raw = ABSENT
    # Its user message begins another conversation, so it answers nothing that the assistant said before.
    opens_conversation: bool = False


class Handoff(Struct, gc=False):
    from_agent: str
    to_agent: str
    step_index: int


class OfferedTool(Struct, omit_defaults=True, gc=False):
    """A tool that a model was told it could call."""

    name: str
    description: str | None = None
    # The JSON Schema of its arguments.
    parameters: Raw = ABSENT
    # An MCP server's hints about it, such as `readOnlyHint`.
    annotations: Raw = ABSENT


class Gap(Struct, frozen=True, omit_defaults=True, gc=False):
    """A reason why a trace may lack calls."""

    # The part of the source that is to blame, as a clause: "messages[3] has a block of unknown type 'x'".
    cause: str
    # How to record what is missing, as a sentence.
    remedy: str
    # Whose message has the part that was not read, if it has other words too. Its text may then be longer.
    partial_message: Literal["user", "assistant"] | None = None


class TraceMetadata(Struct, omit_defaults=True, gc=False):
    total_tokens: int | float | None = None
    cost_usd: int | float | None = None
    latency_ms: int | float | None = None
    model: str | None = None
    timestamp: str | None = None
    aggregate_tokens: int | float | None = None
    aggregate_cost_usd: int | float | None = None
    aggregate_latency_ms: int | float | None = None
    agent_count: int | None = None
    # False when the source may lack calls, so that their absence proves nothing. `recording_gaps` says why.
    tool_calls_recorded: bool | None = None
    recording_gaps: list[Gap] | None = None
    # The figures that this sub-trace lacks because its source gives only a total, which a trace above it holds.
    counted_in_parent: list[str] | None = None


class Trace(Struct, omit_defaults=True, gc=False):
    trace_id: str | None = None
    output: Raw = ABSENT
    schema_version: int | None = None
    agent_id: str | None = None
    input: Raw = ABSENT
    steps: list[Step] | None = None
    metadata: TraceMetadata | None = None
    parent_trace_id: str | None = None
    conversation_id: str | None = None
    turns: list[Turn] | None = None
    handoffs: list[Handoff] | None = None
    # Each name once, from this trace's own model calls. None if the source does not show them.
    offered_tools: list[OfferedTool] | None = None
    # What the agent was told beside the conversation: a list of its system prompts.
    instructions: Raw = ABSENT
    # In place of the rest: what an SDK or a framework gave a client, for `traces.deferred` to read.
    unread_source: Raw = ABSENT


class Node(Struct, gc=False):
    """One trace of a tree. `path` prefixes its members' paths: "" or "steps[2].sub_trace."."""

    trace: Trace
    parent: Trace | None
    depth: int
    path: str


_sub_trace = attrgetter("sub_trace")


def walk(root: Trace, parent: Trace | None = None, depth: int = 0, path: str = "") -> list[Node]:
    """The root and every delegated trace, depth first."""
    nodes, steps = [Node(root, parent, depth, path)], root.steps or ()
    for index in compress(range(len(steps)), map(_sub_trace, steps)):
        if (sub_trace := steps[index].sub_trace) is not None:
            nodes += walk(sub_trace, root, depth + 1, f"{path}steps[{index}].sub_trace.")
    return nodes


def mark_incomplete(trace: Trace, gap: Gap) -> None:
    """Notes that the trace may lack calls, and why."""
    metadata = trace.metadata = trace.metadata or TraceMetadata()
    metadata.tool_calls_recorded = False
    gaps = metadata.recording_gaps = metadata.recording_gaps or []
    is_new_kind = gap.partial_message and all(each.partial_message != gap.partial_message for each in gaps)
    if is_new_kind or (len(gaps) < _MOST_GAPS and gap not in gaps):
        gaps.append(gap)
