"""Which API a request went to, and where each API keeps the parts of a request."""

import re
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from attestd.traces.messages.form import Members, first, list_in, object_in
from attestd.traces.messages.gemini import snake_members
from attestd.traces.responses import Provider
from attestd.traces.setup import offered_in
from attestd.wire.trace import OfferedTool

Api = Literal[
    # They carry a conversation.
    "chat_completions",
    "responses",
    "messages",
    "generate_content",
    # They are paid for, but can ask for no tool.
    "embeddings",
    "compact",
    "media",
    # It adds to a conversation that OpenAI keeps.
    "conversations",
    # It costs nothing and says nothing, as a list of models does.
    "free",
    "other",
]

_PATHS: list[tuple[Api, re.Pattern[str]]] = [
    ("free", re.compile(r"/(?:count_tokens|input_tokens|moderations|files)$|:countTokens$|/count-tokens:")),
    ("chat_completions", re.compile(r"/chat/completions$")),
    ("responses", re.compile(r"/responses$")),
    ("conversations", re.compile(r"/conversations(?:/[^/]+/items)?$")),
    ("messages", re.compile(r"/v1/messages$|/anthropic/models/[^/]+:(?:streamR|r)awPredict$")),
    ("generate_content", re.compile(r":(?:streamG|g)enerateContent$")),
    ("embeddings", re.compile(r"/embeddings$|:(?:embedContent|batchEmbedContents)$")),
    ("media", re.compile(r"/audio/(?:speech|transcriptions|translations)$|/images/\w+$")),
    ("compact", re.compile(r"/responses/compact$")),
]
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):")


class Request(Struct):
    """What was sent to a model, with its messages still in the API's own format."""

    provider: Provider
    messages: list[Any]
    # Instructions that stand apart from the messages, as a message's content.
    system: Any = None
    tools: list[OfferedTool] = []
    # The reply has to be JSON, or has to be a tool call.
    wants_json: bool = False
    wants_call: bool = False
    # The member that names earlier messages which the provider keeps, and its value.
    server_state: tuple[str, str] | None = None


def api_of(url: str, method: str = "POST") -> Api:
    """`url` may be just a path."""
    if method.upper() != "POST":
        return "free"
    path = urlsplit(url).path.rstrip("/").replace("%3A", ":")
    return next((api for api, pattern in _PATHS if pattern.search(path)), "other")


def model_in(url: str) -> str | None:
    found = _MODEL_IN_PATH.search(url)
    return found and found[1]


def _is_json(form: Any) -> bool:
    return object_in(form).get("type") in ("json_schema", "json_object")


def _wants_call(body: Members) -> bool:
    choice = body.get("tool_choice")
    kind = first(choice, "mode", "type") if isinstance(choice, dict) else choice
    return kind not in (None, "auto", "none")


def _server_state(body: Members, *members: str) -> tuple[str, str] | None:
    for member in members:
        if value := body.get(member):
            return member, str(value.get("id") if isinstance(value, dict) else value)
    return None


def _chat_completions(body: Members) -> Request:
    tools = [*offered_in(first(body, "tools", "functions"))]
    wants_json = _is_json(body.get("response_format"))
    return Request("openai", list_in(body.get("messages")), None, tools, wants_json, _wants_call(body))


def _responses(body: Members) -> Request:
    given = body.get("input")
    return Request(
        "openai",
        [{"role": "user", "content": given}] if isinstance(given, str) else list_in(given),
        body.get("instructions") or object_in(body.get("prompt")).get("id"),
        [*offered_in(body.get("tools"))],
        _is_json(object_in(body.get("text")).get("format")),
        _wants_call(body),
        _server_state(body, "previous_response_id", "conversation"),
    )


def _messages(body: Members) -> Request:
    return Request(
        "anthropic",
        list_in(body.get("messages")),
        body.get("system"),
        [*offered_in(body.get("tools"))],
        _is_json(object_in(body.get("output_config")).get("format") or body.get("output_format")),
        _wants_call(body),
        _server_state(object_in(body.get("thread")), "previous_message_id"),
    )


def _generate_content(given: Members) -> Request:
    body = snake_members(given)
    contents, system = body.get("contents"), body.get("system_instruction")
    return Request(
        "gemini",
        [contents] if isinstance(contents, dict) else list_in(contents),
        system.get("parts") if isinstance(system, dict) else system,
        [*offered_in(body.get("tools"))],
        snake_members(body.get("generation_config")).get("response_mime_type") == "application/json",
        snake_members(snake_members(body.get("tool_config")).get("function_calling_config")).get("mode") == "ANY",
        _server_state(body, "cached_content"),
    )


# Each raises TranscriptError.
REQUEST_READERS: dict[Api, Callable[[Members], Request]] = {
    "chat_completions": _chat_completions,
    "responses": _responses,
    "messages": _messages,
    "generate_content": _generate_content,
}
