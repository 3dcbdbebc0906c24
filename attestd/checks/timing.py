"""Layer 3: when each agent worked, from the timestamps of its steps."""

from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Self

from msgspec import Struct
from pydantic import Field, model_validator

from attestd.checks.base import Finding, Name, Names, Number, no_evidence
from attestd.checks.tree import TreeCheck, unknown_agent
from attestd.checks.view import TraceView
from attestd.wire.display import listing
from attestd.wire.trace import Step
from attestd.wire.values import exact

_HINT = "Record started_at_ms and ended_at_ms on each of this agent's steps."


class Span(Struct, gc=False):
    """The time that one agent worked. `path` is its earliest step."""

    agent_id: str
    start: int | Decimal
    end: int | Decimal
    busy_ms: int | Decimal
    path: str

    def __str__(self) -> str:
        return f"{self.agent_id} {self.start} to {self.end} ms"


def _span(agent_id: str, steps: dict[str, Step]) -> Span | Finding:
    times = []
    for path, step in steps.items():
        if step.started_at_ms is None or step.ended_at_ms is None:
            return no_evidence(f"{path} of agent {agent_id} lacks a start or end time", _HINT, path)
        if step.ended_at_ms < step.started_at_ms:
            return no_evidence(f"{path} of agent {agent_id} ends before it starts", _HINT, path)
        times.append((exact(step.started_at_ms), exact(step.ended_at_ms), path))
    if not times:
        return no_evidence(f"agent {agent_id} has no timed steps", _HINT)
    start, _, path = min(times)
    return Span(agent_id, start, max(end for _, end, _ in times), sum(end - begin for begin, end, _ in times), path)


def _is_timed_work(step: Step) -> bool:
    return step.type != "agent_call" and step.started_at_ms is not None and step.ended_at_ms is not None


class _TimingCheck(TreeCheck):
    def agents(self) -> list[str]:
        raise NotImplementedError

    def compare(self, spans: dict[str, Span]) -> Finding:
        raise NotImplementedError

    def inspect(self, view: TraceView) -> Finding:
        tagged: dict[str | None, dict[str, Step]] = {}
        untagged: dict[str | None, dict[str, Step]] = {}
        runs = view.timeline().runs
        for node in runs:
            for index, step in enumerate(node.trace.steps or ()):
                steps = tagged if step.agent_id else untagged
                steps.setdefault(step.agent_id or node.trace.agent_id, {})[f"{node.path}steps[{index}]"] = step
        ran = {*tagged, *(node.trace.agent_id for node in runs)}
        for agent_id in self.agents():
            if agent_id not in ran:
                return unknown_agent(view, agent_id)
        spans = {}
        for agent_id in self.agents():
            own = untagged.get(agent_id, {})
            if agent_id in tagged:  # then only the timed work in its traces is taken to be its own too
                own = {path: step for path, step in own.items() if _is_timed_work(step)} | tagged[agent_id]
            span = _span(agent_id, own)
            if isinstance(span, Finding):
                return span
            spans[agent_id] = span
        return self.compare(spans)


def _overrun(earlier: Span, later: Span) -> Finding | None:
    if earlier.end < later.start:
        return None
    return Finding(
        "miss",
        f"{later.agent_id} started at {later.start} ms, but {earlier.agent_id} ran until {earlier.end} ms",
        f"{earlier.agent_id} ends before {later.agent_id} starts",
        f"{earlier}; {later}",
        later.path,
        f"Wait for {earlier.agent_id} before starting {later.agent_id}.",
        final=True,
    )


class _TwoAgents(_TimingCheck):
    agent_a: Name
    """The first agent's id."""
    agent_b: Name
    """The second agent's id."""

    def agents(self) -> list[str]:
        return [self.agent_a, self.agent_b]


class AgentOrderedBefore(_TwoAgents):
    """The first agent's last step ends before the second agent's first step starts."""

    def compare(self, spans: dict[str, Span]) -> Finding:
        holds = f"{self.agent_a} ended before {self.agent_b} started"
        return _overrun(spans[self.agent_a], spans[self.agent_b]) or Finding("pass", holds)


class AgentsOverlap(_TwoAgents):
    """Two agents work at the same time. It is not enough that one starts just as the other ends."""

    def compare(self, spans: dict[str, Span]) -> Finding:
        a, b = spans[self.agent_a], spans[self.agent_b]
        pair = f"{self.agent_a} and {self.agent_b}"
        if a.start < b.end and b.start < a.end:
            return Finding("pass", f"{pair} overlap", final=True)
        later = b if b.start >= a.start else a
        hint = "Start both before waiting for either."
        return Finding("miss", f"{pair} do not overlap", f"{pair} run at once", f"{a}; {b}", later.path, hint)


class AgentWallTimeUnder(_TimingCheck):
    """The durations of an agent's steps add up to less than a limit."""

    agent_id: Name
    """The agent's id."""
    max_ms: Number
    """The limit, in milliseconds."""

    @model_validator(mode="after")
    def _is_positive(self) -> Self:
        if self.max_ms <= 0:
            raise ValueError("max_ms must be above 0")
        return self

    def agents(self) -> list[str]:
        return [self.agent_id]

    def compare(self, spans: dict[str, Span]) -> Finding:
        span = spans[self.agent_id]
        expected, actual = f"< {self.max_ms} ms", f"{span.busy_ms} ms"
        explanation = f"the steps of {self.agent_id} took {actual}, expected {expected}"
        if span.busy_ms < self.max_ms:
            return Finding("pass", explanation, expected, actual)
        hint = "Look for this agent's slowest step."
        return Finding("miss", explanation, expected, actual, span.path, hint, final=True)


class OrderedAgents(_TimingCheck):
    """Each group of agents ends before the next group starts."""

    groups: Annotated[list[Names], Field(min_length=2)]
    """Lists of agent ids, in order."""

    def agents(self) -> list[str]:
        return list(dict.fromkeys(agent_id for group in self.groups for agent_id in group))

    def compare(self, spans: dict[str, Span]) -> Finding:
        for earlier, later in pairwise([spans[agent_id] for agent_id in group] for group in self.groups):
            if overrun := _overrun(max(earlier, key=lambda span: span.end), min(later, key=lambda span: span.start)):
                return overrun
        return Finding("pass", f"ran in order: {listing([listing(group) for group in self.groups], ' → ')}")
