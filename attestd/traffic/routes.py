"""What a request's method and URL say about it, in a fixture's words."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from attestd.traces.traffic import api_of
from attestd.traffic.redaction import credentials_in

# api: (provider, the members that hold its prompt)
_APIS = {
    "chat_completions": ("openai", ("messages",)),
    "responses": ("openai", ("input", "instructions")),
    "messages": ("anthropic", ("system", "messages")),
    "generate_content": ("gemini", ("systemInstruction", "contents")),
}
_HOSTS = {
    "openai": re.compile(r"api\.openai\.com|.+\.(?:openai|cognitiveservices|services\.ai)\.azure\.com"),
    "anthropic": re.compile(r"api\.anthropic\.com"),
    "gemini": re.compile(r"(?:generativelanguage|(?:[\w-]+-)?aiplatform)\.googleapis\.com"),
}
# Azure, Gemini and Vertex AI name the model in the path.
_MODEL = re.compile(r"/deployments/([^/]+)/|/models/([^/]+:\w+)$")
_UP_TO_VERSION = re.compile(r"^.*(/v\d\w*)(?=/)")


class Route(NamedTuple):
    """Two requests can match only if their routes are equal. The host and the base path are no part of it."""

    api: str
    method: str
    # The model, if the path names it. For the api `other`, the path and its query.
    target: str


def route_of(method: str, url: str) -> Route:
    parts, api = urlsplit(url), str(api_of(url, method))
    path = unquote(parts.path).rstrip("/")
    if api in _APIS:
        found = _MODEL.search(path)
        return Route(api, method.upper(), (found[1] or found[2]) if found else "")
    credentials = credentials_in({}, url)
    query = urlencode(sorted(pair for pair in parse_qsl(parts.query) if pair[1] not in credentials))
    return Route("other", method.upper(), _UP_TO_VERSION.sub("", path) + (query and f"?{query}"))


def stored_path(url: str) -> str:
    """From the API's version on, since a gateway's base path can name an account."""
    parts = urlsplit(url)
    return _UP_TO_VERSION.sub(r"\1", parts.path) + (parts.query and f"?{parts.query}")


def provider_of(method: str, url: str) -> str | None:
    """Whose API a request speaks. None if it is no API that we know.

    A model call is known by its path at any host. At a vendor's own host every request counts.
    """
    api, host = api_of(url, method), urlsplit(url).hostname or ""
    if api in _APIS:
        return _APIS[api][0]
    if provider := next((name for name, hosts in _HOSTS.items() if hosts.fullmatch(host)), None):
        return provider
    if api in ("embeddings", "compact") or re.search(r"/count_tokens|/input_tokens|:countTokens", url):
        return "gemini" if "/models/" in url else "anthropic" if "/messages/" in url else "openai"
    return None


def prompt_members(api: str, request: dict[str, object]) -> list[str]:
    return [name for name in request if (name in _APIS[api][1] if api in _APIS else name not in ("model", "tools"))]
