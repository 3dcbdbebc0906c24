"""Layer 3: a call's arguments come from what the agent was told or looked up."""

import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from pydantic import Field

from attestd.checks.base import Finding, Names, no_evidence
from attestd.checks.conversation import Message, in_order, messages_not_recorded, place_not_recorded
from attestd.checks.paths import PathField
from attestd.checks.steps import StepCheck
from attestd.checks.targets import not_recorded
from attestd.checks.text import fold
from attestd.checks.tokens import TokenSearch
from attestd.checks.view import TraceView
from attestd.wire.display import clip, listing
from attestd.wire.values import Number, as_text, is_number, scalars

# So that the amount 1250 is found in "$1250.00" and in "$1,250".
_AMOUNTS = [
    re.compile(rf"(?<!\w)(?<!\d\.){digits}(?:\.\d+)?(?!\w|\.\d)", re.ASCII).finditer
    for digits in (r"\d+", r"(?<!\d,)\d{1,3}(?:,\d{3})++(?!,\d)")
]


class _Knowledge:
    """Which of the values in question the agent has seen so far."""

    def __init__(self, values: list[str | Number], case_sensitive: bool) -> None:
        self._case_sensitive = case_sensitive
        self._search = TokenSearch(map(self._text, values))
        self._unseen_numbers = set(filter(is_number, values))

    def learn(self, value: Any) -> None:
        seen = list(scalars(value, keys=True))
        self._search.read(map(self._text, seen))
        if self._unseen_numbers:
            self._unseen_numbers.difference_update(seen)
            text = "\n".join(map(as_text, seen))
            amounts = (Decimal(amount[0].replace(",", "")) for find in _AMOUNTS for amount in find(text))
            self._unseen_numbers.difference_update(amounts)

    def holds(self, value: str | Number) -> bool:
        return (is_number(value) and value not in self._unseen_numbers) or self._text(value) in self._search.found

    def _text(self, value: str | Number) -> str:
        text = as_text(value)
        return text if self._case_sensitive else fold(text).decode()


class Grounded(StepCheck):
    effort: ClassVar[int] = 64

    args: Annotated[list[PathField], Field(min_length=1)]
    tools: Names | None = None
    case_sensitive: bool = True

    def inspect(self, view: TraceView) -> Finding:
        tools = set(self.tools or view.calls_by_tool)
        calls = [index for index in view.calls if view.names[index] in tools]
        unknown: Finding | None = None
        used: dict[int, list[tuple[str, str | Number]]] = {}
        for index in calls:
            if (args := view.exact_payload(index, "args")) is None or _is_unparsed(args):
                unknown = unknown or not_recorded(f"steps[{index}].args")
            for path in self.args:
                if (found := path.read(args)) == [] or any(value is not None for value in found):
                    used.setdefault(index, []).extend((str(path), value) for value in scalars(found, keys=False))
        if calls and not used:
            hint = "Check the paths' spelling, or name the tools that take these arguments."
            return unknown or no_evidence(f"no call has any of the arguments {listing(self.args)}", hint)
        finding = self._trace_back(view, used)
        if finding and finding.verdict == "miss":
            return finding
        holds = f"{listing(self.args)} came from the user or a tool in all {len(calls)} calls"
        return unknown or finding or Finding("pass", holds)

    def _trace_back(self, view: TraceView, used: dict[int, list[tuple[str, str | Number]]]) -> Finding | None:
        """`used` has each call's paths and values. Returns nothing if all of them had been seen by then."""
        known = _Knowledge([value for pairs in used.values() for _, value in pairs], self.case_sensitive)
        # Something unrecorded that a later value might have come from.
        gap = None if any(message.role == "user" for message in view.messages) else messages_not_recorded()
        unknown: Finding | None = None
        for event in in_order(view.messages, view.calls):
            if isinstance(event, Message):
                if event.role == "user":
                    known.learn(event.text)
                    gap = gap or (messages_not_recorded(event.path) if event.text is None else None)
                continue
            for path, value in used.get(event, ()):
                if view.messages and event not in view.steps_in_turns:
                    unknown = unknown or place_not_recorded(event)
                elif not known.holds(value):
                    if gap is None:
                        return self._miss(view, event, path, value)
                    unknown = unknown or gap
            if view.steps[event].error is None:
                known.learn(result := view.exact_payload(event, "result"))
                gap = gap or (not_recorded(f"steps[{event}].result") if result is None else None)
        return unknown

    def _miss(self, view: TraceView, index: int, path: str, value: str | Number) -> Finding:
        shown = clip(as_text(value), 120)
        return Finding(
            "miss",
            f"{view.names[index]} at step {index} has {path}={shown}, which came from nowhere",
            "a value from an earlier user message or successful tool result",
            shown,
            f"steps[{index}]",
            "The agent may have invented it; have it look the value up or ask for it.",
        )


def _is_unparsed(args: Any) -> bool:
    return isinstance(args, dict) and args.keys() == {"raw_arguments"}
