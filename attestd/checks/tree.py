"""Layer 3: who delegated to whom, what passed between them, and what it all cost."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import Field

from attestd.checks.base import (
    SYMBOLS,
    Comparison,
    Finding,
    Name,
    Number,
    Pair,
    Positive,
    Tools,
    no_evidence,
    not_recorded,
)
from attestd.checks.check import Check
from attestd.checks.completeness import callees
from attestd.checks.steps import uncalled
from attestd.checks.targets import Value, is_blank_output
from attestd.checks.text import needle_for
from attestd.checks.timeline import AgentRun, Timeline
from attestd.checks.tokens import TokenSearch
from attestd.checks.totals import figure_of, total_of
from attestd.checks.view import TraceView
from attestd.wire.display import clip, did_you_mean, listing
from attestd.wire.values import as_text, identity, payload, scalars


class TreeCheck(Check):
    """As with a StepCheck, `inspect` marks a finding as final if unrecorded work could not change it."""

    def inspect(self, view: TraceView) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        return view.timeline().qualify(self.inspect(view))


def runs_of(view: TraceView, agent_id: str) -> list[AgentRun]:
    return [node for node in view.timeline().runs if node.trace.agent_id == agent_id]


def _answered_by(view: TraceView, agent_id: str) -> list[AgentRun]:
    """Its own traces, and those that were handed off to it for good."""
    handed = [
        node
        for node in view.timeline().runs
        if (steps := node.trace.steps)
        and steps[-1].agent_id == agent_id
        and agent_id in callees(node.trace).values()
        and steps[-1].type != "agent_call"
    ]
    return runs_of(view, agent_id) + handed


def unknown_agent(view: TraceView, agent_id: str, vacuous: bool = True) -> Finding:
    """`vacuous` unless the rule is only that the agent runs."""
    if agent_id in (known := view.timeline().agents):
        hint = "Record it as a sub-agent, or check its calls with `agent`."
        return no_evidence(f"agent {agent_id} has no trace of its own, so its input and output are not known", hint)
    return Finding(
        "miss",
        f"agent {agent_id} did not run{did_you_mean(agent_id, known[:200])}",
        f"a run of {agent_id}",
        f"agents: {listing(known) or 'none named'}",
        hint="Check that the parent delegates to it, and that its trace or steps carry this agent_id.",
        vacuous=vacuous,
    )


def _where(node: AgentRun) -> str:
    return node.path.removesuffix(".") or "trace"


def _parts(value: Any) -> Iterator[Any]:
    """The value and everything inside it."""
    yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _parts(member)


class AgentCalled(TreeCheck):
    """An agent ran: it has a trace of its own, or it took a step, as after a hand-off."""

    agent_id: Name
    """The agent's id."""

    def inspect(self, view: TraceView) -> Finding:
        if runs_of(view, self.agent_id) or self.agent_id in view.timeline().agents:
            return Finding("pass", f"agent {self.agent_id} ran", final=True)
        return unknown_agent(view, self.agent_id, vacuous=False)


class DelegationDepth(TreeCheck):
    """Delegation goes no deeper than a limit."""

    max_depth: Positive
    """The deepest level that is allowed. The top agent is at depth 0."""

    def inspect(self, view: TraceView) -> Finding:
        deepest = max(view.timeline().runs, key=lambda node: node.depth)
        explanation = f"delegation depth is {deepest.depth} (max {self.max_depth})"
        if deepest.depth <= self.max_depth:
            return Finding("pass", explanation)
        hint = "See why this agent was handed the work instead of its parent doing it."
        return Finding(
            "miss", explanation, f"<= {self.max_depth}", str(deepest.depth), _where(deepest), hint, final=True
        )


class AgentOutputContains(TreeCheck):
    """An agent's output contains some text.

    If the agent ran more than once, any of its runs may supply it. An agent that took over by hand-off and ended the
    trace has that trace's output.
    """

    agent_id: Name
    """The agent's id."""
    value: Name
    """The text to find."""
    case_sensitive: bool = False
    """Whether upper and lower case must match."""

    def inspect(self, view: TraceView) -> Finding:
        if not (runs := _answered_by(view, self.agent_id)):
            return unknown_agent(view, self.agent_id)
        needle, expected = needle_for(self.value, self.case_sensitive), f'contains "{clip(self.value, 200)}"'
        outputs = [(f"{node.path}output", payload(node.trace.output)) for node in runs]
        for path, output in outputs:
            if not is_blank_output(output) and Value(output, path).find(*needle) >= 0:
                return Finding("pass", f"the output of {self.agent_id} {expected}", path=path, final=True)
        if blank := [path for path, output in outputs if is_blank_output(output)]:
            return not_recorded(blank[0])
        path, output = outputs[-1]
        explanation = f'the output of {self.agent_id} does not contain "{clip(self.value, 200)}"'
        hint = "Read this agent's input: it may not have been asked for this."
        return Finding("miss", explanation, expected, clip(as_text(output)), path, hint)


