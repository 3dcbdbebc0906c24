"""A few words that tell a reader which check a row is about."""

from typing import Any

from attestd.wire.display import clip
from attestd.wire.values import encode

_MAX_BYTES = 80
_SUBJECTS = ("target", "field", "check", "operator")
# These need no name beside their value.
_OBJECTS = frozenset({"value", "values", "tool", "tools", "criteria", "prompt", "reference", "plugin_id"})
_LEFT_OUT = frozenset({*_SUBJECTS, "soft", "case_sensitive", "schema", "world", "config", "verdicts"})


def label_of(kind: str, fields: dict[str, Any], negated: bool = False) -> str:
    """For example: output.message contains "refund"."""
    words = [word for key in _SUBJECTS if type(word := fields.get(key)) is str]
    if "check" not in fields and "operator" not in fields:
        words.append(kind)
    named = []
    if fields.get("check") == "calls_match" and isinstance(calls := fields.get("calls"), list):
        # The calls' arguments would fill the label before it had named a second tool.
        tools = [call["tool"] for call in calls if isinstance(call, dict) and type(call.get("tool")) is str]
        fields = {"tools": [*dict.fromkeys(tools)], "among": fields.get("among"), "agent": fields.get("agent")}
    for key, value in fields.items():
        if key in _LEFT_OUT or value is None:
            continue
        if key in _OBJECTS:
            words.append(encode(value).decode())
        else:
            named.append(f"{key}={encode(value).decode()}")
    # Sorted, so that the label does not depend on the order in which a client wrote the keys.
    return clip(" ".join(["not"] * negated + words + sorted(named)), _MAX_BYTES)
