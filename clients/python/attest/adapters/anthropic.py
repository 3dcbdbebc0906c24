"""Anthropic's Messages API."""

from typing import Any

from attest.adapters._values import field
from attest.adapters.base import ChatAdapter
from attestd.traces.activity import Spend


class AnthropicAdapter(ChatAdapter):
    def _messages(self, response: Any) -> list[Any] | None:
        content = field(response, "content")
        return [{"role": "assistant", "content": content}] if isinstance(content, list) else None

    def _spend(self, response: Any) -> Spend:
        """Anthropic counts the cached part of a prompt apart from `input_tokens`."""
        spend = super()._spend(response)
        if spend.input_tokens is not None:
            for name in ("cache_creation_input_tokens", "cache_read_input_tokens"):
                spend.input_tokens += field(response, "usage", name) or 0
        return spend
