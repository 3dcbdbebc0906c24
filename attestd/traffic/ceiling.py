"""The most that an agent's call is expected to cost, before it is sent.

Its input is counted as a token for each byte, which no tokenizer exceeds. Its output is the request's own limit. Most
agents set none, and a model's own maximum would cost more than a test's whole budget, so an allowance stands in.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import Struct

from attestd.traces.messages.form import Members, first, object_in
from attestd.traces.traffic.apis import REQUEST_READERS, api_of, model_in
from attestd.wire.values import encode

UNLIMITED_OUTPUT_TOKENS = 4096
_MOST_TOKENS = 10**9
_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens", "maxOutputTokens")
_COPIES = ("n", "candidateCount", "candidate_count")
_SERVER_STATE = ("previous_response_id", "conversation", "thread", "cachedContent", "cached_content")
_VENDORS = {"messages": "anthropic", "generate_content": "google"}

# Dollars for a million tokens, in and out.
Prices = tuple[float, float]


class Seen(Struct, omit_defaults=True):
    """The largest counts among a run's earlier calls."""

    total_tokens: int = 0
    output_tokens: int = 0


def model_of(url: str, request: Members) -> str | None:
    model = request.get("model") or model_in(url)
    return model.removeprefix("models/") if isinstance(model, str) else None


def at_prices(prices: Prices, input_tokens: int, output_tokens: int) -> Decimal:
    return (input_tokens * Decimal(repr(prices[0])) + output_tokens * Decimal(repr(prices[1]))) / 1_000_000


def ceiling(url: str, method: str, request: Members, seen: Seen, prices: Prices | None) -> Decimal | None:
    """None if the model has no price."""
    api = api_of(url, method)
    if api in ("free", "conversations"):
        return Decimal(0)
    options = dict(request) | object_in(first(request, "generationConfig", "generation_config"))
    # A conversation that the provider keeps is billed again, though it is not sent.
    sent = len(encode(request)) + (_count(seen.total_tokens) if any(map(request.get, _SERVER_STATE)) else 0)
    limit = _count(first(options, *_LIMITS)) or max(UNLIMITED_OUTPUT_TOKENS, _count(seen.output_tokens))
    received = 0 if api == "embeddings" else limit * (_count(first(options, *_COPIES)) or 1)
    if prices:
        return at_prices(prices, sent, received)
    model = model_of(url, request)
    if not model or api not in (*REQUEST_READERS, "embeddings", "compact"):
        return None
    from genai_prices import Usage, calc_price

    tiers = {name: tier for name in ("service_tier", "speed") if isinstance(tier := request.get(name), str)}
    # Some providers write a prompt to their cache unasked, and charge more for that.
    usages = [Usage(input_tokens=sent, output_tokens=received, cache_write_tokens=cached) for cached in (0, sent)]
    sellers: list[dict[str, Any]] = [{"provider_api_url": url}, {"provider_id": _VENDORS.get(api, "openai")}, {}]
    for seller in sellers:
        with suppress(LookupError, ValueError, TypeError):
            usd = max(calc_price(usage, model, price_context=tiers, **seller).total_price for usage in usages)
            return usd if usd or model.endswith(":free") else None
    return None


def _count(value: object) -> int:
    return min(value, _MOST_TOKENS) if type(value) is int and value > 0 else 0
