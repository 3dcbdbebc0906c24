"""Google's Gemini API."""

import re
from typing import Any
from urllib.parse import quote

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from attestd.providers.calls import Call, ChatRequest, Completion, Ending, Reply, TokenCount, Tokens, most_chat_tokens
from attestd.providers.endpoint import Endpoint

# Later models deprecate the temperature, and every model works without one.
_TAKES_TEMPERATURE = re.compile(r"gemini-[12]\b|gemma").match
_TAKES_SCHEMA = re.compile(r"(models/)?gemini-(?!1\.|2\.0)").match
_ROLES = {"user": "user", "assistant": "model"}
_ENDINGS: dict[str, Ending] = {"STOP": "complete", "MAX_TOKENS": "truncated"}


class _CamelCase(Reply):
    model_config = ConfigDict(alias_generator=to_camel)


class _Part(_CamelCase):
    text: str = ""
    thought: bool = False


class _Content(_CamelCase):
    parts: tuple[_Part, ...] = ()


class _Candidate(_CamelCase):
    content: _Content = _Content()
    finish_reason: str = "STOP"


class _Feedback(_CamelCase):
    block_reason: str = ""


class _Usage(_CamelCase):
    prompt_token_count: TokenCount = 0
    cached_content_token_count: TokenCount = 0
    candidates_token_count: TokenCount = 0
    thoughts_token_count: TokenCount = 0


class _Response(_CamelCase):
    candidates: tuple[_Candidate, ...] = ()
    prompt_feedback: _Feedback = _Feedback()
    usage_metadata: _Usage = _Usage()


def takes_schema(endpoint: Endpoint, model: str) -> bool:
    return (endpoint.is_vendors or _is_vertex(endpoint)) and bool(_TAKES_SCHEMA(model))


def chat(endpoint: Endpoint, model: str, request: ChatRequest, thinking_tokens: int) -> Call[Completion]:
    model = model.removeprefix("models/")
    cap = request.max_output_tokens + thinking_tokens
    config: dict[str, Any] = {"maxOutputTokens": cap}
    if _TAKES_TEMPERATURE(model):
        config["temperature"] = request.temperature
    if effort := endpoint.effort:
        config["thinkingConfig"] = {"thinkingBudget": 0} if effort == "none" else {"thinkingLevel": effort.upper()}
    if request.schema:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
    body = {
        "systemInstruction": {"parts": [{"text": request.system}]},
        "contents": [{"role": _ROLES[each.role], "parts": [{"text": each.content}]} for each in request.messages],
        "generationConfig": config,
    }
    version = "" if endpoint.base_url.endswith(("/v1beta", "/v1")) or _is_vertex(endpoint) else "/v1beta"
    path = f"{version}/models/{quote(model, safe='')}:generateContent"
    headers = {"x-goog-api-key": endpoint.secret} if endpoint.secret else {}
    if endpoint.secret.startswith("ya29."):  # an OAuth access token, as gcloud prints
        headers = {"authorization": f"Bearer {endpoint.secret}"}
    return Call(model, path, headers, body, most_chat_tokens(request, cap), _read)


def _is_vertex(endpoint: Endpoint) -> bool:
    return endpoint.base_url.endswith("/publishers/google")


def _read(document: Any) -> tuple[Completion, Tokens | None]:
    reply = _Response.model_validate(document)
    if reply.candidates:
        candidate = reply.candidates[0]
        text = "".join(part.text for part in candidate.content.parts if not part.thought)
        completion = Completion(text, _ENDINGS.get(candidate.finish_reason, "refused"))
    elif reply.prompt_feedback.block_reason:
        completion = Completion(reply.prompt_feedback.block_reason, "refused")
    else:
        raise ValueError("it has no candidates")
    usage = reply.usage_metadata
    if not usage.prompt_token_count:
        return completion, None
    # Unlike other providers' counts, the answer's leaves the thinking out.
    output = usage.candidates_token_count + usage.thoughts_token_count
    return completion, Tokens(usage.prompt_token_count, output, usage.cached_content_token_count)
