"""Anthropic's Messages API."""

import re
from typing import Any

from attestd.providers.calls import Call, ChatRequest, Completion, Ending, Reply, TokenCount, Tokens, most_chat_tokens
from attestd.providers.endpoint import Endpoint

# Models after 4.6 refuse a temperature, and every model works without one.
takes_temperature = re.compile(r"claude-3|claude-[a-z]+-4([-.][0-6])?(-\d{8}|-latest)?$").search
_PREDATES_SCHEMAS = re.compile(r"claude-3|claude-[a-z]+-4(-0)?(-\d{8}|-latest)?$").search
_ENDINGS: dict[str, Ending] = {"end_turn": "complete", "stop_sequence": "complete", "refusal": "refused"}


class _Block(Reply):
    type: str
    text: str = ""


class _Usage(Reply):
    input_tokens: TokenCount = 0
    output_tokens: TokenCount | None = None
    cache_read_input_tokens: TokenCount = 0
    cache_creation_input_tokens: TokenCount = 0


class _Message(Reply):
    content: list[_Block]
    stop_reason: str = "end_turn"
    usage: _Usage = _Usage()


def takes_schema(endpoint: Endpoint, model: str) -> bool:
    return endpoint.is_vendors and not _PREDATES_SCHEMAS(model)


def chat(endpoint: Endpoint, model: str, request: ChatRequest, thinking_tokens: int) -> Call[Completion]:
    cap = request.max_output_tokens + thinking_tokens
    body: dict[str, Any] = {"model": model, "system": request.system, "messages": request.messages, "max_tokens": cap}
    if takes_temperature(model):
        body["temperature"] = min(request.temperature, 1.0)
    if endpoint.effort:
        body["output_config"] = {"effort": endpoint.effort}
    if request.schema:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.schema}
    headers = {"anthropic-version": "2023-06-01"}
    # The SDK sends a bearer token. Gateways, and servers such as Microsoft Foundry, may take a key only in `x-api-key`.
    is_bedrock = endpoint.host.endswith(".api.aws")
    if is_bedrock or endpoint.key_variable in endpoint.vendor.key_variables:
        headers["authorization"] = f"Bearer {endpoint.secret}"
    if endpoint.secret and endpoint.key_variable != "ANTHROPIC_AUTH_TOKEN" and not is_bedrock:
        headers["x-api-key"] = endpoint.secret
    path = "/messages" if endpoint.base_url.endswith("/v1") else "/v1/messages"
    return Call(model, path, headers, body, most_chat_tokens(request, cap), _read)


def _read(document: Any) -> tuple[Completion, Tokens | None]:
    reply = _Message.model_validate(document)
    text = "".join(block.text for block in reply.content if block.type == "text")
    completion = Completion(text, _ENDINGS.get(reply.stop_reason, "truncated"))
    usage = reply.usage
    # Unlike other providers' counts, `input_tokens` leaves the cached ones out.
    read = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    if not read or usage.output_tokens is None:
        return completion, None
    return completion, Tokens(
        read, usage.output_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens
    )
