"""OpenAI's Chat Completions and Responses APIs, and the servers that imitate them."""

from typing import Any

from attest.adapters._values import as_data, field
from attest.adapters.base import ChatAdapter


class OpenAIAdapter(ChatAdapter):
    """The keyword `structured_output`, or else what the SDK's `parse` gave, becomes `output.structured`."""

    _provider = "openai"

    def _data(self, response: Any) -> Any:
        data = super()._data(response)
        # A dump has no `output_parsed`, which is a property, and drops the nulls of `parsed`.
        for parsed in (field(response, "output_parsed"), field(response, "choices", 0, "message", "parsed")):
            if parsed is not None and isinstance(data, dict):
                data["output_parsed"] = as_data(parsed)
        return data
