"""Two layers of instrumentation may both record one call. One record stays, and the other becomes a chain."""

from collections.abc import Hashable, Iterator

from attestd.traces.activity import Activity, calls_in, nearest
from attestd.traces.messages import Message

_CALLS = ("model", "embedding", "tool", "retrieval")
_FILLED = ("model", "exchange", "args", "result", "call_id", "response_id", "error", "agent_id")


def count_once(roots: list[Activity]) -> None:
    everything = [Activity("agent", "", children=roots)]
    for activity in everything:
        everything += activity.children
        if activity.kind in _CALLS and activity.children:
            _merge_nested(activity)
    for activity in everything:
        if activity.kind != "chain" and activity.children:
            _merge_siblings(activity)


def _merge_nested(outer: Activity) -> None:
    """Several records inside one are its attempts."""
    if inner := [each for each in nearest(outer) if _may_be_same(outer, each)]:
        if len(inner) == 1 and (inner[0].spend is None or inner[0].spend.cost_usd is None):
            inner[0].spend = outer.spend or inner[0].spend
        if len(inner) == 1 or outer.kind == "model":
            _fill(inner[-1], outer)
        outer.kind, outer.prompt = "chain", None


def _merge_siblings(parent: Activity) -> None:
    latest: dict[Hashable, Activity] = {}
    # A library records a call once, so two of its records never merge into the same one.
    merged: set[tuple[Activity, str]] = set()
    for activity in sorted((each for each in nearest(parent) if each.kind in _CALLS), key=lambda each: each.rank):
        marks = list(_marks(activity))
        for mark in marks:
            other = latest.get(mark)
            if other and (other, activity.source) not in merged and _is_second_record(other, activity, mark[0]):
                kept, dropped = (activity, other) if any(nearest(activity)) else (other, activity)
                merged.add((kept, dropped.source))
                _fill(kept, dropped)
                spends = [spend for spend in (kept.spend, dropped.spend) if spend]
                kept.spend = max(spends, key=lambda s: (s.tokens or 0, s.cost_usd or 0), default=None)
                dropped.kind, dropped.prompt, activity = "chain", None, kept
                break
        latest |= dict.fromkeys(marks, activity)


def _marks(activity: Activity) -> Iterator[tuple[str, Hashable]]:
    """What two records of one call would share."""
    if call_ids := tuple(filter(None, [activity.call_id, *(call.id for call in calls_in(activity.reply))])):
        yield "calls", (activity.kind, call_ids)
    if activity.response_id:
        yield "response", activity.response_id
    if activity.kind in ("tool", "retrieval"):
        yield "likeness", (activity.name, bytes(activity.args))
        yield "likeness", activity.name
    elif activity.spend and activity.spend.tokens:
        yield "likeness", activity.spend.tokens


def _is_second_record(first: Activity, second: Activity, shared: str) -> bool:
    """Calls that merely look alike, such as two samples of one prompt, come from one library."""
    if first.kind == "chain" or not _may_be_same(first, second) or not _is_within(second, first):
        return False
    if len({first.response_id, second.response_id} - {None}) > 1:
        return False
    if shared == "calls":
        # Servers that number their calls give concurrent replies the same ids.
        return first.kind != "model" or first.source != second.source or first.prompt == second.prompt
    return first.source != second.source or (shared == "response" and first.name != second.name)


def _is_within(inner: Activity, outer: Activity) -> bool:
    if inner.started_ms is None or inner.ended_ms is None or outer.started_ms is None or outer.ended_ms is None:
        return False
    # A retry may start in the millisecond in which its first attempt ends.
    return outer.started_ms <= inner.started_ms < outer.ended_ms and inner.ended_ms <= outer.ended_ms


def _may_be_same(one: Activity, other: Activity) -> bool:
    if one.kind != other.kind or one.kind in ("model", "embedding"):
        return one.kind == other.kind
    same_args = not (one.args and other.args) or one.args == other.args
    return one.name == other.name and len({one.call_id, other.call_id} - {None}) < 2 and same_args


def _fill(kept: Activity, dropped: Activity) -> None:
    for member in _FILLED:
        setattr(kept, member, getattr(kept, member) or getattr(dropped, member))
    kept.prompt = max(kept.prompt, dropped.prompt, key=_fullness)
    if _fullness(dropped.reply) > _fullness(kept.reply):
        kept.reply, kept.omits_calls = dropped.reply, dropped.omits_calls


def _fullness(messages: list[Message] | None) -> tuple[bool, int, bool]:
    return messages is not None, len(calls_in(messages)), not any(message.gaps for message in messages or ())
