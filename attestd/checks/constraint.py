"""Layer 2: a number about the run against a limit."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from attestd.checks.base import SYMBOLS, Comparison, Finding, Name, Number, from_text, no_evidence
from attestd.checks.check import Check
from attestd.checks.completeness import incomplete, own_gap
from attestd.checks.timeline import Timeline
from attestd.checks.totals import Total, total_of
from attestd.checks.view import TraceView
from attestd.once import once
from attestd.wire import values
from attestd.wire.display import clip, did_you_mean
from attestd.wire.trace import STEP_TYPES

_STEP_TYPES = {f"steps[?type=='{kind}'].length": kind for kind in sorted(STEP_TYPES)}
# Each field, with the hint for a miss.
_FIELDS = {
    "metadata.cost_usd": "Look at which model calls the run made, and how long their prompts were.",
    "metadata.total_tokens": "Look at the length of the prompts, and of the tool results that feed them.",
    "metadata.latency_ms": "Look for the slowest steps, and for retries.",
    "steps.length": "Look at the steps for repeats or gaps.",
    **{field: f"Look at the {kind} steps for repeats or gaps." for field, kind in _STEP_TYPES.items()},
}


def _field(name: str) -> str:
    if name not in _FIELDS:
        advice = did_you_mean(name, _FIELDS) or f"; use one of {', '.join(_FIELDS)}"
        raise ValueError(f"{clip(name, 100)!r} cannot be measured{advice}")
    return name


class Constraint(Check):
    """A figure of the run, such as its cost, is within a limit.

    | `field` | Value |
    |---|---|
    | `metadata.cost_usd`, `metadata.total_tokens` | The sum over the agent and its sub-agents |
    | `metadata.latency_ms` | The top agent's latency |
    | `steps.length` | The number of the top agent's steps |
    | `steps[?type=='T'].length` | The number of steps of one type in the whole run |

    T is `llm_call`, `tool_call`, `retrieval` or `agent_call`. Zero is a value, but a negative figure counts as not
    recorded. If part of the run lacks the figure, the result is `missing_evidence` unless the known part already
    decides it.
    """

    field: Annotated[str, from_text(_field)]
    """Which figure to read."""
    operator: Literal[Comparison, "between"]
    """How to compare it. `between` includes both ends."""
    value: Number | None = None
    """The limit, for every operator but `between`."""
    min: Number | None = None
    """The lower end, for `between`."""
    max: Number | None = None
    """The upper end, for `between`."""
    agent: Name | None = None
    """Read this agent's own figure."""

    @model_validator(mode="after")
    def _has_its_bounds(self) -> Self:
        given = (self.value is not None, self.min is not None, self.max is not None)
        if self.operator == "between" and given != (False, True, True):
            raise ValueError("between needs min and max, and takes no value")
        if self.operator != "between" and given != (True, False, False):
            raise ValueError(f"{self.operator} needs value, and takes no min or max")
        return self

    @once
    def limits(self) -> list[tuple[str, values.Number]]:
        limits = [("gte", self.min), ("lte", self.max), (self.operator, self.value)]
        return [(operator, limit) for operator, limit in limits if limit is not None]

    @once
    def expected(self) -> str:
        is_range = self.operator == "between"
        return f"between {self.min} and {self.max}" if is_range else f"{SYMBOLS[self.operator]} {self.value}"

    def evaluate(self, view: TraceView) -> Finding:
        name, expected, run = self.field, self.expected, view.timeline(self.agent)
        total = self._measure(run)
        actual, doubt = str(total), None
        for operator, limit in self.limits:
            if (holds := total.holds(operator, limit)) is None:
                doubt = total.doubt
            elif not holds:
                return Finding(
                    "miss", f"{name} is {actual}, expected {expected}", expected, actual, name, _FIELDS[name]
                )
        return doubt or run.qualify(Finding("pass", f"{name} is {actual}", expected, actual, name, final=True))

    def _measure(self, run: Timeline) -> Total:
        """Latency and `steps.length` are the root's. The rest are the whole run's. With `agent`, all are its own."""
        group, _, figure = self.field.partition(".")
        if group == "metadata":
            if run.agent is not None:
                own = [each for each in run.runs if each.agent == run.agent]
                return total_of(own, figure, run.unrecorded_agent or _spent_elsewhere(run))
            if figure == "latency_ms":
                return total_of(run.runs[:1], figure)
            return total_of(run.runs, figure, run.unrecorded_agent)
        if group == "steps" and run.agent is None:
            root = run.runs[0].trace
            return Total(len(root.steps or ()), incomplete(gap, "steps") if (gap := own_gap(root)) else None)
        steps, kind = run.steps, _STEP_TYPES.get(self.field)
        count = sum([steps[index].type == kind for index in run.indexes]) if kind else len(run.indexes)
        return Total(count, incomplete(run.gap.gap, run.gap.path) if run.gap else None)


def _spent_elsewhere(run: Timeline) -> Finding | None:
    """After a hand-off, an agent's model calls count in the figures of another agent's trace."""
    for index in run.indexes:
        if run.steps[index].type == "llm_call" and run.holder(index).agent != run.agent:
            explanation = f"{run.agent} called a model in another agent's trace, so its own share is not known"
            return no_evidence(explanation, "Record it as a sub-agent, or leave `agent` out.", run.path(index))
    return None
