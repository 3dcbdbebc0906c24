"""Changed copies of a trace. What a change does not touch is shared with the original, so that a copy is cheap."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from attestd.checks.conversation import Message
from attestd.checks.timeline import Timeline
from attestd.wire.trace import Step, Trace
from attestd.wire.values import payload, raw


def with_steps(run: Timeline, changed: Mapping[int, Step]) -> Trace:
    """With these steps in place of those at the timeline's indexes."""
    root = run.runs[0].trace
    for index in sorted(changed):  # a step comes before those of its sub-trace
        root = _put(root, (*run.holder(index).route, run.position(index)), changed[index])
    return root


def without_step(run: Timeline, index: int) -> Trace:
    trace, place = run.holder(index).trace, run.position(index)
    steps = [*(trace.steps or ())]
    del steps[place]
    return _in_place(run, index, _renumbered(trace, steps, lambda old: None if old == place else old - (old > place)))


def with_step_after(run: Timeline, index: int, step: Step) -> Trace:
    """The new step joins the turn of the one before it."""
    trace, place = run.holder(index).trace, run.position(index)
    steps = [*(trace.steps or ())]
    steps.insert(place + 1, step)
    trace = _renumbered(trace, steps, lambda old: old + (old > place))
    for turn in trace.turns or ():
        if turn.step_indices and place in turn.step_indices:
            turn.step_indices.insert(turn.step_indices.index(place) + 1, place + 1)
    return _in_place(run, index, trace)


def with_last_step(run: Timeline, step: Step) -> Trace:
    root = run.runs[0].trace
    if root.steps:
        return with_step_after(run, max(index for index in run.indexes if not run.holder(index).route), step)
    turns = root.turns and [*root.turns[:-1], replace(root.turns[-1], step_indices=[0])]
    return replace(root, steps=[step], turns=turns)


def with_text(root: Trace, message: Message, text: str) -> Trace:
    """With other words in one message, and in the answer if that repeats it."""
    if message.path.startswith("turns["):
        number, _, member = message.path.removeprefix("turns[").partition("].")
        turns = [*(root.turns or ())]
        turns[int(number)] = replace(turns[int(number)], **{member: raw({"message": text})})
        root = replace(root, turns=turns)
    if message.role == "assistant" and (output := payload(root.output)).get("message") == message.text:
        root = replace(root, output=raw(output | {"message": text}))
    return root


def _put(trace: Trace, route: Sequence[int], step: Step) -> Trace:
    steps, place = [*(trace.steps or ())], route[0]
    inner = steps[place].sub_trace
    steps[place] = replace(steps[place], sub_trace=_put(inner, route[1:], step)) if inner and route[1:] else step
    return replace(trace, steps=steps)


def _in_place(run: Timeline, index: int, trace: Trace) -> Trace:
    """The root, with `trace` in place of the one that holds the step."""
    if not (route := run.holder(index).route):
        return trace
    holder = run.runs[0].trace
    for place in route:
        step = (holder.steps or [])[place]
        holder = step.sub_trace or holder
    return _put(run.runs[0].trace, route, replace(step, sub_trace=trace))


def _renumbered(trace: Trace, steps: list[Step], moved: Callable[[int], int | None]) -> Trace:
    """`moved` gives a step's new place, or None if it is gone."""
    for place, step in enumerate(steps):
        if step.retry_of is not None:
            earlier = moved(step.retry_of)
            steps[place] = replace(step, retry_of=earlier if earlier is not None and earlier < place else None)
    turns = trace.turns and [
        replace(turn, step_indices=[new for new in map(moved, turn.step_indices) if new is not None])
        if turn.step_indices
        else turn
        for turn in trace.turns
    ]
    handoffs = trace.handoffs and [
        replace(handoff, step_index=new) for handoff in trace.handoffs if (new := moved(handoff.step_index)) is not None
    ]
    return replace(trace, steps=steps, turns=turns, handoffs=handoffs)
