"""A few words that tell a reader which check a row is about."""

from typing import Any

from attestd.wire.display import clip
from attestd.wire.values import encode

_MAX_BYTES = 80
_MAX_TEXT_BYTES = 66
_MAX_LIMITS_BYTES = 40
_SUBJECTS = ("target", "field", "check", "operator")
# These need no name beside their value, and read as a sentence in this order.
_OBJECTS = ("tool", "tools", "arg", "op", "value", "values", "criteria", "prompt", "reference", "plugin_id")
_LEFT_OUT = frozenset({*_SUBJECTS, "soft", "case_sensitive", "schema", "world", "config", "verdicts"})


def label_of(kind: str, fields: dict[str, Any], negated: bool = False) -> str:
    """For example: output.message contains "refund"."""
    soft = " (soft)" * (fields.get("soft") is True)
    words = ["not"] * negated + [word for key in _SUBJECTS if type(word := fields.get(key)) is str]
    if "check" not in fields and "operator" not in fields:
        words.append(kind)
    if fields.get("check") == "calls_match" and isinstance(calls := fields.get("calls"), list):
        # The calls' arguments would fill the label before it had named a second tool.
        tools = [call["tool"] for call in calls if isinstance(call, dict) and type(call.get("tool")) is str]
        fields = {"tools": [*dict.fromkeys(tools)], "among": fields.get("among"), "agent": fields.get("agent")}
    written = {
        key: encode(value).decode() for key, value in fields.items() if value is not None and key not in _LEFT_OUT
    }
    words += [written.pop(key).strip('"' if key in ("arg", "op") else "") for key in _OBJECTS if key in written]
    # Sorted, so that the label does not depend on the order in which a client wrote the keys.
    named = {f"{key}={value}": type(fields[key]) in (int, float) for key, value in sorted(written.items())}
    whole = " ".join([*words, *named])
    if (label := clip(whole, _MAX_BYTES)) != whole and any(named.values()):
        # The gate reads limits from the label to see that one was loosened, so long text must not push them out.
        text = " ".join([*words, *(word for word, is_limit in named.items() if not is_limit)])
        limits = " ".join(word for word, is_limit in named.items() if is_limit)
        label = f"{clip(text, _MAX_TEXT_BYTES)} {clip(limits, _MAX_LIMITS_BYTES)}"
    return label + soft
