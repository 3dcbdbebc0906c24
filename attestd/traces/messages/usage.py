"""Token counts under the names that the providers give them. Cached, compaction and reasoning tokens count once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_INPUT = ("input_tokens", "prompt_tokens", "prompt_token_count", "prompt_eval_count", "total_input_tokens")
_OUTPUT = ("output_tokens", "completion_tokens", "candidates_token_count", "eval_count", "total_output_tokens")
_TOTAL = ("total_tokens", "total_token_count")
_ANTHROPIC_CACHE = ("cache_creation_input_tokens", "cache_read_input_tokens")
_GEMINI_TOOL_INPUT = ("tool_use_prompt_token_count", "total_tool_use_tokens")
_GEMINI_THOUGHTS = ("thoughts_token_count", "total_thought_tokens")
# A count above this is a server's mistake, such as an unsigned -1.
MOST_TOKENS = 2**53


class Tokens(NamedTuple):
    input: int | None = None
    output: int | None = None
    total: int | None = None


def tokens_of(usage: Any) -> Tokens:
    if not isinstance(usage, Mapping):
        return Tokens()
    sent, received = _split(usage)
    total = _count(usage, *_TOTAL)
    if isinstance(usage.get("iterations"), list) and sent is not None and received is not None:
        # Anthropic's own figures cover the model's replies, but neither compaction nor an advisor.
        iterations = [each for each in usage["iterations"] if isinstance(each, Mapping)]
        replies = _sum([each for each in iterations if each.get("type") in ("message", "fallback_message")])
        others = _sum([each for each in iterations if each.get("type") not in ("message", "fallback_message")])
        sent, received = max(sent, replies[0]) + others[0], max(received, replies[1]) + others[1]
    if sent is not None and received is not None:
        total = max(total or 0, sent + received)
    # Servers that do not count send zeros.
    return Tokens(sent, received, total) if sent or received or total else Tokens()


def _split(usage: Mapping[str, Any]) -> tuple[int | None, int | None]:
    sent, received = _count(usage, *_INPUT), _count(usage, *_OUTPUT)
    if sent is not None:
        # Anthropic counts its cache apart. Gateways that give a total or `prompt_tokens` have added it already.
        cache_is_apart = _count(usage, "prompt_tokens", *_TOTAL) is None
        sent += sum(_count(usage, name) or 0 for name in _ANTHROPIC_CACHE if cache_is_apart)
        sent += _count(usage, *_GEMINI_TOOL_INPUT) or 0
    if thoughts := _count(usage, *_GEMINI_THOUGHTS):
        received = (received or 0) + thoughts
    return sent, received


def _sum(usages: list[Mapping[str, Any]]) -> tuple[int, int]:
    splits = [_split(usage) for usage in usages]
    return sum(sent or 0 for sent, _ in splits), sum(received or 0 for _, received in splits)


def _count(usage: Mapping[str, Any], *names: str) -> int | None:
    counts = map(usage.get, names)
    return next((count for count in counts if type(count) is int and 0 <= count <= MOST_TOKENS), None)
