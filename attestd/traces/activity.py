"""What a run did, as a tree. Spans and the frameworks' callbacks both come down to this."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw, Struct

from attestd.traces.messages import Message, TranscriptError, read_messages
from attestd.wire.display import clip
from attestd.wire.trace import ABSENT, Gap, StepError

# A chain is anything else that holds activities. One with a prompt is a run, like an agent.
Kind = Literal["agent", "chain", "model", "embedding", "tool", "retrieval", "handoff"]


class Spend(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> int | None:
        if self.total_tokens is None and self.input_tokens is not None and self.output_tokens is not None:
            return self.input_tokens + self.output_tokens
        return self.total_tokens


class Activity(Struct, eq=False):
    """None, or an absent payload, means that it was not recorded."""

    kind: Kind
    name: str
    started_ms: int | float | None = None
    ended_ms: int | float | None = None
    # Activities are recorded in this order, and otherwise as they stand in the tree.
    rank: int = 0
    children: list["Activity"] = []
    error: StepError | None = None
    # Of a model call or a run.
    prompt: list[Message] | None = None
    reply: list[Message] | None = None
    model: str | None = None
    spend: Spend | None = None
    exchange: Raw = ABSENT
    structured: Raw = ABSENT
    # The model is known to have asked for no tool, even if its reply was not recorded.
    stopped: bool = False
    # Of a chain: why it may have been a call.
    doubt: str | None = None
    # Of a tool call or a retrieval.
    args: Raw = ABSENT
    result: Raw = ABSENT
    call_id: str | None = None
    agent_id: str | None = None
    conversation_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None


def read_or_gap(messages: Any, name: str) -> list[Message]:
    """Recording must not break the agent, so messages that cannot be read become a gap."""
    try:
        return read_messages(messages, name, is_reply=True)
    except TranscriptError as error:
        gap = Gap(clip(f"{error}, so it could not be read"), "Record the messages whole, in a format of docs/check.md.")
        return [Message("unknown", gaps=[gap])]


def nearest(activity: Activity) -> Iterator[Activity]:
    """What is directly inside it, looking through chains."""
    stack = activity.children[::-1]
    while stack:
        child = stack.pop()
        if child.kind == "chain":
            stack += child.children[::-1]
        else:
            yield child


def count_once(activity: Activity) -> None:
    """Two layers of instrumentation may both record one call. The inner one stands, and fills its gaps."""
    if activity.kind not in ("model", "embedding", "tool", "retrieval") or not activity.children:
        return
    twins = [inner for inner in nearest(activity) if _is_twin(activity, inner)]
    if not twins:
        return
    if len(twins) == 1 or activity.kind == "model":
        inner = twins[-1]
        for member in ("prompt", "reply", "model", "exchange", "args", "result", "call_id", "error", "agent_id"):
            setattr(inner, member, getattr(inner, member) or getattr(activity, member))
        if len(twins) == 1 and (inner.spend is None or inner.spend.cost_usd is None):
            inner.spend = activity.spend or inner.spend
    activity.kind, activity.prompt = "chain", None


def _is_twin(outer: Activity, inner: Activity) -> bool:
    if outer.kind in ("model", "embedding"):
        return inner.kind == outer.kind
    ids = {outer.call_id, inner.call_id} - {None}
    same_args = not (outer.args and inner.args) or outer.args == inner.args
    return inner.kind == outer.kind and inner.name == outer.name and len(ids) < 2 and same_args
