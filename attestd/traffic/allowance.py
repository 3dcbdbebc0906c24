"""The budget of one `capture` or `replay` command, which has no engine session to draw on."""

from decimal import Decimal

from attestd.traces.messages.form import object_in
from attestd.traces.traffic.model_calls import ExchangeReader
from attestd.traffic.ceiling import Seen, ceiling
from attestd.wire.exchange import Exchange


class Allowance:
    def __init__(self, usd: Decimal) -> None:
        self._left = usd
        self._held: dict[int, Decimal] = {}
        self._seen = Seen()

    def reserve(self, exchange: Exchange) -> str | None:
        """Why the call must not be sent, if it must not."""
        usd = ceiling(exchange.url, exchange.method, object_in(exchange.request), self._seen, None)
        if usd is None:
            return "a model call was not sent: ATTEST_BUDGET_USD is set, and its model has no known price"
        if usd > self._left:
            return f"a model call was not sent: it could cost ${usd:f}, and ATTEST_BUDGET_USD has ${self._left:f} left"
        self._held[id(exchange)] = usd
        self._left -= usd
        return None

    def settle(self, exchange: Exchange) -> None:
        """The reservation stays if the real cost is not known."""
        held = self._held.pop(id(exchange))
        if call := ExchangeReader().read(exchange):
            total, output = call.tokens.total or 0, call.tokens.output or 0
            self._seen = Seen(max(self._seen.total_tokens, total), max(self._seen.output_tokens, output))
            self._left += 0 if call.cost_usd is None else held - call.cost_usd
