"""Google's Gemini API, through the google-genai library."""

import warnings
from collections.abc import Iterable
from typing import Any

from attest._proto.traces import Trace
from attest.adapters._values import chat_data, field, spend_of
from attest.adapters.base import ChatAdapter
from attestd.traces.activity import Spend


class GeminiAdapter(ChatAdapter):
    """Calls that the library made by itself (automatic function calling) are steps too."""

    def trace_from_response(
        self, response: Any, input_messages: Iterable[Any] | str | None = None, *times: int | None, **options: Any
    ) -> Trace:
        if (text := options.pop("input_text", None)) is not None:
            warnings.warn("input_text is deprecated; use input_messages", DeprecationWarning, stacklevel=2)
            input_messages = input_messages or [text]
        trace = super().trace_from_response(response, input_messages, *times, **options)
        if trace.metadata and _automatic_history(response):
            trace.metadata.total_tokens = None  # the library reports the usage of its last request only
        return trace

    def _messages(self, response: Any) -> list[Any] | None:
        candidates = field(response, "candidates")
        if not (candidates or field(response, "prompt_feedback") or field(response, "text")):
            return None
        parts = field(candidates, 0, "content", "parts") or [{"text": field(response, "text")}]
        return [{"role": "model", "parts": [*searches(field(candidates, 0, "grounding_metadata")), *parts]}]

    def _history(self, response: Any, sent: list[Any]) -> list[Any]:
        contents = chat_data(_automatic_history(response)) or sent
        return [{"parts": [item]} if _is_bare_part(item) else item for item in contents]

    def _spend(self, response: Any) -> Spend:
        return spend_of(field(response, "usage_metadata")) or Spend()

    def _extract_model(self, response: Any, **metadata: Any) -> str | None:
        model: str | None = metadata.get("model") or field(response, "model_version")
        return model

    def _extract_input(self, input_messages: list[Any] | None, **metadata: Any) -> dict[str, Any] | None:
        match input_messages:
            case [str(text)] | [{"content": str(text)}]:
                return {"text": text}
        return super()._extract_input(input_messages)


def searches(grounding: Any) -> list[dict[str, Any]]:
    """The parts that would stand for a Google search, which a reply shows only as grounding metadata."""
    if not (queries := field(grounding, "web_search_queries")):
        return []
    call = {"name": "google_search", "args": {"queries": queries}}
    answer = {"name": "google_search", "response": {"sources": field(grounding, "grounding_chunks")}}
    return [{"function_call": call}, {"function_response": answer}]


def _automatic_history(response: Any) -> list[Any]:
    history = field(response, "automatic_function_calling_history") or []
    has_results = any(field(part, "function_response") for item in history for part in field(item, "parts") or ())
    return history if has_results else []


def _is_bare_part(item: Any) -> bool:
    return isinstance(item, dict) and not item.keys() & {"role", "parts"}
