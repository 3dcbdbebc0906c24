"""Ollama's chat API."""

from attest.adapters.base import ChatAdapter


class OllamaAdapter(ChatAdapter):
    """Takes the library's response, or the server's JSON as a dict."""

    _provider = "ollama"
