"""The paid part of the path: reserve, send, retry, settle.

Each attempt first reserves the most that it could cost. An answer replaces that with the real cost. A failed attempt
keeps its reservation, since the provider may have billed it.
"""

from decimal import Decimal
from typing import Generic, NoReturn, TypeVar

import anyio
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential, wait_random_exponential

from attestd import log
from attestd.providers.allowance import Allowance
from attestd.providers.budget import Reservation
from attestd.providers.calls import Call, ModelFailure, OwnLimit, Tokens, Transient
from attestd.providers.hub import Route
from attestd.providers.prices import highest_price, load_prices, preload_prices, price, unpriced
from attestd.store.ledger import Amount

T = TypeVar("T")

ATTEMPTS = 4
# 0.25 to 0.5 s, and twice that after each further attempt.
_BACKOFF = wait_exponential(0.25) + wait_random_exponential(0.25)


def _failure(state: RetryCallState) -> Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Transient)
    return failure


class Delivery(Generic[T]):
    """One call, through all its attempts."""

    def __init__(self, caller: Allowance, route: Route, call: Call[T]) -> None:
        self._caller = caller
        self._route = route
        self._call = call
        self._judge_calls = int(route.endpoint.kind == "judge")
        self._sent = 0

    async def run(self) -> T:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Transient),
            wait=self._wait,
            stop=self._should_stop,
            sleep=anyio.sleep,
            retry_error_callback=self._give_up,
        )
        answer: T = await retrying(self._attempt)
        return answer

    def _wait(self, state: RetryCallState) -> float:
        failure = _failure(state)
        seconds = max(_BACKOFF(state), failure.wait_s)
        if failure.throttled:
            self._route.pace.cool(seconds)
        log.debug("model call failed", address=self._route.endpoint.address, attempt=self._sent)
        return seconds

    def _should_stop(self, state: RetryCallState) -> bool:
        return state.attempt_number == ATTEMPTS or anyio.current_time() + state.upcoming_sleep >= self._caller.deadline

    def _give_up(self, state: RetryCallState) -> NoReturn:
        failure = _failure(state)
        if state.attempt_number == ATTEMPTS:
            problem = f"{failure}, on the last of {ATTEMPTS} attempts; check the provider, then run again"
            raise ModelFailure(failure.reason, problem)
        raise self._caller.timed_out(f"{failure}, and a retry {state.upcoming_sleep:.1f} s later would not end")

    async def _attempt(self) -> T:
        caller, route = self._caller, self._route
        made_at = anyio.current_time()
        with caller.in_time(f"{route.endpoint.address} did not answer", route.queue):
            connections = await route.connections()
            await route.pace.wait(caller.deadline)
            async with caller.room, route.room:
                reservation = await self._reserve()
                self._sent += 1
                caller.tally.add(model_calls=1, judge_calls=self._judge_calls)
                preload_prices(route.endpoint)
                answer, tokens = await connections.send(self._call)
        if route.queue:
            route.queue.note_answer(made_at)
        await self._settle(reservation, tokens)
        return answer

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
