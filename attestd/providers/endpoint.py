"""Where calls of one kind go, with which key and at which prices."""

from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from attestd.providers.calls import ModelFailure
from attestd.providers.redaction import Redactor
from attestd.settings import VENDORS, Access, Settings
from attestd.store.model_cache import Kind

# Anything shorter is a name or a local server's placeholder, such as "ollama", and may be a word of an answer.
_SHORTEST_SECRET = 12


class Endpoint:
    def __init__(self, kind: Kind, provider: str, access: Access, prices: tuple[Decimal, Decimal] | None) -> None:
        self.kind = kind
        self.provider = provider
        self.vendor = VENDORS[provider]
        self.base_url, self.url_variable = access.base_url, access.url_variable
        self.secret, self.key_variable = access.key, access.key_variable
        self.headers = access.headers
        self.command = access.command
        self.is_vendors = self.base_url == self.vendor.base_url
        # Whether to send a schema (None: if the model is known to take one), and how hard the model should think.
        self.structured: bool | None = None
        self.effort: str | None = None
        parts = urlsplit("" if self.command else self.base_url)
        self.scheme = parts.scheme
        self.host = parts.hostname or ""
        # Messages show this and not the URL, since a gateway's path can hold a secret.
        self.address = Path(self.command[0]).name if self.command else parts.netloc
        self.is_loopback = _is_loopback(self.host)
        self.is_exposed = self.scheme == "http" and not self.is_loopback
        # The user's own, in dollars for a million tokens in and out.
        self.prices = prices
        others = [*self.headers.values(), *parts.path.split("/")]
        tokens = [text for text in others if len(text) >= _SHORTEST_SECRET and any(map(str.isdigit, text))]
        self.redact = Redactor([self.secret, *tokens])
        self.redact_answer = Redactor(text for text in (self.secret, *tokens) if len(text) >= _SHORTEST_SECRET)

    @property
    def price_variables(self) -> str:
        return "ATTEST_JUDGE_PRICE_IN and ATTEST_JUDGE_PRICE_OUT" if self.kind == "judge" else "ATTEST_EMBEDDING_PRICE"


def require_judge(settings: Settings) -> Access:
    keys = " or ".join(VENDORS[settings.judge_provider].key_variables)
    missing = f"no judge is configured; set {keys}, or ATTEST_JUDGE_BASE_URL for a local server"
    return require_access(settings.judge_access, missing)


def require_access(access: Access | None, missing: str = "no provider is configured") -> Access:
    if access is None or access.problem:
        raise ModelFailure("provider_not_configured", access.problem if access else missing)
    return access


def judge_endpoint(settings: Settings) -> Endpoint:
    price_in, price_out = settings.judge_price_in, settings.judge_price_out
    prices = None if price_in is None or price_out is None else (price_in, price_out)
    endpoint = Endpoint("judge", settings.judge_provider, require_judge(settings), prices)
    endpoint.structured, endpoint.effort = settings.judge_structured, settings.judge_reasoning_effort
    return endpoint


def embedding_endpoint(settings: Settings) -> Endpoint:
    prices = None if settings.embedding_price is None else (settings.embedding_price, Decimal(0))
    return Endpoint("embedding", "openai", require_access(settings.embedding_access), prices)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
