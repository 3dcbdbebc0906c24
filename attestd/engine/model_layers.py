"""The door to layers 5 and 6. What is behind it is imported when a model is first needed."""

from decimal import Decimal
from time import perf_counter
from typing import TYPE_CHECKING

import anyio

from attestd.engine.session import Session
from attestd.settings import DEFAULT_JUDGE_MODEL, Settings, SettingsError
from attestd.wire.limits import SHARE_OF_TIMEOUT
from attestd.wire.messages import BatchBudget
from attestd.wire.values import exact

if TYPE_CHECKING:
    from attestd.providers.caller import Caller


def model_capabilities(session: Session) -> list[str]:
    offered = ["embedding_configured"] if session.settings.embedding_source else []
    if session.settings.has_judge:
        offered += ["judge_configured", "simulation"]
    return offered and [*offered, "layers_5_6"]


def require_priced_judge(settings: Settings) -> None:
    """Raises SettingsError for a dollar cap that would refuse every call to the configured judge."""
    model = settings.judge_model or DEFAULT_JUDGE_MODEL
    if settings.simulation or not settings.has_judge or not settings.dollar_caps:
        return
    # The price list is slow to load, and these need no look at it.
    if settings.judge_price_in is not None or (settings.judge_provider, model) == ("openai", DEFAULT_JUDGE_MODEL):
        return
    from attestd.providers import calls, endpoint, prices

    if prices.price(judge := endpoint.judge_endpoint(settings), model, calls.Tokens(1, 1)) is None:
        raise SettingsError(f"{settings.dollar_caps[0]}: {prices.unpriced(judge, model)}")


async def model_caller(
    session: Session, budget: BatchBudget | None = None, started: float | None = None, seconds: float | None = None
) -> "Caller":
    """Makes one request's model calls. They end `seconds` after `started`; by default, within the client's timeout."""
    from attestd.providers.budget import Account
    from attestd.store.ledger import Cap

    accounts = [session.account]
    if budget:
        usd = None if budget.max_cost_usd is None else Decimal(exact(budget.max_cost_usd))
        cap = Cap(budget.max_judge_calls, usd)
        accounts.insert(0, Account("the test's budget", cap, "its max_judge_calls", "its max_cost_usd"))
    await anyio.lowlevel.checkpoint()  # on stdio the loop's clock stood still while it waited for this request
    left = seconds or session.settings.engine_timeout * SHARE_OF_TIMEOUT
    left -= perf_counter() - started if started else 0
    caller = session.engine.caller(session.settings, session.owner, accounts, left)
    caller.may_have_paid = session.is_resent
    return caller
