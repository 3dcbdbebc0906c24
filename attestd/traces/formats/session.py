"""One agent's part of a log, and how the agents of a log become one trace.

A format's module goes through its log and tells a `Session` what was said. A call that starts another agent is noted
in `delegates`, with that agent's session, or with None if the log lacks it. Nothing that the agent did is removed:
a tool's history may forget compacted or rewound messages, but their calls were made.
"""

from typing import Any

from attestd.traces.messages import Message, read_messages
from attestd.traces.messages.form import FORMAT_REMEDY
from attestd.traces.transcript import trace_from_read
from attestd.wire.display import clip
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH
from attestd.wire.trace import Gap, Step, Trace, TraceMetadata, mark_incomplete, walk
from attestd.wire.values import is_number, raw

_KEEP_FILES = "Keep the sub-agent's log where the tool wrote it. If it writes none, check the run's spans or traffic."
_NO_HISTORY = "Check the whole log, from the start of the session."


class Session:
    def __init__(self, agent: object = None, is_delegate: bool = False) -> None:
        self.agent = agent if isinstance(agent, str) and agent else None
        # Its "user" is another agent.
        self.is_delegate = is_delegate
        self.messages: list[Message] = []
        self.gaps: list[Gap] = []
        # By the id of the call that started each.
        self.delegates: dict[str, Session | None] = {}
        # More sub-agents of the run. Those that no call turns out to have started go at the end.
        self.others: list[Session] = []
        # The tool's own totals, with those of all sub-agents.
        self.stated_tokens: object = None
        self.stated_cost: object = None
        # It made a model call whose usage the log does not give.
        self.has_unbilled_call = False
        self.has_replied = False
        self._replies: dict[str, Message] = {}
        self._agent_calls: set[str] = set()

    def read(self, given: Any, place: str, position: int) -> list[Message]:
        """Reads a message or an item in a provider's format, without adding it."""
        return read_messages([given], place, is_reply=True, start=position)

    def add(self, messages: list[Message], reply_key: object = None) -> Message | None:
        """Fragments with one `reply_key` are one reply, even with results between them. Returns the last reply."""
        reply = None
        for message in messages:
            if message.role != "assistant":
                self.messages.append(message)
                if message.is_users:  # some gateways give every reply the same id
                    self._replies.clear()
                continue
            self.has_replied = True
            reply = self._replies.setdefault(str(reply_key), message) if reply_key else message
            if reply is message:
                self.messages.append(message)
            else:
                reply.text = (reply.text or "") + message.text if message.text else reply.text
                reply.withheld |= message.withheld
                reply.calls += message.calls
                reply.results += message.results
                reply.gaps += message.gaps
                reply.omissions += message.omissions
        return reply

    def add_result(self, call_id: object, name: object, content: Any, failed: bool | None = None) -> None:
        self.messages.append(message := Message("tool"))
        message.add_result(call_id, name, content, failed)

    def add_agent(self, delegate: "Session | None") -> None:
        """An agent that ran here, though no tool call started it."""
        call_id = f"agent-{len(self.messages)}"
        self.messages.append(message := Message("tool"))
        message.add_call(call_id, (delegate and delegate.agent) or "agent", None)
        self.delegates[call_id] = delegate
        self._agent_calls.add(call_id)

    def add_gap(self, cause: str, remedy: str = FORMAT_REMEDY) -> None:
        self.gaps.append(Gap(clip(cause), remedy))

    def starts_midway(self, where: str) -> None:
        self.add_gap(f"{where} continues a conversation whose start is not in the file", _NO_HISTORY)

    def trace(self, error_pattern: str | None) -> Trace:
        if not self.messages and not self.others:
            raise ValueError(self.gaps[0].cause if self.gaps else "it has no message")
        placed = self._family()
        for other in self.others:
            if other not in placed and other.messages:
                placed |= other._family()
                self.add_agent(other)
                if any(message.calls for message in other.messages):
                    self.add_gap("the log does not show which call started one of its sub-agents", _KEEP_FILES)
        return self._trace(error_pattern, 0, set())

    def _family(self) -> set["Session"]:
        found, waiting = {self}, [self]
        while waiting:
            session = waiting.pop()
            for call in (call for message in session.messages for call in message.calls):
                if (delegate := session.delegates.get(str(call.id))) and delegate not in found:
                    found.add(delegate)
                    waiting.append(delegate)
        return found

    def _trace(self, error_pattern: str | None, depth: int, done: set["Session"]) -> Trace:
        done.add(self)
        task = None
        if self.is_delegate and not depth:
            for message in reversed([message for message in self.messages if message.role == "user"]):
                task, message.role = message.text or task, "tool"
        trace = trace_from_read(self.messages, f"agent-{len(done)}", error_pattern)
        trace.agent_id = self.agent or trace.agent_id
        trace.input = trace.input if task is None else raw({"message": task})
        for step in trace.steps or ():
            if step.tool_call_id in self.delegates:
                self._attach(step, error_pattern, depth + 1, done)
        for gap in self.gaps:
            mark_incomplete(trace, gap)
        if trace.metadata and (self.has_unbilled_call or self.gaps):
            trace.metadata.total_tokens = trace.metadata.cost_usd = None
        _share_out(trace, "total_tokens", self.stated_tokens)
        _share_out(trace, "cost_usd", self.stated_cost)
        return trace

    def _attach(self, step: Step, error_pattern: str | None, depth: int, done: set["Session"]) -> None:
        delegate = self.delegates[str(step.tool_call_id)]
        if step.tool_call_id in self._agent_calls:
            step.type, step.tool_call_id, step.reply_id = "agent_call", None, None
        if delegate in done:  # it was resumed, and all of its work is under the first call
            return
        if depth > MAX_SUB_TRACE_DEPTH:
            self.add_gap(f"sub-agents nest more than {MAX_SUB_TRACE_DEPTH} deep", "Check their logs by themselves.")
            return
        if delegate is None or not delegate.messages:
            delegate = Session()
            delegate.add_gap(f"the work of the agent that {step.name!r} started is not in the log", _KEEP_FILES)
        step.sub_trace = delegate._trace(error_pattern, depth, done)


def _share_out(trace: Trace, figure: str, stated: object) -> None:
    """Makes the tree add up to a stated total. The root takes all that no sub-agent is known to have spent."""
    if is_number(stated) and 0 < stated < 1e15:
        whole: float = stated if isinstance(stated, int) else float(stated)
        root, *below = [_metadata(node.trace) for node in walk(trace)]
        rest = whole - total(*(getattr(each, figure) for each in below))
        # Our list prices may be above what the tool says that it paid.
        is_overpriced = figure == "cost_usd" and rest < 0
        for each in below:
            if is_overpriced or getattr(each, figure) is None:
                setattr(each, figure, None)
                each.counted_in_parent = sorted({*(each.counted_in_parent or ()), figure})
        known = root.total_tokens or 0 if figure == "total_tokens" else 0
        setattr(root, figure, round(whole if is_overpriced else max(rest, known), 12))


def _metadata(trace: Trace) -> TraceMetadata:
    trace.metadata = trace.metadata or TraceMetadata()
    return trace.metadata


def not_the_user(messages: list[Message]) -> list[Message]:
    """What a tool or another agent wrote under the user's role. Its results and gaps still count."""
    for message in messages:
        if message.role == "user":
            message.role, message.text, message.withheld = "tool", None, False
    return messages


def total(*counts: object) -> int | float:
    """The sum of those that are numbers."""
    return sum(count for count in counts if isinstance(count, int | float))
