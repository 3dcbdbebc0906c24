"""What tokens cost, exactly: at the user's prices if there are any, else at those that genai-prices lists."""

import threading
from contextlib import suppress
from decimal import Decimal

from anyio import to_thread
from msgspec.structs import replace

from attestd.providers.calls import Tokens
from attestd.providers.endpoint import Endpoint
from attestd.wire.display import clip

_loading = threading.Lock()
_loaded = threading.Event()


def preload_prices(endpoint: Endpoint) -> None:
    """Lets the list load while the first call waits for its answer."""
    if not (endpoint.prices or endpoint.command or _loaded.is_set() or _loading.locked()):
        threading.Thread(target=_load, name="attestd-prices", daemon=True).start()


async def load_prices(endpoint: Endpoint) -> None:
    """After this, `price` does not block."""
    if not (endpoint.prices or endpoint.command or _loaded.is_set()):
        await to_thread.run_sync(_load, abandon_on_cancel=True)


def price(endpoint: Endpoint, model: str, tokens: Tokens) -> Decimal | None:
    """None if the model is unpriced."""
    if endpoint.command:
        return None
    if endpoint.prices:
        price_in, price_out = endpoint.prices
        return (tokens.input * price_in + tokens.output * price_out) / 1_000_000

    from genai_prices import Usage, calc_price

    model = model.removeprefix("models/")  # Gemini takes a name with or without it
    cache_read = min(tokens.cache_read, tokens.input)
    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=cache_read,
        cache_write_tokens=min(tokens.cache_write, tokens.input - cache_read),
    )
    usd = None
    if not endpoint.is_loopback:
        with suppress(LookupError):
            usd = calc_price(usage, model, provider_api_url=endpoint.base_url).total_price
    if usd is None:
        # A proxy or gateway is taken to charge what the model's maker does.
        with suppress(LookupError):
            usd = calc_price(usage, model, provider_id=endpoint.vendor.price_list).total_price
    # The list also has models whose price it lacks, or which are not billed by the token. They come out as 0.
    return None if usd == 0 and tokens.input and not model.endswith(":free") else usd


def unpriced(endpoint: Endpoint, model: str) -> str:
    if endpoint.command:
        return "a dollar cap is set, and the acp judge reports no cost; cap its calls instead"
    return (
        f"a dollar cap is set, and the price of {clip(model, 100)!r} is unknown; "
        f"set {endpoint.price_variables} (0 for a free model)"
    )


def highest_price(endpoint: Endpoint, model: str, most: Tokens) -> Decimal | None:
    """Some providers write a prompt to their cache unasked, and charge more for that."""
    prices = [price(endpoint, model, tokens) for tokens in (most, replace(most, cache_write=most.input))]
    return max((usd for usd in prices if usd is not None), default=None)


def _load() -> None:
    with _loading:
        from genai_prices.data_snapshot import get_snapshot

        get_snapshot()
        _loaded.set()
