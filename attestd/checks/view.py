"""One trace as the checks of a batch see it. Everything is worked out on first use and then kept."""

from collections.abc import Iterator
from typing import Any

from attestd.checks.base import Finding, never_fired, no_evidence, not_recorded
from attestd.checks.completeness import partial_text
from attestd.checks.conversation import Message, messages_not_recorded
from attestd.checks.targets import CONVERSATION, Target, TargetedSpec, Value, descend, unresolved
from attestd.checks.timeline import Timeline
from attestd.once import once
from attestd.wire.display import did_you_mean, listing
from attestd.wire.trace import Trace
from attestd.wire.values import FLOATS, payload


class TraceView:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._timelines: dict[str | None, Timeline] = {}
        # The first match of each target, by its source text and its agent.
        self._found: dict[tuple[str, str | None], Value | Finding] = {}

    @once
    def _output(self) -> Any:
        return payload(self.trace.output)

    @once
    def nothing_seen(self) -> Finding | None:
        """The finding of every check, if the trace holds nothing but the reason why it holds nothing."""
        trace, metadata = self.trace, self.trace.metadata
        if trace.steps or trace.turns or metadata is None or not metadata.recording_gaps:
            return None
        gap = metadata.recording_gaps[0]
        has_figures = (metadata.total_tokens, metadata.cost_usd, metadata.latency_ms) != (None, None, None)
        return None if has_figures or self._output != {"message": None} else no_evidence(gap.cause, gap.remedy)

    def timeline(self, agent: str | None = None) -> Timeline:
        """The steps of the whole run, or of one agent."""
        if (run := self._timelines.get(agent)) is None:
            run = Timeline.of(self.trace) if agent is None else self.timeline().limited_to(agent)
            self._timelines[agent] = run
        return run

    def first(self, spec: TargetedSpec) -> Value | Finding:
        """The value at the spec's target, or the finding that stands in for one that is absent or not known whole."""
        found = self.resolve(spec)
        if isinstance(found, Value) and (found.may_grow or found.may_not_be_first):
            if spec.target.member == "output":
                return partial_text(self.trace, "assistant") or found
            return self.timeline(spec.agent).qualify(Finding("miss", "more calls could change the target"))
        return found

    def resolve(self, spec: TargetedSpec) -> Value | Finding:
        """The first recorded value at the spec's target."""
        target = spec.target
        if (found := self._found.get(key := (target.source, spec.agent))) is None:
            if target.member == "output":
                found = descend(self._output, "output", target)
                if self.timeline().gap and isinstance(found, Value) and target.keys in ((), ("message",)):
                    found.may_grow = partial_text(self.trace, "assistant") is not None
            elif target.member == CONVERSATION:
                found = _conversation(self.timeline(spec.agent))
            elif target.step_name in (run := self._named_in(spec)).by_name:
                found = _read(run, target, run.by_name[target.step_name][0])
            else:
                name = target.step_name or ""
                return run.misspelling_in([name]) or run.qualify(_no_such_step(run, name, spec.if_present))
            self._found[key] = found
        return found

    def _named_in(self, spec: TargetedSpec) -> Timeline:
        return self.timeline(spec.agent).as_named([spec.target.step_name or ""])

    def later(self, spec: TargetedSpec) -> Iterator[Value | Finding]:
        """The target in each step of its name but the first."""
        run = self._named_in(spec)
        for index in run.by_name.get(spec.target.step_name or "", [])[1:]:
            yield _read(run, spec.target, index)


def _read(run: Timeline, target: Target, index: int) -> Value | Finding:
    path = f"{run.path(index)}.{target.member}"
    if not getattr(run.steps[index], target.member):
        return not_recorded(path)
    found = descend(run.payload(index, target.member, FLOATS), path, target)
    if isinstance(found, Value):
        found.may_not_be_first = not run.is_complete_through(index)
    return found


def _conversation(run: Timeline) -> Value | Finding:
    """It is JSON, so that no message can pose as another speaker's."""
    if not run.messages:
        return messages_not_recorded()
    if wordless := [message.path for message in run.messages if message.text is None]:
        return messages_not_recorded(wordless[0])
    if run.agent is not None and run.agent not in run.agents:
        return run.qualify(Finding("pass", "the agent made no call"))
    found = Value([_entry(run, event) for event in run.with_messages(run.calls)], CONVERSATION)
    found.may_grow = run.gap is not None
    return found


def _entry(run: Timeline, event: Message | int) -> dict[str, Any]:
    if isinstance(event, Message):
        return {"role": event.role, "content": event.text}
    step = run.steps[event]
    details = {
        "agent": run.owner(event) if run.holder(event).route else None,
        "args": payload(step.args),
        "result": payload(step.result),
        "error": step.error and (step.error.message or step.error.type or "failed"),
    }
    return {"role": "tool", "name": step.name} | {key: value for key, value in details.items() if value is not None}


def _no_such_step(run: Timeline, name: str, allowed: bool) -> Finding:
    if allowed:
        return never_fired(f"no step is named '{name}'")
    known = list(run.by_name)
    problem = f"no step is named '{name}'{did_you_mean(name, known[:200])}"
    return unresolved(problem, "steps", f"steps: {listing(known) or 'none'}")
