"""Anthropic's Messages API."""

from attest.adapters.base import ChatAdapter


class AnthropicAdapter(ChatAdapter):
    _provider = "anthropic"
