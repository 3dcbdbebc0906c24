"""OpenAI's Chat Completions and Responses APIs, and the servers that imitate them."""

from typing import Any

from attest.adapters._values import as_data, field
from attest.adapters.base import ChatAdapter


class OpenAIAdapter(ChatAdapter):
    """The keyword `structured_output`, or else what the SDK's `parse` gave, becomes `output.structured`."""

    def _messages(self, response: Any) -> list[Any] | None:
        if field(response, "object") == "response":
            return field(response, "output") or []
        message = field(response, "choices", 0, "message")
        members = ("content", "refusal", "tool_calls", "function_call")
        return message and [{"role": "assistant", **{name: field(message, name) for name in members}}]

    def _build_output(self, response: Any, completion_text: str, **metadata: Any) -> dict[str, Any]:
        parsed = (field(response, "choices", 0, "message", "parsed"), field(response, "output_parsed"))
        structured: Any = next(
            (value for value in (metadata.get("structured_output"), *parsed) if value is not None), {}
        )
        return {"message": completion_text, "structured": as_data(structured)}
