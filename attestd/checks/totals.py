"""Figures of a run that may be known only in part, and what the known part decides."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct

from attestd.checks.base import COMPARE, Finding, no_evidence
from attestd.checks.completeness import own_gap
from attestd.checks.timeline import AgentRun
from attestd.wire.trace import Trace
from attestd.wire.values import Number, exact


class Total(Struct, gc=False):
    # None if no part of it was recorded.
    known: int | Decimal | None
    # If the whole may be larger than the known part: why.
    doubt: Finding | None = None

    def __str__(self) -> str:
        return str(self.known) if self.doubt is None else f"at least {self.known}"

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


def total_of(runs: Sequence[AgentRun], figure: str, doubt: Finding | None = None) -> Total:
    """The sum of one member of the traces' metadata. A trace that called no model may leave it out."""
    known = None
    for run in runs:
        if (amount := figure_of(run.trace, figure)) is not None:
            known = amount if known is None else known + amount
        elif doubt is None and _may_have_spent(run.trace, figure) and not _is_counted_above(run, figure):
            doubt = _absent(run.path, figure)
    return Total(known, doubt or _absent("", figure) if known is None else doubt)


def _may_have_spent(trace: Trace, figure: str) -> bool:
    is_negative = getattr(trace.metadata, figure, None) is not None
    return is_negative or own_gap(trace) is not None or any(step.type == "llm_call" for step in trace.steps or ())


def _is_counted_above(run: AgentRun, figure: str) -> bool:
    return bool(run.route) and figure in ((run.trace.metadata and run.trace.metadata.counted_in_parent) or ())


def _absent(prefix: str, figure: str) -> Finding:
    path = f"{prefix}metadata.{figure}"
    hint = f"Record {figure} in each trace that calls a model; 0 counts as a value, and a negative number does not."
    return no_evidence(f"{path} absent", hint, path)
