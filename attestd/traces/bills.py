"""Tokens and cost from the usage that a framework reports, whose counts have a different name in each."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from math import fsum
from typing import Any, NamedTuple, Self

from attestd.traces.cost import price_counts
from attestd.traces.messages import Message
from attestd.traces.messages.form import WATCH_REMEDY
from attestd.traces.messages.unknown import snake_case
from attestd.traces.messages.usage import Tokens, tokens_of
from attestd.wire.trace import Gap, Trace, TraceMetadata, mark_incomplete

_CACHE_READS = (
    *("cache_read", "cache_read_tokens", "cache_read_input_tokens", "cached_tokens", "cached_input_tokens"),
    *("cached_prompt_tokens", "cached_content_token_count", "total_cached_tokens"),
)
_CACHE_WRITES = ("cache_creation", "cache_creation_tokens", "cache_creation_input_tokens", "cache_write_tokens")
# Counts with one of these words in their name are billed at other rates.
_OTHER_RATES = frozenset({"audio", "image", "1h", "priority", "flex"})
# Hosted tools with a listed price for each call, and those that cost only their tokens.
_PRICED_CALLS = {"web_search": "web_searches", "file_search": "storage_searches"}
_FREE_CALLS = ("web_fetch", "url_context", "tool_search")
_DEPTH = 3


class Bill(NamedTuple):
    """Of one model request."""

    model: str | None
    tokens: Tokens
    usd: float | None

    @classmethod
    def of(cls, model: object, usage: object, reply: Iterable[Message] = ()) -> Self:
        """The `reply` shows which hosted tools ran. A cost that may be too low is not given."""
        name = model if isinstance(model, str) else None
        members = {snake_case(key): value for key, value in usage.items()} if isinstance(usage, Mapping) else {}
        tokens = tokens_of(members)
        usd = _stated(members.get("cost"))
        if usd is None and name and (counts := _counts(members, tokens, reply)):
            usd = price_counts(name, counts)
        return cls(name, tokens, None if usd is None else float(usd))


def add_totals(trace: Trace, bills: list[Bill], overall: object = None) -> None:
    """`overall` is the framework's count for the run, which includes any agent that was used as a tool."""
    metadata = trace.metadata = trace.metadata or TraceMetadata()
    tokens, costs = [bill.tokens.total for bill in bills], [bill.usd for bill in bills]
    metadata.model = next((bill.model for bill in reversed(bills) if bill.model), None)
    metadata.total_tokens = sum(filter(None, tokens)) if bills and None not in tokens else None
    metadata.cost_usd = round(fsum(filter(None, costs)), 12) if bills and None not in costs else None
    if isinstance(overall, Mapping) and isinstance(overall.get("requests"), int) and overall["requests"] > len(bills):
        whole = Bill.of(None, overall)
        metadata.total_tokens, metadata.cost_usd = whole.tokens.total, whole.usd
        cause = "the run counts model requests that it does not show, such as those of an agent used as a tool"
        mark_incomplete(trace, Gap(cause, WATCH_REMEDY))


def _stated(cost: object) -> Decimal | None:
    with suppress(ArithmeticError):
        if cost and 0 < (usd := Decimal(str(cost))) < 1e12:
            return usd
    return None


def _counts(usage: Mapping[str, Any], tokens: Tokens, reply: Iterable[Message]) -> dict[str, int] | None:
    """Under genai-prices' names. None if something is billed that they do not cover."""
    if tokens.input is None or tokens.output is None or tokens.total != tokens.input + tokens.output:
        return None
    if isinstance(usage.get("iterations"), list) and len(usage["iterations"]) > 1:
        return None  # Anthropic's advisor may be another model
    found = dict(_positive_counts(usage))
    if any(_OTHER_RATES.intersection(name.split("_")) for name in found):
        return None
    counts = {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_tokens": max(found.get(name, 0) for name in _CACHE_READS),
        "cache_write_tokens": max(found.get(name, 0) for name in _CACHE_WRITES),
    }
    for message in reply:
        answered = {result.id for result in message.results}
        for name in (call.name for call in message.calls if call.id in answered and call.name not in _FREE_CALLS):
            if name not in _PRICED_CALLS:
                return None
            counts[_PRICED_CALLS[name]] = counts.get(_PRICED_CALLS[name], 0) + 1
    return counts


def _positive_counts(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, int]]:
    if type(value) is int and value > 0:
        yield name, value
    elif depth < _DEPTH and isinstance(value, Mapping):
        for key, member in value.items():
            yield from _positive_counts(member, snake_case(key), depth + 1)
    elif depth < _DEPTH and isinstance(value, list):
        for item in value:
            yield from _positive_counts(item, name, depth + 1)
