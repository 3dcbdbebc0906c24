"""A test's budget.

Each batch of a test is answered with a charge. A later batch brings the earlier charges, and may spend what they
leave. Dollars are added as the decimals that were written, so ten runs at $0.10 leave nothing of $1.
"""

from collections.abc import Iterable
from decimal import Decimal
from hashlib import sha256

from msgspec import Struct

from attestd.wire.messages import BatchBudget, BatchResult, Charge, Spending
from attestd.wire.rows import Usage
from attestd.wire.trace import Trace, walk
from attestd.wire.values import exact

_ZERO = Decimal(0)
_MOST_USD = Decimal(10**12)
# Less than this is what a client's own floating-point arithmetic leaves over.
_DUST_USD = Decimal("1e-12")
_LONGEST_TRACE_ID = 64


class Allowance(Struct, gc=False):
    """What a batch of a test starts with."""

    charge: Charge
    # The tightest of all its limits.
    budget: BatchBudget | None
    # What is left of the budget that ends the trials.
    trial_usd: Decimal | None = None


def open_batch(spending: Spending, trace: Trace, own_budget: BatchBudget | None) -> Allowance:
    charge = _agent_charge(trace)
    if not spending.budgets:
        return Allowance(charge, own_budget)
    calls, usd = _used([*spending.charges, charge])
    is_unknown = any(earlier.lost for earlier in spending.charges)
    limits = [
        BatchBudget(
            None if (most := budget.max_judge_calls) is None else 0 if is_unknown else max(most - calls, 0),
            None if (cap := budget.max_cost_usd) is None else 0 if is_unknown else float(_left(exact(cap), usd)),
        )
        for budget in spending.budgets
    ]
    trial_usd = limits[0].max_cost_usd
    limits.append(own_budget or BatchBudget())
    tightest = BatchBudget(
        min((limit.max_judge_calls for limit in limits if limit.max_judge_calls is not None), default=None),
        min((limit.max_cost_usd for limit in limits if limit.max_cost_usd is not None), default=None),
    )
    return Allowance(charge, tightest, None if trial_usd is None else Decimal(exact(trial_usd)))


def dollars_left(spending: Spending) -> Decimal | None:
    """Of the tightest budget. None if no budget limits dollars."""
    caps = [exact(budget.max_cost_usd) for budget in spending.budgets if budget.max_cost_usd is not None]
    if not caps:
        return None
    return _ZERO if any(charge.lost for charge in spending.charges) else _left(min(caps), _used(spending.charges)[1])


def close_batch(allowance: Allowance, result: BatchResult, simulated: bool) -> None:
    """Gives `result` its charge, and says whether another trial may start."""
    charge = result.charge = allowance.charge
    charge.simulated, charge.budget_exceeded = simulated, result.budget_exceeded
    if result.usage.model_calls or result.usage.budget_refused:
        charge.usage = result.usage
    if allowance.trial_usd is not None:
        result.budget_spent = not _left(allowance.trial_usd, exact(result.usage.cost_usd))


def total(charges: Iterable[Charge]) -> Charge:
    """Attest's own part of the charges, as one."""
    usage, usd, summed = Usage(), _ZERO, Charge()
    for charge in charges:
        summed.simulated |= charge.simulated
        summed.budget_exceeded |= charge.budget_exceeded
        if charge.usage:
            usage += charge.usage
            usd += exact(charge.usage.cost_usd)
    usage.cost_usd, summed.usage = float(usd), usage
    return summed


def _agent_charge(trace: Trace) -> Charge:
    from attestd.checks.totals import figure_of  # loads pydantic, which only a worker has at hand

    if not (usd := sum([figure_of(node.trace, "cost_usd") or 0 for node in walk(trace)])):
        return Charge()
    name = trace.trace_id or ""
    if len(name) > _LONGEST_TRACE_ID:
        name = sha256(name.encode()).hexdigest()
    return Charge(trace_id=name, agent_usd=float(min(usd, _MOST_USD)))


def _used(charges: list[Charge]) -> tuple[int, Decimal]:
    """Judge calls and dollars. The agent ran once for a trace, however often that is evaluated."""
    by_trace: dict[str, float] = {}
    for charge in charges:
        by_trace[charge.trace_id] = max(charge.agent_usd, by_trace.get(charge.trace_id, 0))
    by_trace |= {charge.trace_id: charge.agent_usd for charge in charges if charge.watched}
    usage = total(charges).usage or Usage()
    return usage.judge_calls, Decimal(sum(map(exact, [usage.cost_usd, *by_trace.values()])))


def _left(limit: int | Decimal, used: int | Decimal) -> Decimal:
    left = Decimal(limit - used)
    return left if left >= _DUST_USD else _ZERO
