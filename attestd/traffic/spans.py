"""Adds what OpenTelemetry saw to a trace that was read from model traffic.

The traffic is the record of the conversation. A span adds a tool's times, failure and unsent result, and any call
that the agent's own code made without the model.
"""

from collections import deque
from collections.abc import Iterable

from attestd.traces.otlp.conversion import Conversion, convert
from attestd.traces.otlp.spans import Span
from attestd.wire.trace import Step, Trace, walk


def conversions_of(spans: Iterable[Span]) -> list[Conversion]:
    """One for each trace that has a step, in the order of their starts."""
    traces: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start_time_unix_nano):
        traces.setdefault(span.trace_id, []).append(span)
    return [each for each in map(convert, traces.values()) if each.trace is None or each.trace.steps]


def add_spans(trace: Trace, others: Iterable[Trace], with_times: bool) -> None:
    """`with_times` is false in a replay, whose trace runs on the recording's clock."""
    # Each call, with the root's step that is or holds it.
    by_id: dict[str, tuple[Step, int]] = {}
    by_name: dict[str, deque[tuple[Step, int]]] = {}
    steps = trace.steps or []
    for index, holder in enumerate(steps):
        for step in _calls(Trace(steps=[holder])):
            by_id[step.tool_call_id or ""] = (step, index)
            by_name.setdefault(step.name, deque()).append((step, index))
    seen = sorted((step for other in others for step in _calls(other)), key=lambda step: step.started_at_ms or 0)
    paired = {
        id(step): by_id.pop(step.tool_call_id) for step in seen if step.tool_call_id and step.tool_call_id in by_id
    }
    taken = {id(step) for step, _ in paired.values()}
    added: dict[int, list[Step]] = {}
    # A call that the traffic lacks goes before the next one that it has.
    waiting: list[Step] = []
    for step in seen:
        named = by_name.get(step.name, deque())
        while named and id(named[0][0]) in taken:
            named.popleft()
        if pair := paired.get(id(step)) or (named.popleft() if named else None):
            known, index = pair
            known.error, known.result = known.error or step.error, known.result or step.result
            if with_times:
                known.started_at_ms, known.ended_at_ms = step.started_at_ms, step.ended_at_ms
            added.setdefault(index, []).extend(waiting)
            waiting = []
        else:
            times = (step.started_at_ms, step.ended_at_ms) if with_times else (None, None)
            waiting.append(Step(step.type, step.name, step.args, step.result, step.metadata, None, *times))
            waiting[-1].error = step.error
    _insert(trace, added | {len(steps): waiting})


def _calls(trace: Trace) -> list[Step]:
    return [step for node in walk(trace) for step in node.trace.steps or () if step.type in ("tool_call", "retrieval")]


def _insert(trace: Trace, added: dict[int, list[Step]]) -> None:
    """Puts steps before the given indices, each in the turn of the step that follows it."""
    old = trace.steps or []
    steps: list[Step] = []
    places: list[range] = []
    for index in range(len(old) + 1):
        start = len(steps)
        steps += added.get(index, []) + old[index : index + 1]
        places.append(range(start, len(steps)))
    for step in old:
        step.retry_of = None if step.retry_of is None else places[step.retry_of][-1]
    for handoff in trace.handoffs or ():
        handoff.step_index = places[handoff.step_index][-1]
    for turn in trace.turns or ():
        indices = [*(turn.step_indices or ()), *([len(old)] if trace.turns and turn is trace.turns[-1] else [])]
        turn.step_indices = [place for index in indices for place in places[index]]
    trace.steps = steps
