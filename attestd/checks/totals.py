"""Figures of a run that may be known only in part, and what the known part decides."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from attestd.checks.base import COMPARE, Finding, no_evidence
from attestd.checks.completeness import incomplete, own_gap, unrecorded_agent, unrecorded_agents
from attestd.checks.timeline import AgentRun
from attestd.wire.trace import Trace
from attestd.wire.values import Number, exact


class Total(Struct, gc=False):
    # None if no part of it was recorded.
    known: int | Decimal | None
    # If the whole may be larger than the known part: why.
    doubt: Finding | None = None

    def __str__(self) -> str:
        return f"at least {self.known}" if self.doubt else str(self.known)

    def holds(self, operator: str, limit: Number) -> bool | None:
        """None if the rest, which can only add to the known part, could change the answer."""
        if self.known is None:
            return None
        holds = COMPARE[operator](self.known, limit)
        if self.doubt is None:
            return holds
        is_decided = self.known > limit if operator == "eq" else holds == (operator in ("gt", "gte"))
        return holds if is_decided else None


def figure_of(trace: Trace, figure: str) -> int | Decimal | None:
    """A negative figure stands for one that was not recorded."""
    amount = getattr(trace.metadata, figure, None)
    return None if amount is None or amount < 0 else exact(amount)


def total_of(runs: Iterable[AgentRun], figure: str, *, with_delegates: bool = True) -> Total:
    """The sum of one member of the traces' metadata. A trace that called no model may leave it out."""
    total = Total(None)
    first = None
    for run in runs:
        trace, first = run.trace, first or run
        if (amount := figure_of(trace, figure)) is not None:
            total.known = amount if total.known is None else total.known + amount
        elif total.doubt is None and _may_have_spent(trace, figure):
            total.doubt = _absent(run, figure)
        if with_delegates and total.doubt is None:
            for index, agent in unrecorded_agents(trace):
                total.doubt = incomplete(unrecorded_agent(agent), f"{run.path}steps[{index}]")
                break
    if total.known is None:
        total.doubt = total.doubt or _absent(first, figure)
    return total


def _may_have_spent(trace: Trace, figure: str) -> bool:
    is_negative = getattr(trace.metadata, figure, None) is not None
    return is_negative or own_gap(trace) is not None or any(step.type == "llm_call" for step in trace.steps or ())


def _absent(run: AgentRun | None, figure: str) -> Finding:
    path = f"{run.path if run else ''}metadata.{figure}"
    hint = f"Record {figure} in each trace that calls a model; 0 counts as a value, and a negative number does not."
    return no_evidence(f"{path} absent", hint, path)
