"""Has the engine reserve each live call of an agent before it is sent."""

from decimal import Decimal
from typing import Any

from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from attest._proto.codec import ENGINE_ERRORS
from attest._watch.host import Host
from attest.exceptions import BudgetExceededError
from attestd.wire.exchange import Exchange


class Budget:
    """A call is settled just before the next is reserved, so that the end of a stream never waits for the engine."""

    def __init__(self, host: Host, trace_id: str, prices: tuple[float, float] | None) -> None:
        self.prices = prices
        self._host = host
        self._trace_id = trace_id
        self._usd = Decimal(0)
        self._seen: dict[str, int] = {}
        self._ended: list[tuple[dict[str, Any], Exchange]] = []
        host.charge(trace_id, 0.0)

    def reserve(self, exchange: Exchange) -> dict[str, Any]:
        """Raises BudgetExceededError."""
        self.settle()
        params = {"url": exchange.url.partition("?")[0], "method": exchange.method, "seen": self._seen}
        params |= {"request": Raw(encode(exchange.request)), "prices": self.prices}  # type: ignore[dict-item]
        with self._host.spending() as test:
            try:
                answer: dict[str, Any] = self._host.request("reserve_call", params | {"test": Raw(encode(test))})
            except ENGINE_ERRORS as error:
                raise BudgetExceededError(f"the agent's call was not sent: it could not be reserved: {error}") from None
            if refusal := answer.get("refusal"):
                raise BudgetExceededError(refusal["message"], is_run=refusal["run"])
            self._add(answer["usd"])
        return answer

    def end(self, reservation: dict[str, Any], exchange: Exchange) -> None:
        self._ended.append((reservation, exchange))

    def settle(self) -> None:
        with self._host.spending():
            while self._ended:
                held, exchange = self._ended.pop()
                ending = Raw(encode(replace(exchange, url="", request=None)))
                try:
                    settled = self._host.request(
                        "settle_call", {"reservation": held["reservation"], "exchange": ending}
                    )
                except ENGINE_ERRORS:  # the reservation stays counted
                    continue
                self._seen = {name: max(count, self._seen.get(name, 0)) for name, count in settled["seen"].items()}
                self._add(settled["usd"], held["usd"])

    def _add(self, usd: float, instead_of: float = 0.0) -> None:
        self._usd += Decimal(repr(usd)) - Decimal(repr(instead_of))
        self._host.charge(self._trace_id, float(self._usd))
