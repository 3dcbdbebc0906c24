"""The paid part of the path: reserve, send, retry, settle."""

import random
from decimal import Decimal
from typing import TYPE_CHECKING, Generic, TypeVar

import anyio
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from attestd import log
from attestd.providers.budget import Reservation
from attestd.providers.calls import Call, ModelFailure, OwnLimit, Tokens, Transient
from attestd.providers.hub import Route
from attestd.providers.prices import highest_price, load_prices, preload_prices, price, unpriced
from attestd.store.ledger import Amount

if TYPE_CHECKING:
    from attestd.providers.caller import Caller

T = TypeVar("T")

ATTEMPTS = 4
_FIRST_BACKOFF_S = 0.5
_ATTEMPTS_USED = stop_after_attempt(ATTEMPTS)


class Delivery(Generic[T]):
    """One call, through all its attempts."""

    def __init__(self, caller: "Caller", route: Route, call: Call[T]) -> None:
        self._caller = caller
        self._route = route
        self._call = call
        self._judge_calls = int(route.endpoint.kind == "judge")
        self._sent = 0
        self._pause_s = 0.0

    async def run(self) -> T:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Transient),
            wait=lambda _: self._pause_s,
            stop=self._should_stop,
            sleep=anyio.sleep,
            reraise=True,
        )
        try:
            answer: T = await retrying(self._attempt)
        except Transient as failure:
            if self._sent == ATTEMPTS:
                problem = f"{failure}, on the last of {ATTEMPTS} attempts; check the provider, then run again"
                raise ModelFailure(failure.reason, problem) from None
            raise self._caller.timed_out(f"{failure}, and a retry {self._pause_s:.1f} s later would not end") from None
        return answer

    def _should_stop(self, state: RetryCallState) -> bool:
        return _ATTEMPTS_USED(state) or anyio.current_time() + self._pause_s >= self._caller.deadline

    async def _attempt(self) -> T:
        caller, route = self._caller, self._route
        with caller.in_time(f"{route.endpoint.address} did not answer"):
            connections = await route.connections()
            await route.pace.wait(caller.deadline)
            async with caller.room, route.room:
                reservation = await self._reserve()
                self._sent += 1
                caller.tally.add(model_calls=1, judge_calls=self._judge_calls)
                preload_prices(route.endpoint)
                try:
                    answer, tokens = await connections.send(self._call)
                except Transient as failure:
                    self._back_off(failure)
                    raise
        await self._settle(reservation, tokens)
        return answer

    def _back_off(self, failure: Transient) -> None:
        longest = _FIRST_BACKOFF_S * 2 ** (self._sent - 1)
        self._pause_s = max(random.uniform(longest / 2, longest), failure.wait_s)
        if failure.throttled:
            self._route.pace.cool(self._pause_s)
        log.debug("model call failed", address=self._route.endpoint.address, attempt=self._sent)

    async def _reserve(self) -> Reservation:
        endpoint, call = self._route.endpoint, self._call
        reservation = self._caller.new_reservation()
        usd: Decimal | None = Decimal(0)
        if reservation.limits_dollars:
            await load_prices(endpoint)
            usd = highest_price(endpoint, call.model, call.most)
        try:
            if usd is None:
                raise OwnLimit("budget_exhausted", f"not sent: {unpriced(endpoint, call.model)}")
            await reservation.take(Amount(self._judge_calls, usd))
        except OwnLimit:
            self._caller.tally.add(budget_refused=1)
            raise
        return reservation

    async def _settle(self, reservation: Reservation, tokens: Tokens | None) -> None:
        """Without a count of tokens the cost is unknown, and the whole reservation stays held."""
        endpoint, tally = self._route.endpoint, self._caller.tally
        if tokens is None:
            tally.add(unpriced_calls=1)
            return
        with anyio.CancelScope(shield=True):  # the money is spent, whether or not anyone still wants the answer
            await load_prices(endpoint)
            usd = price(endpoint, self._call.model, tokens)
            tally.add(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                cached_tokens=min(tokens.cache_read, tokens.input),
                cost_usd=usd or 0,
                retry_cost_usd=usd if usd and self._sent > 1 else 0,
                unpriced_calls=usd is None,
            )
            if usd is not None and (change := reservation.settle(usd)):
                await self._caller.use_store(lambda: reservation.settle_ledger(change), writes=True)
