"""Tells a model call from an agent's other traffic.

The Python client calls these functions. The TypeScript client applies the same patterns in `watch/requests.ts`, so that
a live call waits for no request to the engine, and other traffic never reaches it.
"""

import fnmatch
import os
import re
from functools import lru_cache

PROVIDER_HOSTS = (
    "api.openai.com",
    "*.api.openai.com",
    "*.openai.azure.com",
    "*.cognitiveservices.azure.com",
    "*.services.ai.azure.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "*aiplatform.googleapis.com",
    "bedrock-runtime*.amazonaws.com",
    "api.cohere.ai",
    "api.cohere.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.perplexity.ai",
    "api.together.xyz",
    "api.x.ai",
    "openrouter.ai",
)
# Paths that only a model's API has.
CERTAIN_PATH = re.compile(
    r"/chat/completions$|/(?:deployments|models)/[^/]+/(?:responses|embeddings)$"
    r"|(?::|%3A)(?:(?:streamG|g)enerateContent|(?:streamR|r)awPredict|embedContent|batchEmbedContents|countTokens)$"
    r"|/model/.+/(?:invoke|converse)[\w-]*$|/agentAliases/.+/text$"
)
_MEDIA = "images/(?:generations|edits|variations)|audio/(?:speech|transcriptions|translations)"
# Other services have these too, so the request has to name a model, or come from a model's SDK.
POSSIBLE_PATH = re.compile(
    r"/(?:responses(?:/compact|/input_tokens)?|v1/messages|messages/count_tokens|embeddings|conversations(?:/[^/]+/items)?"
    rf"|api/(?:chat|generate)|v2/chat|v1/completions|ai/language-model|{_MEDIA})$"
)
# Those of them that count when the body cannot be read.
LIKELY_PATH = re.compile(rf"/v1/(?:messages|responses|{_MEDIA})$")
SDK_USER_AGENT = re.compile(r"OpenAI/|Agents/|Anthropic|ai-sdk/(?:openai|anthropic|gateway)")
WEBSOCKET_PATH = re.compile(r"/v1/(?:realtime|responses)$|/openai/realtime$|BidiGenerateContent")
GRPC_METHOD = re.compile(r"/google\.ai\.generativelanguage\.|/google\.cloud\.aiplatform\.\w+\.Prediction|/xai_api\.")
# The OpenAI Agents SDK uploads its own traces here.
TELEMETRY_PATH = "/traces/ingest"
# A URL or its path. A simulated world may have a resource such as /messages, which is no model's.
WORLD_URL = re.compile(r"^(?:(?:http:)?//127\.0\.0\.1(?::\d+)?)?/[0-9a-f]{32}/world/")
HOST_IN_URL = re.compile(r"^(?:\w+:)?//(?:[^/?]*@)?([^/:?]*)")


def is_provider_host(host: str) -> bool:
    """ATTEST_EGRESS_HOSTS adds comma-separated names, in which `*` matches anything."""
    return bool(_hosts_pattern(os.environ.get("ATTEST_EGRESS_HOSTS", "")).match(host.rstrip(".")))


def is_at_provider(url: str) -> bool:
    """At a provider's own host, every request counts."""
    found = HOST_IN_URL.match(url)
    return found is not None and is_provider_host(found[1]) and TELEMETRY_PATH not in url


def may_be_model_call(method: str, url: str) -> bool:
    """Judged without the body, which for other traffic is never read."""
    if WORLD_URL.match(url):
        return False
    path = _path_of(url)
    return is_at_provider(url) or (method == "POST" and bool(CERTAIN_PATH.search(path) or POSSIBLE_PATH.search(path)))


def is_model_call(method: str, url: str, body: object, user_agent: str = "") -> bool:
    """The body and the user agent tell a model's `/responses` from, say, a survey service's."""
    if not may_be_model_call(method, url):
        return False
    names_model = isinstance(body, dict) and "model" in body
    return (
        names_model
        or is_at_provider(url)
        or bool(CERTAIN_PATH.search(_path_of(url)) or SDK_USER_AGENT.search(user_agent))
    )


def is_surely_model_call(method: str, url: str) -> bool:
    """For a request whose body cannot be read. `url` may be just a path."""
    if method != "POST" or WORLD_URL.match(url):
        return False
    path = _path_of(url)
    return bool(CERTAIN_PATH.search(path) or LIKELY_PATH.search(path)) or is_at_provider(url)


def is_model_socket(host: str, path: str) -> bool:
    return bool(WEBSOCKET_PATH.search(_path_of(path))) or is_provider_host(host)


def _path_of(url: str) -> str:
    return url.partition("?")[0].rstrip("/")


@lru_cache(maxsize=1)
def _hosts_pattern(extra: str) -> re.Pattern[str]:
    names = (*PROVIDER_HOSTS, *extra.replace(",", " ").split())
    return re.compile("|".join(map(fnmatch.translate, names)), re.IGNORECASE)
