"""A tree of activities as a trace: one step for each call, and the conversation around them.

The tree is flattened, down to the agents that it delegates to, and sorted by time. Each tool activity is paired with
the model's request for it; a request that nothing ran becomes a step too. Each outermost agent, or chain with a
prompt, is one run, and `dialogue` finds the turns in its prompts. A delegated agent goes through the same process,
and becomes the sub-trace of the tool that ran it, or of an `agent_call`. Whatever may hide a call becomes a gap.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import fsum
from typing import TypeVar

from msgspec import Struct

from attestd.traces.activity import Activity, Spend, calls_in, nearest
from attestd.traces.dialogue import CallKey, Dialogue, last_words
from attestd.traces.duplicates import count_once
from attestd.traces.messages import Call, Message, result_of, without_text_blocks
from attestd.traces.messages.form import without_mcp_wrapper
from attestd.traces.recorder import Recorder
from attestd.wire.display import clip
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH
from attestd.wire.trace import (
    ABSENT,
    Gap,
    Handoff,
    Step,
    StepError,
    StepType,
    Trace,
    TraceMetadata,
    mark_incomplete,
    walk,
)
from attestd.wire.values import payload, raw

N = TypeVar("N", int, float)

_STEP_TYPES: dict[str, StepType] = {
    "model": "llm_call",
    "embedding": "llm_call",
    "tool": "tool_call",
    "retrieval": "retrieval",
    "agent": "agent_call",
    "handoff": "agent_call",
}


class Tree(Struct):
    """What the traces of one tree share."""

    error_pattern: str | None = None
    # Each model call with the step of a request that nothing ran, and the tools that ran with no request.
    unrun: list[tuple[Activity, Step]] = []
    unasked: list[Activity] = []
    # The calls that have a step already. A delegate's prompt may repeat them.
    recorded: set[CallKey] = set()


class _Member(Struct):
    activity: Activity
    # The outermost agent, or chain with a prompt, that it is part of.
    run: Activity | None = None
    agent: Activity | None = None
    # The agent at work, which a hand-off changes.
    agent_id: str | None = None
    # The tool, retrieval or guardrail that it is inside. What that says to a model is no part of the conversation.
    inside: Activity | None = None
    # Of a tool: the agent that it ran.
    delegate: Activity | None = None


def assemble(roots: list[Activity], trace_id: str, tree: Tree | None = None) -> Trace:
    """Raises ValueError."""
    count_once(roots)
    return _Assembly(roots, trace_id, tree or Tree(), 0).trace


class _Assembly:
    def __init__(self, roots: list[Activity], trace_id: str, tree: Tree, depth: int) -> None:
        if depth > MAX_SUB_TRACE_DEPTH:
            raise ValueError(f"agents are nested more than {MAX_SUB_TRACE_DEPTH} deep")
        self._trace_id, self._tree, self._depth = trace_id, tree, depth
        self._recorder = Recorder(tree.error_pattern)
        self._dialogue = Dialogue(self._recorder, tree.recorded)
        self._handoffs: list[Handoff] = []
        # Each request that no tool activity stands for, with its model call.
        self._open_requests: list[tuple[_Member, Step]] = []
        self._failed: dict[object, int] = {}
        # The model call whose reply asked for each tool activity, and the steps that each reply asked for.
        self._askers: dict[Activity, Activity] = {}
        self._asked_by: dict[Activity, list[Step]] = defaultdict(list)
        members = sorted(_members(roots), key=lambda member: member.activity.rank)
        self._runs = [member.activity for member in members if member.activity is member.run]
        self._agents = [member.activity for member in members if member.activity is member.agent]
        self._calls = [m for m in members if m.activity.kind != "chain" and m.activity is not m.agent]
        _break_ties(self._calls)
        self._executed = self._pair()
        for run, calls in _by_run(members, self._calls):
            self._record_run(run, calls)
        for model, request in self._open_requests:
            tree.unrun.append((model.activity, request))
            if model.run and not self._recorder.was_answered(request):
                request.error = StepError("not_run", "the model asked for this call, and nothing shows that it ran")
        for number, steps in enumerate(self._asked_by.values()):
            for step in steps if len(steps) > 1 else ():
                step.reply_id = f"reply-{number}"
        activities = [member.activity for member in members]
        self.trace = self._finish(roots, activities)
        for gap in self._gaps(activities):
            mark_incomplete(self.trace, gap)

    def _of_kind(self, *kinds: str) -> list[Activity]:
        return [member.activity for member in self._calls if member.activity.kind in kinds]

    def _pair(self) -> set[int]:
        """Matches each tool run with the latest request for it. Returns the id() of the requests that ran."""
        executed: set[int] = set()
        waiting: dict[object, deque[Call]] = defaultdict(deque)
        asker_of: dict[int, Activity] = {}
        last_model: dict[object, Activity] = {}
        for member in self._calls:
            activity, place = member.activity, (member.agent_id, member.inside)
            if activity.kind == "model":
                last_model[place] = activity
                fresh: dict[object, deque[Call]] = defaultdict(deque)
                for call in calls_in(activity.reply):
                    asker_of[id(call)] = activity
                    for key in (call.id, (call.name, bytes(call.args)), (call.name,)):
                        fresh[key].append(call)
                waiting |= fresh
            elif activity.kind == "tool":
                keys = (activity.call_id or (), (activity.name, bytes(activity.args)), (activity.name,))
                if request := _take([waiting[key] for key in keys], activity, executed):
                    activity.args, activity.call_id = activity.args or request.args, activity.call_id or request.id
                    self._askers[activity] = asker_of[id(request)]
                elif model := last_model.get(place):
                    if (
                        model.omits_calls
                        or (model.ends_in_call and not calls_in(model.reply))
                        or _is_unknown(model.reply)
                    ):
                        self._askers[activity] = model
                    else:
                        self._tree.unasked.append(activity)
        return executed

    def _record_run(self, run: Activity | None, calls: list[_Member]) -> None:
        dialogue = self._dialogue
        speakers = [member.activity for member in calls if member.activity.kind == "model" and not member.inside]
        leading = takewhile(lambda member: member.activity.kind != "model", calls)
        dialogue.begin_run(run, speakers, {member.activity.call_id for member in leading})
        first_step, last_model = len(self._recorder.steps), None
        for member in calls:
            activity = member.activity
            if activity.kind == "model":
                dialogue.before_model(activity, member.inside is not None)
            step = self._add_step(member)
            if activity.kind == "model":
                self._add_requests(last_model := member)
            elif activity.kind == "tool":
                if activity in self._askers:
                    self._asked_by[self._askers[activity]].append(step)
                if not (step.result or step.error):
                    dialogue.awaits(step)
            elif activity.kind == "handoff":
                dialogue.hand_off()
                if self._open_requests and self._open_requests[-1][0] is last_model:
                    self._open_requests.pop()  # the hand-off is what that request did
        dialogue.end_run(run, speakers, range(first_step, len(self._recorder.steps)))

    def _add_requests(self, model: _Member) -> None:
        unexecuted = [call for call in calls_in(model.activity.reply) if id(call) not in self._executed]
        for request in self._dialogue.after_model(model.activity, unexecuted, model.inside is not None):
            request.agent_id = model.agent_id
            if not self._recorder.was_answered(request):  # as it is when the provider ran the tool
                self._open_requests.append((model, request))
                self._asked_by[model.activity].append(request)

    def _add_step(self, member: _Member) -> Step:
        activity, index = member.activity, len(self._recorder.steps)
        step = Step(
            _STEP_TYPES[activity.kind],
            activity.name,
            activity.args,
            activity.result,
            started_at_ms=activity.started_ms,
            ended_at_ms=activity.ended_ms,
            agent_id=member.agent_id,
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
            self._handoffs.append(Handoff(member.agent_id or "", activity.name, index))
            step.agent_id = activity.name
            step.sub_trace = self._delegate(activity, index) if activity.kind == "agent" else None
            step.result = step.sub_trace.output if step.sub_trace else ABSENT
        elif step.type == "tool_call":
            if step.result:
                self._read_result(step)
            if member.delegate:
                self._handoffs.append(Handoff(member.agent_id or "", member.delegate.name, index))
                step.sub_trace = self._delegate(member.delegate, index)
            elif activity.children:
                step.asked_model = {each.kind for each in nearest(activity)} == {"model"}
        if activity.kind == "model" or (activity.kind == "tool" and step.args):
            attempt = (step.parent_span_id, activity.kind == "tool" and (step.name, bytes(step.args)))
            step.retry_of = self._failed.pop(attempt, None)
            if step.error:
                self._failed[attempt] = index
        return self._recorder.add(step)

    def _read_result(self, step: Step) -> None:
        content, failed = without_mcp_wrapper(given := payload(step.result))
        if content is not given:
            step.result = result_of(content := without_text_blocks(content)) or step.result
        self._recorder.mark_outcome(step, content, failed)

    def _delegate(self, agent: Activity, index: int) -> Trace:
        trace_id = f"{self._trace_id}-{agent.span_id or index}"
        trace = _Assembly([agent], trace_id, self._tree, self._depth + 1).trace
        trace.parent_trace_id = self._trace_id
        return trace

    def _finish(self, roots: list[Activity], activities: list[Activity]) -> Trace:
        recorder, dialogue = self._recorder, self._dialogue
        payers = [call for call in self._of_kind("model", "embedding") if call.spend or not call.error]
        tokens, cost = _totals(payers)
        if not any(call.spend for call in payers):
            tokens, cost = _totals(self._agents or self._runs)
            below = [node.trace for node in walk(Trace(steps=recorder.steps))[1:]]
            tokens, cost = _own_share(tokens, below, "total_tokens"), _own_share(cost, below, "cost_usd")
        # What is not recorded may have been a call of a model.
        if any(activity.doubt for activity in activities):
            tokens = cost = None
        starts, ends = [root.started_ms for root in roots], [root.ended_ms for root in roots]
        metadata = TraceMetadata(
            total_tokens=tokens,
            cost_usd=cost,
            latency_ms=_between(starts, ends),
            model=next((call.model for call in reversed(self._of_kind("model")) if call.model), None),
        )
        offered = {tool.name: tool for call in self._of_kind("model") for tool in call.offered_tools}
        structured = self._runs[-1].structured if self._runs else ABSENT
        return Trace(
            trace_id=self._trace_id,
            schema_version=2,
            agent_id=self._agents[0].name if self._agents else None,
            input=ABSENT if dialogue.question is None else raw({"message": dialogue.question}),
            output=raw({"message": dialogue.answer} | ({"structured": structured} if structured else {})),
            steps=recorder.steps,
            metadata=metadata,
            conversation_id=next((each.conversation_id for each in activities if each.conversation_id), None),
            turns=dialogue.turns() or None,
            handoffs=self._handoffs or None,
            instructions=recorder.instructions,
            offered_tools=[*offered.values()] or None,
        )

    def _gaps(self, activities: list[Activity]) -> Iterator[Gap]:
        yield from (activity.doubt for activity in activities if activity.doubt)
        for member in self._calls:
            for message in (*(member.activity.reply or ()), *(() if member.inside else member.activity.prompt or ())):
                yield from message.gaps
        yield from self._recorder.gaps
        # The record is whole if tools are instrumented, or if every reply is known.
        if self._of_kind("tool"):
            return
        models = self._of_kind("model")
        if silent := next(filter(_may_hide_requests, models), None):
            cause = f"the calls in the reply of {_named(silent)} are not recorded, and neither is any tool"
            yield Gap(cause, "Switch on the recording of message content, or instrument the tools.")
        elif not models and not self._of_kind("agent"):
            where = f" in {_named(activities[0])}" if activities else ""
            yield Gap(f"no model call and no tool is recorded{where}", "Run the agent while it is being recorded.")


def _named(activity: Activity) -> str:
    return clip(f"span {activity.span_id} ({activity.name})" if activity.span_id else repr(activity.name), 120)


def _may_hide_requests(model: Activity) -> bool:
    return model.ends_in_call and not calls_in(model.reply) if model.reply else not (model.stopped or model.error)


def _is_unknown(reply: list[Message] | None) -> bool:
    return reply is None or any(message.role == "unknown" for message in reply)


def _members(roots: list[Activity]) -> Iterator[_Member]:
    """Everything down to the delegated agents, which have traces of their own."""
    stack = [_Member(root) for root in reversed(roots)]
    held: set[Activity] = set()
    while stack:
        member = stack.pop()
        activity = member.activity
        if activity in held:
            continue
        member.agent_id = activity.agent_id or member.agent_id
        yield member
        if activity.kind == "agent":
            if member.agent or member.inside:
                continue
            member.agent, member.agent_id = activity, activity.name
        elif activity.kind == "tool" and (delegate := _agent_in(activity)):
            member.delegate = delegate
            held.add(delegate)
        if not (member.run or member.inside) and (member.agent or (activity.kind == "chain" and activity.prompt)):
            member.run = activity
        inside = activity if activity.kind in ("tool", "retrieval") or activity.aside else member.inside
        stack += [
            _Member(child, member.run, member.agent, member.agent_id, inside) for child in activity.children[::-1]
        ]


def _break_ties(calls: list[_Member]) -> None:
    """Some clocks tick in milliseconds. Within one tick, the prompts show the order: each is longer than the last."""
    models = [member.activity for member in calls if member.activity.kind == "model" and member.activity.prompt]
    places = {model: 2 * len(model.prompt or ()) for model in models}
    askers: dict[str | None, list[int]] = defaultdict(list)
    for model in models:
        for call in calls_in(model.reply):
            askers[call.id].append(places[model] + 1)
    ticks: dict[object, list[int]] = defaultdict(list)
    for index, member in enumerate(calls):
        activity = member.activity
        if activity.kind == "tool" and activity.call_id and len(askers[activity.call_id]) == 1:
            places[activity] = askers[activity.call_id][0]
        if activity.rank and activity in places:
            ticks[activity.rank, member.run, member.inside, member.agent_id].append(index)
    for indices in ticks.values():
        tied = sorted((calls[index] for index in indices), key=lambda member: places[member.activity])
        for index, member in zip(indices, tied, strict=True):
            calls[index] = member


def _agent_in(tool: Activity) -> Activity | None:
    """The first agent that a tool ran. Where agents are not marked, model calls beside tool calls show one."""
    inner = list(nearest(tool))
    if agent := next((each for each in inner if each.kind == "agent"), None):
        return agent
    if not {"model", "tool"} <= {each.kind for each in inner}:
        return None
    name = next((each.agent_id for each in inner if each.agent_id and each.agent_id != tool.agent_id), tool.name)
    tool.children = [Activity("agent", name, tool.started_ms, tool.ended_ms, tool.rank, tool.children)]
    return tool.children[0]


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


def _own_share(total: N | None, below: list[Trace], figure: str) -> N | None:
    """An agent's total may or may not include its sub-agents', unless it is smaller. Negative means not recorded."""
    theirs = sum(max(getattr(trace.metadata, figure, None) or 0, 0) for trace in below)
    return -1 if total is not None and 0 < theirs <= total else total


def _between(starts: list[int | float | None], ends: list[int | float | None]) -> int | float | None:
    spans = [(start, end) for start, end in zip(starts, ends, strict=True) if start is not None and end is not None]
    if not spans or len(spans) < len(starts) or any(end < start for start, end in spans):
        return None
    return max(end for _, end in spans) - min(start for start, _ in spans)
