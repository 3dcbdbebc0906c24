"""Google's Gemini API, through the google-genai library."""

from attest.adapters.base import ChatAdapter


class GeminiAdapter(ChatAdapter):
    """Calls that the library made by itself (automatic function calling) are steps too."""

    _provider = "gemini"
