"""Whether a tool's result says that its call failed. The readers and the checks share this rule."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Raw

from attestd.wire.embedded import embedded_json
from attestd.wire.values import payload

# Not compiled at import, which would delay every start.
_STARTS_AS_FAILURE = (
    r"\s*(?:"
    + "|".join(
        [
            # "Error: no such order" and "Error executing tool", but not "Error rate: 0.2%".
            r"(?i:\[?(?:error|exception|fatal|failed)(?:\s*+(?:[:!.(\]\n]|- |\d{3}\b|\Z)))",
            r"(?i:error (?:executing|invoking|calling|running|while|when|during|occurred|in|code)\b|failed to\b)",
            r"(?:\w+\.)*+[A-Z]\w*(?:Error|Exception)(?:[:(]|\Z)|Traceback \(most recent call last\)",
            # The OpenAI Agents SDK
            r"An error occurred while |Tool execution was not approved|Tool '[^']*+' timed out after",
            # LangChain's middleware
            r"Tool '[^']*+' failed after \d|Tool call limit exceeded|User rejected the tool call",
            # LlamaIndex
            r"Encountered error: |Tool \S++ not found",
            # CrewAI
            r"I encountered an error|You tried to use the tool |I tried reusing the same input|Tool execution blocked",
            # Pydantic AI
            r"\d++ validation errors?\b|The tool call was (?:denied|interrupted)",
            # Claude Code and MCP servers
            r"<tool_use_error>|MCP error -?\d",
        ]
    )
    + ")"
)
# Pydantic AI and LangGraph put the tool's own words first.
_FAILURE_ENDINGS = ("Fix the errors and try again.", "Please fix your mistakes.")
_START_CHARACTERS = 300
_MOST_WRAPPERS = 4
# An object can report a failure only through one of these.
_TELLING_KEYS = (b"rror", b'"output"', b'"result"')


def starts_as_error(result: Any) -> bool:
    return isinstance(result, str) and (
        bool(re.match(_STARTS_AS_FAILURE, result[:_START_CHARACTERS])) or result.rstrip().endswith(_FAILURE_ENDINGS)
    )


def reports_failure(result: Raw, text_rule: Callable[[Any], bool] | None = starts_as_error) -> bool:
    """It reads through JSON text, and through the wrappers in which LangChain and ADK put what a tool returns."""
    stored = bytes(result)
    if not stored.startswith(b'"') and not any(map(stored.__contains__, _TELLING_KEYS)):
        return False
    value = payload(result)
    for _ in range(_MOST_WRAPPERS):
        if text_rule and text_rule(value):
            return True
        if isinstance(value, str) and "rror" in value and (data := embedded_json(value, "{")):
            value = payload(data)
        if not isinstance(value, dict):
            break
        if value.get("error") or value.get("isError") is True:  # the second is MCP's
            return True
        if value.keys() not in ({"output"}, {"result"}):
            break
        [value] = value.values()
    return False
