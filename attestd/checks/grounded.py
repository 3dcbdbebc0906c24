"""Layer 3: a call's arguments come from what the agent was told or looked up."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from attestd.checks.base import Finding, Names, no_evidence
from attestd.checks.conversation import Message, in_order, messages_not_recorded
from attestd.checks.paths import PathField
from attestd.checks.steps import StepCheck
from attestd.checks.targets import not_recorded
from attestd.checks.text import fold, join_tokens, tokens
from attestd.checks.view import TraceView
from attestd.wire.display import clip, listing
from attestd.wire.values import Number, as_text, is_number


def _scalars(value: Any, *, keys: bool) -> Iterator[str | Number]:
    if isinstance(value, dict):
        yield from value if keys else ()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _scalars(item, keys=keys)
    elif is_number(value) or (isinstance(value, str) and value.strip()):
        yield value


class _Knowledge:
    """Everything that the agent has seen so far, indexed by token, so that a look-up does not reread it all."""

    def __init__(self, case_sensitive: bool) -> None:
        self._case_sensitive = case_sensitive
        self._whole: set[str | Number] = set()
        self._texts_by_token: dict[str, list[str]] = {}

    def learn(self, value: Any) -> None:
        for scalar in _scalars(value, keys=True):
            if scalar not in self._whole:
                self._whole.add(scalar)
                parts = self._tokens(scalar)
                text = join_tokens(parts)
                for token in set(parts):
                    self._texts_by_token.setdefault(token, []).append(text)
                    # So that the amount 250 is found in "$250.00".
                    if token.isascii() and token.replace(".", "", 1).isdigit() and token != ".":
                        self._whole.add(Decimal(token))

    def holds(self, value: str | Number) -> bool:
        if value in self._whole:
            return True
        parts = self._tokens(value)
        needle = join_tokens(parts)
        candidates = min((self._texts_by_token.get(token, []) for token in parts), key=len)
        if found := any(needle in text for text in reversed(candidates)):
            self._whole.add(value)
        return found

    def _tokens(self, value: str | Number) -> list[str]:
        text = as_text(value)
        return tokens(text if self._case_sensitive else fold(text).decode())


class Grounded(StepCheck):
    args: Annotated[list[PathField], Field(min_length=1)]
    tools: Names | None = None
    case_sensitive: bool = True

    def inspect(self, view: TraceView) -> Finding:
        tools = set(self.tools or view.calls_by_tool)
        known = _Knowledge(self.case_sensitive)
        # Something unrecorded that a later value might have come from.
        gap = None if any(message.role == "user" for message in view.messages) else messages_not_recorded()
        unknown: Finding | None = None
        calls = checked = 0
        for event in in_order(view.messages, view.calls):
            if isinstance(event, Message):
                if event.role == "user":
                    known.learn(event.text)
                    gap = gap or (messages_not_recorded(event.path) if event.text is None else None)
                continue
            if view.names[event] in tools:
                calls += 1
                if (args := view.exact_payload(event, "args")) is None or _is_unparsed(args):
                    unknown = unknown or not_recorded(f"steps[{event}].args")
                for path in self.args:
                    found = path.read(args)
                    checked += None not in found or any(value is not None for value in found)
                    for value in _scalars(found, keys=False):
                        if not known.holds(value):
                            if gap is None:
                                return self._miss(view, event, str(path), value)
                            unknown = unknown or gap
            if view.steps[event].error is None:
                known.learn(result := view.exact_payload(event, "result"))
                gap = gap or (not_recorded(f"steps[{event}].result") if result is None else None)
        if calls and not checked:
            hint = "Check the paths' spelling, or name the tools that take these arguments."
            return unknown or no_evidence(f"no call has any of the arguments {listing(self.args)}", hint)
        return unknown or Finding("pass", f"{listing(self.args)} came from the user or a tool in all {calls} calls")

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