class CrossAgentDataFlow(TreeCheck):
    """A value from one agent's output reaches another agent's input.

    It may arrive as a value, or as whole words of a text or a key: `1` is not found in `100`. If an agent ran more than
    once, any of its runs may supply the output or the input.
    """

    from_agent: Name
    """The sender's id."""
    to_agent: Name
    """The receiver's id."""
    field: Name
    """The key in the sender's output."""

    def inspect(self, view: TraceView) -> Finding:
        senders, receivers = _answered_by(view, self.from_agent), runs_of(view, self.to_agent)
        if not (senders and receivers):
            return unknown_agent(view, self.to_agent if senders else self.from_agent)
        outputs = [(f"{node.path}output", payload(node.trace.output)) for node in senders]
        sent = {f"{path}.{self.field}": output[self.field] for path, output in outputs if self.field in output}
        if not sent:
            return self._never_sent(*outputs[-1])
        received = {f"{node.path}input": payload(node.trace.input) for node in receivers}
        values = list({identity(value): value for value in sent.values() if value not in (None, "")}.values())
        if values and _carries_any(list(received.values()), values):
            return Finding("pass", f"{self.field} passed from {self.from_agent} to {self.to_agent}", final=True)
        if unrecorded := [path for path, value in (sent | received).items() if value is None]:
            return not_recorded(unrecorded[0])
        path, given = received.popitem()
        return Finding(
            "miss",
            f"{self.field} from {self.from_agent} is {'not in' if values else 'empty, so it did not reach'} "
            f"the input of {self.to_agent}",
            clip(as_text(sent.popitem()[1])) or "a value",
            clip(as_text(given)),
            path,
            "See how the parent builds this agent's input from the other's output.",
        )

    def _never_sent(self, path: str, output: dict[str, Any]) -> Finding:
        if is_blank_output(output):
            return not_recorded(path)
        explanation = f"the output of {self.from_agent} has no key '{self.field}'"
        hint = "`field` is a top-level key of the sender's output."
        expected, actual = f"a key '{self.field}'", f"keys: {listing(list(output))}"
        return Finding("miss", explanation, expected, actual, path, hint, vacuous=True)


def _carries_any(inputs: list[Any], values: list[Any]) -> bool:
    parts = [part for given in inputs if given is not None for part in _parts(given)]
    if not {identity(part) for part in parts}.isdisjoint(map(identity, values)):
        return True
    return bool(TokenSearch(map(as_text, values)).find(map(as_text, scalars(inputs, keys=True))))


def _delegations(run: Timeline) -> Iterator[tuple[tuple[str | None, str | None], str]]:
    """(caller, callee) and its path, for each sub-trace and for each hand-off, which has none."""
    called = {each: callees(each.trace) for each in run.runs}
    for index, step in enumerate(run.steps):
        if step.sub_trace is not None:
            yield (run.owner(index), step.sub_trace.agent_id), f"{run.path(index)}.sub_trace"
        elif callee := called[run.holder(index)].get(run.position(index)):
            yield (run.owner(index), callee), run.path(index)


class FollowsTransitions(TreeCheck):
    """Every delegation and hand-off is one that you allow."""

    transitions: Annotated[list[Pair], Field(min_length=1)]
    """The allowed `[parent, child]` pairs of agent ids."""

    def inspect(self, view: TraceView) -> Finding:
        allowed = {(parent, child) for parent, child in self.transitions}
        for pair, path in _delegations(view.timeline()):
            if pair not in allowed:
                actual = " → ".join(agent or "(unnamed)" for agent in pair)
                expected = listing([" → ".join(transition) for transition in self.transitions])
                hint = "Take this agent off the parent's list of delegates, or allow the pair."
                return Finding("miss", f"delegation {actual} is not allowed", expected, actual, path, hint, final=True)
        return Finding("pass", "every delegation is allowed")


class AllToolsCalled(TreeCheck):
    """Each of these tools is called by some agent."""

    tools: Tools
    """The tools."""

    def inspect(self, view: TraceView) -> Finding:
        run = view.timeline().as_named(self.tools)
        called = run.calls_by_tool
        if absent := [tool for tool in self.tools if tool not in called]:
            return run.doubt or uncalled(self.tools, absent, list(called))
        return Finding("pass", f"called somewhere in the tree: {listing(self.tools)}", final=True)

    def evaluate(self, view: TraceView) -> Finding:
        return view.timeline().misspelling_in(self.tools) or super().evaluate(view)


class _Aggregate(Check):
    figure: ClassVar[str]

    operator: Comparison
    """How to compare the sum with `value`."""
    value: Number
    """The limit."""

    def evaluate(self, view: TraceView) -> Finding:
        run = view.timeline()
        total = total_of(run.runs, self.figure, run.unrecorded_agent)
        if (holds := total.holds(self.operator, self.value)) is None and total.doubt:
            return total.doubt
        expected, actual = f"{SYMBOLS[self.operator]} {self.value}", str(total)
        explanation = f"{self.figure} over the tree is {actual}, expected {expected}"
        if holds:
            return Finding("pass", explanation, expected, actual)
        largest = max(run.runs, key=lambda each: figure_of(each.trace, self.figure) or 0)
        hint = f"The largest share is {figure_of(largest.trace, self.figure) or 0}, from {largest.agent or 'the root'}."
        return Finding("miss", explanation, expected, actual, f"{largest.path}metadata.{self.figure}", hint)


class AggregateCost(_Aggregate):
    """The cost of all agents together, in US dollars, is within a limit. A missing figure is treated as in a
    `constraint`.
    """

    figure: ClassVar[str] = "cost_usd"


class AggregateTokens(_Aggregate):
    """The tokens of all agents together are within a limit. A missing figure is treated as in a `constraint`."""

    figure: ClassVar[str] = "total_tokens"


class AggregateLatency(_Aggregate):
    """The sum of all agents' latencies, in milliseconds, is within a limit. A missing figure is treated as in a
    `constraint`.
    """

    figure: ClassVar[str] = "latency_ms"
