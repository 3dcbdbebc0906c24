"""`reserve_call` and `settle_call`: a watched agent's live calls draw on its test's budgets and on the run's.

The daily caps are not among them. They guard the engine's own keys, and the agent pays with its own.
"""

import secrets
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any

from anyio import to_thread
from msgspec import Meta, Raw, Struct, field

from attestd.engine.session import Session
from attestd.providers.budget import Reservation, dollars
from attestd.providers.calls import OwnLimit
from attestd.runs.budget import dollars_left
from attestd.settings import DAILY_CAPS
from attestd.store.database import StoreError
from attestd.store.ledger import Amount, Ledger
from attestd.traces.messages.form import object_in
from attestd.traces.traffic.model_calls import ExchangeReader
from attestd.traces.traffic.streams import parsed
from attestd.traffic.ceiling import Prices, Seen, at_prices, ceiling, model_of
from attestd.wire.display import clip
from attestd.wire.errors import InvalidParams
from attestd.wire.exchange import Exchange
from attestd.wire.messages import Spending
from attestd.wire.requests import read_params

Price = Annotated[float, Meta(ge=0, le=10**9)]


class ReserveParams(Struct, omit_defaults=True):
    url: str
    method: str = "POST"
    # A JSON value, or its text.
    request: Any = None
    test: Spending | None = None
    seen: Seen = field(default_factory=Seen)
    prices: tuple[Price, Price] | None = None


class CallRefusal(Struct):
    message: str
    # The run is out of money, through no fault of this test.
    run: bool


class Reserved(Struct, omit_defaults=True):
    reservation: str | None = None
    usd: float | None = None
    refusal: CallRefusal | None = None


class SettleParams(Struct):
    reservation: str
    exchange: Exchange


class Settled(Struct):
    usd: float
    seen: Seen


class Quote(Struct):
    url: str
    method: str
    model: str | None
    prices: Prices | None
    # None if the model has no price.
    usd: Decimal | None
    # What the test's budgets leave, if any limits dollars.
    left: Decimal | None


async def reserve_call(session: Session, sent: Raw) -> Reserved:
    quote, engine = await session.work(_quote, sent), session.engine
    settings = session.settings.model_copy(update=dict.fromkeys(DAILY_CAPS))
    held = Reservation(settings, [session.account], Ledger(engine.store, session.owner), engine.models.store_writer)
    usd = quote.usd or Decimal(0)
    if quote.usd is None and (held.limits_dollars or quote.left is not None):
        what = f"model {clip(quote.model, 100)!r}" if quote.model else "that API"
        return _refused(f"a budget is set, and {what} has no known price; give the watch its `prices`", False)
    if quote.left is not None and usd > quote.left:
        problem = f"it could cost {dollars(usd)}, and the test's budget has {dollars(quote.left)} left"
        return _refused(f"{problem}; look for a loop, limit the model's output, or raise the budget", False)
    try:
        await held.take(Amount(0, usd))
    except OwnLimit as limit:
        return _refused(str(limit).removeprefix("not sent: "), True)
    session.reservations.put(name := secrets.token_hex(8), (held, quote))
    return Reserved(name, float(usd))


async def settle_call(session: Session, sent: Raw) -> Settled:
    """Without a count of tokens the cost is unknown, and the whole reservation stays held."""
    name = (await session.work(read_params, "settle_call", sent, _Named)).reservation
    if (found := session.reservations.pop(name)) is None:
        raise InvalidParams("no such reservation", "it was settled already, or made by another engine")
    held, quote = found
    usd, seen = await session.work(_cost, sent, quote)
    if usd is not None and (change := held.settle(usd)):
        with suppress(StoreError):
            await to_thread.run_sync(held.settle_ledger, change, limiter=session.engine.models.store_writer)
    return Settled(float((quote.usd or 0) if usd is None else usd), seen)


class _Named(Struct):
    reservation: str


def _refused(problem: str, is_run: bool) -> Reserved:
    return Reserved(refusal=CallRefusal(f"the agent's model call was not sent: {problem}", is_run))


def _quote(sent: Raw) -> Quote:
    params = read_params("reserve_call", sent, ReserveParams)
    request = object_in(parsed(params.request) if isinstance(params.request, str) else params.request)
    usd = ceiling(params.url, params.method, request, params.seen, params.prices)
    left = dollars_left(params.test or Spending())
    return Quote(params.url, params.method, model_of(params.url, request), params.prices, usd, left)


def _cost(sent: Raw, quote: Quote) -> tuple[Decimal | None, Seen]:
    exchange = read_params("settle_call", sent, SettleParams).exchange
    exchange.url, exchange.method, exchange.request = quote.url, quote.method, {"model": quote.model}
    if (call := ExchangeReader().read(exchange)) is None:
        return Decimal(0), Seen()
    tokens = call.tokens
    seen = Seen(tokens.total or 0, tokens.output or 0)
    if quote.prices and tokens.input is not None:
        return at_prices(quote.prices, tokens.input, tokens.output or 0), seen
    return call.cost_usd, seen
