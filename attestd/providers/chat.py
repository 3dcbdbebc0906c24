"""Turns a chat request into a call to any provider. Each provider's module has `chat` and `takes_schema`."""

import zlib
from importlib import import_module
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from attestd.providers.calls import Call, ChatRequest, Completion, Tokens
from attestd.providers.endpoint import Endpoint
from attestd.providers.threads import slices

# No server's window is smaller, so a lower count is not a sign of a cut prompt.
_SMALLEST_WINDOW = 2000


def chat(endpoint: Endpoint, model: str, request: ChatRequest, thinking_tokens: int) -> Call[Completion]:
    """The call's answer holds no secret, and is marked `unread` if the server cut the prompt."""
    provider = import_module(f"attestd.providers.{endpoint.provider}")
    # A schema makes any model sound like a judge, so an unknown server gets one only if the user asks.
    if not (provider.takes_schema(endpoint, model) if endpoint.structured is None else endpoint.structured):
        request = replace(request, schema=UNSET)
    elif request.schema and (note := request.schema.get("description")):
        # A local server enforces the schema without showing it to the model.
        request = replace(request, system=f"{request.system}\n{note}")
    call: Call[Completion] = provider.chat(endpoint, model, request, thinking_tokens)

    def read(document: Any) -> tuple[Completion, Tokens | None]:
        completion, tokens = call.read(document)
        # The vendors refuse a prompt that is too long.
        if not endpoint.is_vendors and tokens and _SMALLEST_WINDOW <= tokens.input < _least_tokens(request):
            return Completion("", "unread"), tokens
        return replace(completion, text=endpoint.redact_answer(completion.text)), tokens

    return replace(call, read=read)


def _least_tokens(request: ChatRequest) -> int:
    """A server that counts fewer has cut the text, as Ollama does.

    A token hardly ever spans two words. In text without spaces, such as Chinese or JSON, it stands for two or three
    bytes of the deflated text.
    """
    text = "\n".join(message.content for message in request.messages)
    words = sum(len(part.split()) for part in slices(text))
    return max(words * 9 // 10, len(zlib.compress(text.encode(), 1)) // 5)
