"""Where calls of one kind go, with which key and at which prices."""

import re
from decimal import Decimal
from importlib import import_module
from ipaddress import ip_address
from typing import Protocol, cast
from urllib.parse import urlsplit

from attestd.providers.calls import Call, ChatRequest, Completion
from attestd.settings import Key, Settings
from attestd.store.model_cache import Kind


class Adapter(Protocol):
    """What a provider's module defines."""

    BASE_URL: str
    # The provider's id in genai-prices.
    PRICE_LIST: str

    def chat(
        self, endpoint: "Endpoint", model: str, request: ChatRequest, thinking_tokens: int
    ) -> Call[Completion]: ...


class Endpoint:
    def __init__(
        self, kind: Kind, provider: str, base_url: str | None, key: Key | None, prices: tuple[Decimal, Decimal] | None
    ) -> None:
        self.kind = kind
        self.provider = provider
        self.adapter = cast(Adapter, import_module(f"attestd.providers.{provider}"))
        self.base_url = base_url or self.adapter.BASE_URL
        parts = urlsplit(self.base_url)
        self.scheme = parts.scheme
        self.host = parts.hostname or ""
        # Fit to show. A gateway's path can hold a secret.
        self.address = parts.netloc
        self.is_loopback = _is_loopback(self.host)
        self.is_exposed = self.scheme == "http" and not self.is_loopback
        self.secret = key.secret if key else ""
        self.key_variable = key.variable if key else self.variable("API_KEY")
        # The user's own, in dollars for a million tokens in and out.
        self.prices = prices

    def redact(self, text: str) -> str:
        """The text without the key, even where JSON inside the text spells it with escapes."""
        spellings = (rf"(?:\\?{re.escape(letter)}|\\u(?i:{ord(letter):04x}))" for letter in self.secret)
        return re.sub("".join(spellings), "[redacted]", text) if self.secret else text

    def variable(self, suffix: str) -> str:
        return f"ATTEST_{self.kind.upper()}_{suffix}"

    @property
    def price_variables(self) -> str:
        return "ATTEST_JUDGE_PRICE_IN and ATTEST_JUDGE_PRICE_OUT" if self.kind == "judge" else self.variable("PRICE")


def judge_endpoint(settings: Settings) -> Endpoint:
    price_in, price_out = settings.judge_price_in, settings.judge_price_out
    prices = None if price_in is None or price_out is None else (price_in, price_out)
    return Endpoint("judge", settings.judge_provider, settings.judge_base_url, settings.judge_key, prices)


def embedding_endpoint(settings: Settings) -> Endpoint:
    prices = None if settings.embedding_price is None else (settings.embedding_price, Decimal(0))
    return Endpoint("embedding", "openai", settings.embedding_base_url, settings.embedding_key, prices)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
