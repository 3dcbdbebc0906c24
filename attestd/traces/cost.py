"""What a response cost, at the prices that genai-prices lists. A cost that may be too low is not given."""

from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from attestd.traces.messages.form import Members, list_in, object_in
from attestd.traces.messages.usage import MOST_TOKENS, Tokens
from attestd.wire.values import FLOATS, encode

# The vendor whose format each API has, and the format's name in genai-prices.
_FORMATS = {
    "chat_completions": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "compact": ("openai", "responses"),
    "embeddings": ("openai", "embeddings"),
    "messages": ("anthropic", "default"),
    "generate_content": ("google", "default"),
}
# Hosted tools that are billed by the call: those with a listed price, and those without.
_PRICED_CALLS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
_UNPRICED_CALLS = ("image_generation_call", "code_interpreter_call")


def price(api: str, url: str, model: str | None, response: Members, tokens: Tokens) -> Decimal | None:
    """`tokens` is our own count for the response."""
    if not model or not tokens.total or _has_unlisted_fee(response):
        return None
    kinds = [object_in(item).get("type") for item in list_in(response.get("output"))]
    calls = {unit: kinds.count(kind) for kind, unit in _PRICED_CALLS.items() if kind in kinds}
    billed = {name: response[name] for name in ("usage", "usageMetadata", "service_tier") if name in response}
    return _listed_price(api, url.partition("?")[0], model, encode([billed, calls]), tokens.total)


# A look-up takes longer than reading the exchange, and a budget asks for the same call as its trace does.
@lru_cache(maxsize=1024)
def _listed_price(api: str, url: str, model: str, bill: bytes, total_tokens: int) -> Decimal | None:
    from genai_prices import Usage, calc_price, extract_usage

    (vendor, flavor), (response, calls) = _FORMATS[api], FLOATS.decode(bill)
    usage = object_in(response.get("usage"))
    # Anthropic's own figures leave out compaction and advisors, which may use another model.
    parts = [(response, model)] + [
        ({"usage": each}, each.get("model") or model)
        for each in map(object_in, list_in(usage.get("iterations")))
        if each.get("type") not in ("message", "fallback_message")
    ]
    tiers = {name: tier for name in ("service_tier", "speed") if (tier := response.get(name) or usage.get(name))}
    # A proxy or gateway is taken to charge what the model's maker does.
    sellers: list[dict[str, Any]] = [{"provider_api_url": url}, {"provider_id": vendor}, {}]
    for seller in sellers:
        with suppress(LookupError, ValueError, TypeError, ArithmeticError):
            usd, counted = Decimal(0), 0
            for part, name in parts:
                used = extract_usage(part, provider_id=vendor, api_flavor=flavor).usage
                counted += int(used.input_tokens) + int(used.output_tokens)
                used += Usage(**calls if part is response else {})
                usd += calc_price(used, name.removeprefix("models/"), price_context=tiers, **seller).total_price
            # The list has models whose price it lacks, which come out as 0.
            return usd if total_tokens <= counted <= MOST_TOKENS and (usd or model.endswith(":free")) else None
    return None


def price_counts(model: str, counts: dict[str, int]) -> Decimal | None:
    """For a framework's own figures. `counts` has genai-prices' names for them."""
    return _price_counts(model.removeprefix("models/"), tuple(counts.items()))


@lru_cache(maxsize=1024)
def _price_counts(model: str, counts: tuple[tuple[str, int], ...]) -> Decimal | None:
    from genai_prices import Usage, calc_price

    # Frameworks may put the provider in front: "openai/gpt-4o".
    provider, _, name = model.partition("/")
    if not name and ":" in model and not model.startswith("ft:"):
        provider, name = "aws", model  # Bedrock's version, or the tag of a local model, which Bedrock does not list
    with suppress(LookupError, ValueError, TypeError, ArithmeticError):
        usage = Usage(**dict(counts))
        return (calc_price(usage, name, provider_id=provider) if name else calc_price(usage, model)).total_price or None
    return None


def _has_unlisted_fee(response: Members) -> bool:
    items, candidates = list_in(response.get("output")), list_in(response.get("candidates"))
    return any(object_in(item).get("type") in _UNPRICED_CALLS for item in items) or any(
        object_in(object_in(candidate).get("groundingMetadata")).get("webSearchQueries") for candidate in candidates
    )
