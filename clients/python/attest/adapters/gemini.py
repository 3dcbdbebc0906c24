"""Google's Gemini API, through the google-genai library."""

from typing import Any

from attest.adapters._values import sdk_data
from attest.adapters.base import ChatAdapter
from attestd.traces.messages.gemini import hosted_calls


class GeminiAdapter(ChatAdapter):
    """Calls that the library made by itself (automatic function calling) are steps too."""

    _provider = "gemini"


def searches(grounding: Any) -> list[dict[str, Any]]:
    """The parts that would stand for a search, which a reply shows only as grounding metadata."""
    return hosted_calls(sdk_data(grounding))
