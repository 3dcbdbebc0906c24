"""A tree of activities as a trace: one step for each call, and the conversation around them."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import fsum

from msgspec import Struct

from attestd.traces.activity import Activity, Spend, count_once
from attestd.traces.dialogue import Dialogue, last_words
from attestd.traces.messages import Call
from attestd.traces.recorder import Recorder
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH
from attestd.wire.trace import ABSENT, Handoff, Step, StepError, StepType, Trace, TraceMetadata, mark_incomplete
from attestd.wire.values import raw

_STEP_TYPES: dict[str, StepType] = {
    "model": "llm_call",
    "embedding": "llm_call",
    "tool": "tool_call",
    "retrieval": "retrieval",
    "agent": "agent_call",
    "handoff": "agent_call",
}


class Unpaired(Struct):
    """What the model asked for and what ran, where the two do not agree."""

    # The model call, and the step that stands for what it asked.
    requests: list[tuple[Activity, Step]] = []
    tools: list[Activity] = []


class _Member(Struct):
    activity: Activity
    # The outermost agent, or chain with a prompt, that it is part of.
    run: Activity | None = None
    agent: Activity | None = None
    # What a tool says to a model is no part of the conversation.
    in_tool: bool = False


class Assembly:
    """Builds `trace`. Raises ValueError."""

    def __init__(
        self,
        roots: list[Activity],
        trace_id: str,
        error_pattern: str | None = None,
        depth: int = 0,
        unpaired: Unpaired | None = None,
    ) -> None:
        if depth > MAX_SUB_TRACE_DEPTH:
            raise ValueError(f"agents are nested more than {MAX_SUB_TRACE_DEPTH} deep")
        self.unpaired = unpaired or Unpaired()
        self._trace_id, self._error_pattern, self._depth = trace_id, error_pattern, depth
        self._recorder = Recorder(error_pattern)
        self._dialogue = Dialogue(self._recorder)
        self._handoffs: list[Handoff] = []
        self._requests_of_runs: list[Step] = []
        self._failed: dict[object, int] = {}
        members = sorted(_members(roots), key=lambda member: member.activity.rank)
        self._runs = [member.activity for member in members if member.activity is member.run]
        self._agents = [member.activity for member in members if member.activity is member.agent]
        self._calls = [m for m in members if m.activity.kind != "chain" and m.activity is not m.agent]
        self._executed = self._pair()
        for run, calls in _by_run(members, self._calls):
            self._record_run(run, calls)
        for request in self._requests_of_runs:
            if not self._recorder.was_answered(request):
                request.error = StepError("not_run", "the model asked for this call, and nothing shows that it ran")
        self.trace = self._finish(roots, [member.activity for member in members])
        replies = [message for model in self._of_kind("model") for message in model.reply or ()]
        for gap in (*self._recorder.gaps, *(gap for message in replies for gap in message.gaps)):
            mark_incomplete(self.trace, gap)

    def _of_kind(self, *kinds: str) -> list[Activity]:
        return [member.activity for member in self._calls if member.activity.kind in kinds]

    def _pair(self) -> set[int]:
        """Matches each tool run with the latest request for it. Returns the id() of the requests that ran."""
        executed: set[int] = set()
        waiting: dict[object, deque[Call]] = defaultdict(deque)
        # Only after a recorded reply can a tool be said to have run unasked.
        reply_known = False
        for activity in self._of_kind("model", "tool"):
            if activity.kind == "model":
                reply_known = activity.reply is not None
                fresh: dict[object, deque[Call]] = defaultdict(deque)
                for call in _requests(activity):
                    for key in (call.id, (call.name, bytes(call.args)), (call.name,)):
                        fresh[key].append(call)
                waiting |= fresh
                continue
            keys = (activity.call_id or (), (activity.name, bytes(activity.args)), (activity.name,))
            if request := _take([waiting[key] for key in keys], activity, executed):
                activity.args, activity.call_id = activity.args or request.args, activity.call_id or request.id
            elif reply_known:
                self.unpaired.tools.append(activity)
        return executed

    def _record_run(self, run: Activity | None, calls: list[_Member]) -> None:
        dialogue = self._dialogue
        speakers = [member.activity for member in calls if member.activity.kind == "model" and not member.in_tool]
        leading = takewhile(lambda member: member.activity.kind != "model", calls)
        dialogue.begin_run(run, speakers, {member.activity.call_id for member in leading})
        first_step = len(self._recorder.steps)
        for member in calls:
            activity = member.activity
            if activity.kind == "model":
                dialogue.before_model(activity, member.in_tool)
            step = self._add_step(activity, member.agent)
            if activity.kind == "tool" and not (step.result or step.error):
                dialogue.awaits(step)
            elif activity.kind == "model":
                unexecuted = [call for call in _requests(activity) if id(call) not in self._executed]
                for request in dialogue.after_model(activity, unexecuted, member.in_tool):
                    request.agent_id = step.agent_id
                    if not self._recorder.was_answered(request):  # as it is when the provider ran the tool
                        self.unpaired.requests.append((activity, request))
                        self._requests_of_runs += [request] if run else []
        dialogue.end_run(run, speakers, range(first_step, len(self._recorder.steps)))

    def _add_step(self, activity: Activity, agent: Activity | None) -> Step:
        index = len(self._recorder.steps)
        step = Step(
            _STEP_TYPES[activity.kind],
            activity.name,
            activity.args,
            activity.result,
            started_at_ms=activity.started_ms,
            ended_at_ms=activity.ended_ms,
            agent_id=activity.agent_id or (agent.name if agent else None),
            span_id=activity.span_id,
            parent_span_id=activity.parent_span_id,
            tool_call_id=activity.call_id,
            error=activity.error,
            exchange=activity.exchange,
        )
        if step.type == "llm_call":
            step.args = raw({"model": activity.model}) if activity.model else ABSENT
            step.result = raw(result) if (result := _model_result(activity)) else ABSENT
        elif step.type == "agent_call":
            self._handoffs.append(Handoff(agent.name if agent else activity.agent_id or "", activity.name, index))
            step.agent_id = activity.name
            step.sub_trace = self._delegate(activity, index) if activity.kind == "agent" else None
            step.result = step.sub_trace.output if step.sub_trace else ABSENT
        if activity.kind == "model" or (activity.kind == "tool" and step.args):
            attempt = (step.parent_span_id, activity.kind == "tool" and (step.name, bytes(step.args)))
            step.retry_of = self._failed.pop(attempt, None)
            if step.error:
                self._failed[attempt] = index
        return self._recorder.add(step)

    def _delegate(self, agent: Activity, index: int) -> Trace:
        trace_id = f"{self._trace_id}-{agent.span_id or index}"
        trace = Assembly([agent], trace_id, self._error_pattern, self._depth + 1, self.unpaired).trace
        trace.parent_trace_id = self._trace_id
        return trace

    def _finish(self, roots: list[Activity], activities: list[Activity]) -> Trace:
        recorder, dialogue = self._recorder, self._dialogue
        payers = [call for call in self._of_kind("model", "embedding") if call.spend or not call.error]
        tokens, cost = _totals(payers)
        if not any(call.spend for call in payers):
            tokens, cost = _totals(self._agents or self._runs)
        # A span of an unknown kind may have been a call of a tool, or of a model.
        if in_doubt := any(activity.doubt for activity in activities):
            tokens = cost = None
        starts, ends = [root.started_ms for root in roots], [root.ended_ms for root in roots]
        metadata = TraceMetadata(
            total_tokens=tokens,
            cost_usd=cost,
            latency_ms=_between(starts, ends),
            model=next((call.model for call in reversed(self._of_kind("model")) if call.model), None),
            tool_calls_recorded=None if self._shows_every_call() and not in_doubt else False,
        )
        structured = self._runs[-1].structured if self._runs else ABSENT
        return Trace(
            trace_id=self._trace_id,
            # Version 2 promises that failures are marked, which a result in a prompt may not be.
            schema_version=2 if recorder.marks_failures or not dialogue.heard_results else 1,
            agent_id=self._agents[0].name if self._agents else None,
            input=ABSENT if dialogue.question is None else raw({"message": dialogue.question}),
            output=raw({"message": dialogue.answer} | ({"structured": structured} if structured else {})),
            steps=recorder.steps,
            metadata=metadata,
            conversation_id=next((each.conversation_id for each in activities if each.conversation_id), None),
            turns=dialogue.turns() or None,
            handoffs=self._handoffs or None,
        )

    def _shows_every_call(self) -> bool:
        """Either tools are instrumented, or every reply is known."""
        if self._dialogue.lost_a_call:
            return False
        models = self._of_kind("model")
        replies_known = all(model.reply is not None or model.stopped or model.error for model in models)
        return bool(self._of_kind("tool")) or (bool(models) and replies_known)


def _members(roots: list[Activity]) -> Iterator[_Member]:
    """Everything down to the delegated agents, which have traces of their own."""
    stack = [_Member(root) for root in reversed(roots)]
    while stack:
        member = stack.pop()
        activity = member.activity
        count_once(activity)
        yield member
        if activity.kind == "agent":
            if member.agent or member.in_tool:
                continue
            member.agent = activity
        if not (member.run or member.in_tool) and (member.agent or (activity.kind == "chain" and activity.prompt)):
            member.run = activity
        in_tool = member.in_tool or activity.kind in ("tool", "retrieval")
        stack += [_Member(child, member.run, member.agent, in_tool) for child in reversed(activity.children)]


def _by_run(members: list[_Member], calls: list[_Member]) -> list[tuple[Activity | None, list[_Member]]]:
    """Each run with its calls. Calls between the runs form groups of their own."""
    inside: dict[Activity, list[_Member]] = defaultdict(list)
    for call in calls:
        if call.run:
            inside[call.run].append(call)
    groups: list[tuple[Activity | None, list[_Member]]] = []
    for member in members:
        if member.activity is member.run:
            groups.append((member.run, inside[member.run]))
        elif member.run is None and member.activity.kind != "chain":
            if not groups or groups[-1][0] is not None:
                groups.append((None, []))
            groups[-1][1].append(member)
    return groups


def _requests(activity: Activity) -> list[Call]:
    return [call for message in activity.reply or () for call in message.calls]


def _take(queues: list[deque[Call]], tool: Activity, executed: set[int]) -> Call | None:
    for queue in queues:
        while queue and id(queue[0]) in executed:
            queue.popleft()
        if queue and (None in (tool.call_id, queue[0].id) or tool.call_id == queue[0].id):
            executed.add(id(queue[0]))
            return queue.popleft()
    return None


def _model_result(model: Activity) -> dict[str, object]:
    spend = model.spend or Spend()
    known = {
        "completion": last_words(model.reply),
        "refusal": next((message.refusal for message in model.reply or () if message.refusal), None),
        "tokens": spend.tokens,
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
    }
    return {name: value for name, value in known.items() if value is not None}


def _totals(payers: Iterable[Activity]) -> tuple[int | None, float | None]:
    """A sum with a part missing would let a limit pass, so it stays unset."""
    spends = [payer.spend or Spend() for payer in payers]
    tokens = [spend.tokens for spend in spends if spend.tokens is not None]
    costs = [spend.cost_usd for spend in spends if spend.cost_usd is not None]
    return (
        sum(tokens) if 0 < len(tokens) == len(spends) else None,
        round(fsum(costs), 12) if 0 < len(costs) == len(spends) else None,
    )


def _between(starts: list[int | float | None], ends: list[int | float | None]) -> int | float | None:
    spans = [(start, end) for start, end in zip(starts, ends, strict=True) if start is not None and end is not None]
    if not spans or len(spans) < len(starts) or any(end < start for start, end in spans):
        return None
    return max(end for _, end in spans) - min(start for start, _ in spans)
