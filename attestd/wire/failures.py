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
_FAILED_STATES = ("error", "failed", "failure")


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


def denies_success(result: Any, tool: str, args: Any) -> bool:
    """Whether a result has `success: false`, `ok: false`, a failed status or only `errors`, that the call did not set.

    This tells only for a call that acts. A look-up may return such a record.
    """
    for _ in range(_MOST_WRAPPERS):
        if isinstance(result, str) and (data := embedded_json(result, "{")):
            result = payload(data)
        if not isinstance(result, dict):
            break
        own = {key: value for key, value in result.items() if not (isinstance(args, dict) and args.get(key) == value)}
        status = own.get("status")
        if own.get("success") is False or own.get("ok") is False:
            return True
        codes = (own.get(name) for name in ("status", "status_code", "statusCode"))
        if any(type(code) is int and 400 <= code < 600 for code in codes):
            return True
        # Beside data, errors leave open how much was done.
        if [name for name, value in own.items() if value and name not in ("message", "extensions")] == ["errors"]:
            return True
        if isinstance(status, str) and status.lower() in _FAILED_STATES:
            # `mark_failed` and `set_state(to="failed")` return what they set.
            given = args.values() if isinstance(args, dict) else ()
            return status.lower()[:4] not in tool.lower() and status.lower() not in (str(it).lower() for it in given)
        if result.keys() not in ({"output"}, {"result"}):
            break
        [result] = result.values()
    return False
