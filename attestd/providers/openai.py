"""OpenAI, and the servers that copy its API: Azure v1, OpenRouter, Ollama, vLLM, llama.cpp."""

import re
from typing import Any

from pydantic import Field, FiniteFloat

from attestd.providers.anthropic import takes_temperature
from attestd.providers.calls import (
    Call,
    ChatRequest,
    Completion,
    Ending,
    Reply,
    TokenCount,
    Tokens,
    Transient,
    most_chat_tokens,
    most_tokens,
)
from attestd.providers.endpoint import Endpoint
from attestd.settings import DEFAULT_JUDGE_MODEL

# A name may start with a router's "openai/", Bedrock's "openai." or a fine-tune's "ft:".
_START = r"(^|[/:]|openai\.)"
_NEVER_REASONS = re.compile(rf"{_START}(chatgpt-4o|gpt-4|gpt-3\.?5|gpt-5-chat)").search
_OPENAI_REASONER = re.compile(rf"{_START}(o[1-9]\b|gpt-[5-9])").search
_REASONS_ONLY_IF_ASKED = re.compile(rf"{_START}gpt-5\.[1-4](-mini|-nano)?(-[\d-]+)?$").search
_DEFAULT_MODEL = re.compile(rf"{_START}{re.escape(DEFAULT_JUDGE_MODEL)}(-[\d-]+)?$").search
_TAKES_SCHEMA = re.compile(rf"{_START}(gpt-4o(?!-2024-05-13)|gpt-4\.1|gpt-[5-9](?!.*-chat)|o[3-9]\b)").search
# Compatible servers have many words for a sound ending, so only the others are listed.
_ENDINGS: dict[str, Ending] = {
    "length": "truncated",
    "content_filter": "refused",
    "abort": "truncated",  # vLLM
    "model_length": "truncated",  # Mistral
    "insufficient_system_resource": "truncated",  # DeepSeek
}


class _InputDetails(Reply):
    cached_tokens: TokenCount = 0
    cache_write_tokens: TokenCount = 0


class _Usage(Reply):
    prompt_tokens: TokenCount = 0
    completion_tokens: TokenCount | None = None
    total_tokens: TokenCount = 0
    prompt_tokens_details: _InputDetails = _InputDetails()


class _Part(Reply):
    type: str = ""
    text: str = ""


class _Message(Reply):
    content: str | list[_Part] = ""
    refusal: str = ""


class _Choice(Reply):
    message: _Message
    finish_reason: str = "stop"


class _ChatReply(Reply):
    choices: list[_Choice] = []  # noqa: RUF012
    usage: _Usage = _Usage()


class _Vector(Reply):
    index: int = 0
    embedding: list[FiniteFloat] = Field(min_length=1)


class _EmbeddingReply(Reply):
    data: list[_Vector]
    usage: _Usage = _Usage()


def takes_schema(endpoint: Endpoint, model: str) -> bool:
    return _is_hosted(endpoint) and bool(_TAKES_SCHEMA(model.lower()))


def chat(endpoint: Endpoint, model: str, request: ChatRequest, thinking_tokens: int) -> Call[Completion]:
    name = model.lower()
    plain = _NEVER_REASONS(name)
    cap = request.max_output_tokens + (0 if plain else thinking_tokens)
    # OpenAI's reasoning models refuse `max_tokens` and `temperature`, and a name at OpenAI or Azure may hide one.
    # Ollama and others drop `max_completion_tokens` without a word.
    strict = (_is_hosted(endpoint) and "mistral" not in name) or _OPENAI_REASONER(name)
    # "low" is enough to check a sum or a quote. At its own "medium" it is slower, and likelier to use up the cap.
    effort = None if plain else endpoint.effort or ("low" if _DEFAULT_MODEL(name) else None)
    is_at_rest = _REASONS_ONLY_IF_ASKED(name) and effort in (None, "none")
    body: dict[str, Any] = {
        "model": model,
        "messages": [{"role": "system", "content": request.system}, *request.messages],
        "max_completion_tokens" if strict and not _is_openrouter(endpoint) else "max_tokens": cap,
    }
    if takes_temperature(name) if "claude" in name else (not strict or plain or is_at_rest):
        body["temperature"] = request.temperature
    if effort:
        body["reasoning_effort"] = effort
    if request.schema:
        schema = {"name": "verdict", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}

    def read(document: Any) -> tuple[Completion, Tokens | None]:
        reply = _ChatReply.model_validate(document)
        if not reply.choices:
            if _is_openrouter(endpoint):
                raise Transient("OpenRouter sent no answer, as it does while a model warms up")
            raise ValueError("it has no choices")
        return _completion(reply.choices[0]), _chat_tokens(reply.usage)

    return Call(model, "/chat/completions", _headers(endpoint), body, most_chat_tokens(request, cap), read)


def embeddings(endpoint: Endpoint, model: str, texts: list[str]) -> Call[list[list[float]]]:
    def read(document: Any) -> tuple[list[list[float]], Tokens | None]:
        reply = _EmbeddingReply.model_validate(document)
        vectors = [entry.embedding for entry in sorted(reply.data, key=lambda entry: entry.index)]
        if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) != 1:
            raise ValueError("it does not have one vector of one size for each text")
        return vectors, Tokens(reply.usage.prompt_tokens) if reply.usage.prompt_tokens else None

    body = {"model": model, "input": texts, "encoding_format": "float"}
    return Call(model, "/embeddings", _headers(endpoint), body, most_tokens(texts), read)


def _completion(choice: _Choice) -> Completion:
    content = choice.message.content
    text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
    if choice.message.refusal:
        return Completion(choice.message.refusal, "refused")
    return Completion(text, _ENDINGS.get(choice.finish_reason, "complete"))


def _chat_tokens(usage: _Usage) -> Tokens | None:
    if not usage.prompt_tokens or usage.completion_tokens is None:
        return None
    # Some servers count reasoning only in the total.
    output = max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens)
    details = usage.prompt_tokens_details
    return Tokens(usage.prompt_tokens, output, details.cached_tokens, details.cache_write_tokens)


def _headers(endpoint: Endpoint) -> dict[str, str]:
    if not endpoint.secret:
        return {}
    is_entra_token = endpoint.secret.startswith("eyJ")
    if _is_azure(endpoint) and not is_entra_token:
        return {"api-key": endpoint.secret}
    return {"authorization": f"Bearer {endpoint.secret}"}


def _is_hosted(endpoint: Endpoint) -> bool:
    """By OpenAI, or by Azure, directly or behind its API gateway."""
    return _is_azure(endpoint) or f".{endpoint.host}".endswith((".api.openai.com", ".azure-api.net"))


def _is_azure(endpoint: Endpoint) -> bool:
    return endpoint.host.endswith((".azure.com", ".azure.us", ".azure.cn"))


def _is_openrouter(endpoint: Endpoint) -> bool:
    return f".{endpoint.host}".endswith(".openrouter.ai")
