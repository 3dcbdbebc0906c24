"""Ollama's chat API."""

from typing import Any

from attest.adapters._values import field, spend_of
from attest.adapters.base import ChatAdapter
from attestd.traces.activity import Spend


class OllamaAdapter(ChatAdapter):
    """Takes the library's response, or the server's JSON as a dict."""

    def _messages(self, response: Any) -> list[Any] | None:
        message = field(response, "message")
        members = ("content", "tool_calls")
        return message and [{"role": "assistant", **{name: field(message, name) for name in members}}]

    def _spend(self, response: Any) -> Spend:
        return spend_of(response) or Spend()
