"""What a run did, as a tree. Spans and the frameworks' callbacks both come down to this."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from msgspec import Raw, Struct

from attestd.traces.bills import Bill
from attestd.traces.messages import Call, Message, TranscriptError, read_messages
from attestd.wire.display import clip
from attestd.wire.trace import ABSENT, Gap, OfferedTool, StepError

# A chain is anything else that holds activities. One with a prompt is a run, like an agent.
Kind = Literal["agent", "chain", "model", "embedding", "tool", "retrieval", "handoff"]


class Spend(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def of(cls, model: object, usage: object, reply: list[Message] | None = None) -> Self | None:
        """From a framework's usage, with the cost at listed prices. None if it has no count."""
        bill = Bill.of(model, usage, reply or ())
        return cls(*bill.tokens, bill.usd) if any(bill.tokens) else None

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
    # It is known to have asked for one.
    ends_in_call: bool = False
    # The reply leaves out the calls that it asked for, so the tools that run next are taken for those.
    omits_calls: bool = False
    # A system prompt that the source keeps apart from `prompt`.
    instructions: str | None = None
    offered_tools: list[OfferedTool] = []
    response_id: str | None = None
    # The id of the response or conversation, kept by the provider, that the prompt continues.
    continues: str | None = None
    # Why it may have been, or have held, calls and costs that are not recorded.
    doubt: Gap | None = None
    # Of a chain: it is a guardrail or a grader, whose prompts are no part of the conversation.
    aside: bool = False
    # The instrumentation library that recorded it.
    source: str = ""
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
        return unread(
            f"{error}, so it could not be read",
            "Record the messages whole, in a format that `attest guide formats` lists.",
        )


def unread(cause: str, remedy: str) -> list[Message]:
    """Stands for messages that the source has lost."""
    return [Message("unknown", gaps=[Gap(clip(cause), remedy)])]


def calls_in(messages: list[Message] | None) -> list[Call]:
    return [call for message in messages or () for call in message.calls]


def nearest(activity: Activity) -> Iterator[Activity]:
    """What is directly inside it, looking through chains."""
    stack = activity.children[::-1]
    while stack:
        child = stack.pop()
        if child.kind == "chain":
            stack += child.children[::-1]
        else:
            yield child
