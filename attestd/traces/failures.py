"""Whether a tool's result says that its call failed."""

import re
from typing import Any

from msgspec import Raw

from attestd.patterns import Regex
from attestd.wire.values import as_text, payload, raw

_STARTS_AS_FAILURE = re.compile(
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


def reports_failure(content: Any, result: Raw, pattern: Regex | None) -> bool:
    """`result` is `content` as it is stored. A `pattern` replaces the rule for text."""
    stored = bytes(result)
    if stored.startswith(b"{") and b'"error"' in stored and payload(result).get("error"):
        return True
    if isinstance(content, dict) and content.keys() in ({"output"}, {"result"}):
        [inner] = content.values()  # as LangChain and ADK wrap what a tool returns
        if reports_failure(inner if isinstance(inner, str) else None, raw(inner), pattern):
            return True
    if pattern:
        return content is not None and pattern.matches(as_text(content).encode(errors="replace"))
    return isinstance(content, str) and (
        bool(_STARTS_AS_FAILURE.match(content[:_START_CHARACTERS])) or content.rstrip().endswith(_FAILURE_ENDINGS)
    )
