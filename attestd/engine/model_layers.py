"""Layers 5 and 6 of a batch whose cheap checks held."""

from collections.abc import Sequence

from attestd.checks.view import TraceView
from attestd.engine.compiling import Compiled
from attestd.engine.rows import unevaluated_row
from attestd.engine.session import Session
from attestd.wire.messages import Assertion, BatchBudget
from attestd.wire.rows import Row, Usage


def model_capabilities(session: Session) -> list[str]:
    return []


async def evaluate_model_layers(
    session: Session,
    view: TraceView,
    pending: Sequence[tuple[Assertion, Compiled]],
    budget: BatchBudget | None,
    started: float,
) -> tuple[list[Row], Usage]:
    """One row for each of `pending`, in order. `started` is the batch's start on time.perf_counter()."""
    explanation = "no provider is configured for this check"
    return [unevaluated_row(*item, "provider_not_configured", explanation) for item in pending], Usage()
