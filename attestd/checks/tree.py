"""Layer 3: who delegated to whom, what passed between them, and what it all cost."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import Field

from attestd.checks.base import (
    COMPARE,
    SYMBOLS,
    Check,
    Comparison,
    Finding,
    Name,
    Names,
    Number,
    Pair,
    Positive,
    no_evidence,
)
from attestd.checks.steps import hidden_calls, uncalled
from attestd.checks.targets import is_blank_output, not_recorded
from attestd.checks.text import fold
from attestd.checks.tokens import TokenSearch
from attestd.checks.view import TraceView
from attestd.wire.display import clip, did_you_mean, listing
from attestd.wire.trace import Node
from attestd.wire.values import as_text, exact, identity, payload, scalars


def runs_of(view: TraceView, agent_id: str) -> list[Node]:
    return [node for node in view.tree if node.trace.agent_id == agent_id]


def unknown_agent(view: TraceView, agent_id: str) -> Finding:
    ids = (owner.agent_id for node in view.tree for owner in (node.trace, *(node.trace.steps or ())))
    known = list(dict.fromkeys(filter(None, ids)))
    return Finding(
        "miss",
        f"agent {agent_id} did not run{did_you_mean(agent_id, known[:200])}",
        f"a run of {agent_id}",
        f"agents: {listing(known) or 'none named'}",
        hint="Check that the parent delegates to it, and that its trace or steps carry this agent_id.",
    )


def _where(node: Node) -> str:
    return node.path.removesuffix(".") or "trace"


def _parts(value: Any) -> Iterator[Any]:
    """The value and everything inside it."""
    yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _parts(member)


class AgentCalled(Check):
    agent_id: Name

    def evaluate(self, view: TraceView) -> Finding:
        if runs_of(view, self.agent_id):
            return Finding("pass", f"agent {self.agent_id} ran")
        return unknown_agent(view, self.agent_id)


class DelegationDepth(Check):
    max_depth: Positive

    def evaluate(self, view: TraceView) -> Finding:
        deepest = max(view.tree, key=lambda node: node.depth)
        explanation = f"delegation depth is {deepest.depth} (max {self.max_depth})"
        if deepest.depth <= self.max_depth:
            return Finding("pass", explanation)
        hint = "See why this agent was handed the work instead of its parent doing it."
        return Finding("miss", explanation, f"<= {self.max_depth}", str(deepest.depth), _where(deepest), hint)


class AgentOutputContains(Check):
    agent_id: Name
    value: Name
    case_sensitive: bool = False

    def evaluate(self, view: TraceView) -> Finding:
        if not (runs := runs_of(view, self.agent_id)):
            return unknown_agent(view, self.agent_id)
        form = str.encode if self.case_sensitive else fold
        needle, expected = form(self.value), f'contains "{clip(self.value, 200)}"'
        outputs = [(f"{node.path}output", payload(node.trace.output)) for node in runs]
        for path, output in outputs:
            # JSON text escapes quotes and line breaks, so each string is also read by itself.
            texts = [as_text(output), *(part for part in _parts(output) if isinstance(part, str))]
            if not is_blank_output(output) and any(needle in form(text) for text in texts):
                return Finding("pass", f"the output of {self.agent_id} {expected}", path=path)
        if blank := [path for path, output in outputs if is_blank_output(output)]:
            return not_recorded(blank[0])
        path, output = outputs[-1]
        explanation = f'the output of {self.agent_id} does not contain "{clip(self.value, 200)}"'
        hint = "Read this agent's input: it may not have been asked for this."
        return Finding("miss", explanation, expected, clip(as_text(output)), path, hint)


class CrossAgentDataFlow(Check):
    effort: ClassVar[int] = 64

    from_agent: Name
    to_agent: Name
    field: Name

    def evaluate(self, view: TraceView) -> Finding:
        senders, receivers = runs_of(view, self.from_agent), runs_of(view, self.to_agent)
        if not (senders and receivers):
            return unknown_agent(view, self.to_agent if senders else self.from_agent)
        outputs = [(f"{node.path}output", payload(node.trace.output)) for node in senders]
        sent = {f"{path}.{self.field}": output[self.field] for path, output in outputs if self.field in output}
        if not sent:
            return self._never_sent(*outputs[-1])
        received = {f"{node.path}input": payload(node.trace.input) for node in receivers}
        values = list({identity(value): value for value in sent.values() if value not in (None, "")}.values())
        if values and _carries_any(list(received.values()), values):
            return Finding("pass", f"{self.field} passed from {self.from_agent} to {self.to_agent}")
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
        return Finding("miss", explanation, f"a key '{self.field}'", f"keys: {listing(list(output))}", path, hint)


def _carries_any(inputs: list[Any], values: list[Any]) -> bool:
    parts = [part for given in inputs if given is not None for part in _parts(given)]
    if not {identity(part) for part in parts}.isdisjoint(map(identity, values)):
        return True
    search = TokenSearch(map(as_text, values))
    search.read(map(as_text, scalars(inputs, keys=True)))
    return bool(search.found)


class FollowsTransitions(Check):
    transitions: Annotated[list[Pair], Field(min_length=1)]

    def evaluate(self, view: TraceView) -> Finding:
        allowed = {(parent, child) for parent, child in self.transitions}
        for node in view.tree:
            if node.parent is not None and (pair := (node.parent.agent_id, node.trace.agent_id)) not in allowed:
                actual = " → ".join(agent or "(unnamed)" for agent in pair)
                expected = listing([" → ".join(transition) for transition in self.transitions])
                hint = "Take this agent off the parent's list of delegates, or allow the pair."
                return Finding("miss", f"delegation {actual} is not allowed", expected, actual, _where(node), hint)
        return Finding("pass", "every delegation is allowed")


class AllToolsCalled(Check):
    tools: Names

    def evaluate(self, view: TraceView) -> Finding:
        steps = (step for node in view.tree for step in node.trace.steps or ())
        called = dict.fromkeys(step.name for step in steps if step.type == "tool_call")
        if absent := [tool for tool in self.tools if tool not in called]:
            return hidden_calls() if view.tree_hides_tool_calls else uncalled(self.tools, absent, list(called))
        return Finding("pass", f"called somewhere in the tree: {listing(self.tools)}")


class _Aggregate(Check):
    figure: ClassVar[str]

    operator: Comparison
    value: Number

    def evaluate(self, view: TraceView) -> Finding:
        amounts = [(node, getattr(node.trace.metadata, self.figure, None)) for node in view.tree]
        known = [(node, exact(amount)) for node, amount in amounts if amount is not None]
        lacking = [node for node, amount in amounts if amount is None and _calls_a_model(node)]
        total = sum(amount for _, amount in known)
        holds = COMPARE[self.operator](total, self.value)
        if not known or (lacking and not self._settled_by(total, holds)):
            path = f"{lacking[0].path if lacking else ''}metadata.{self.figure}"
            return no_evidence(f"{path} absent", f"Record {self.figure} in each trace that calls a model.", path)
        expected, actual = f"{SYMBOLS[self.operator]} {self.value}", f"{'at least ' * bool(lacking)}{total}"
        explanation = f"{self.figure} over the tree is {actual}, expected {expected}"
        if holds:
            return Finding("pass", explanation, expected, actual)
        largest, amount = max(known, key=lambda entry: entry[1])
        hint = f"The largest share is {amount}, from {largest.trace.agent_id or _where(largest)}."
        return Finding("miss", explanation, expected, actual, f"{largest.path}metadata.{self.figure}", hint)

    def _settled_by(self, known: Any, holds: bool) -> bool:
        """Whether no further amount, which can only add to the known part, could change the verdict."""
        if self.operator == "eq":
            return bool(known > self.value)
        return holds if self.operator in ("gt", "gte") else not holds


def _calls_a_model(node: Node) -> bool:
    return any(step.type == "llm_call" for step in node.trace.steps or ())


class AggregateCost(_Aggregate):
    figure: ClassVar[str] = "cost_usd"


class AggregateTokens(_Aggregate):
    figure: ClassVar[str] = "total_tokens"


class AggregateLatency(_Aggregate):
    figure: ClassVar[str] = "latency_ms"
