"""Layer 3: a call's arguments come from what the user said or a tool returned."""

from collections.abc import Hashable
from typing import Annotated, Any

from pydantic import Field

from attestd.checks.base import Finding, Tools, no_evidence, not_called, not_recorded
from attestd.checks.check import StepCheck
from attestd.checks.conversation import messages_not_recorded, place_not_recorded
from attestd.checks.paths import PathField, opened
from attestd.checks.text import fold
from attestd.checks.timeline import Timeline
from attestd.checks.tokens import TokenSearch
from attestd.wire.display import clip, every, listing
from attestd.wire.values import Number, as_text, is_number, scalars

# Each path of a call that the check reads, with a value found there.
Used = list[tuple[str, str | Number]]
# The values that a source holds. Under None, the finding about a source that was not recorded.
Sources = dict[Hashable, Finding | None]


class _Search:
    """Looks for the values in question in each thing that the agent saw."""

    def __init__(self, values: list[str | Number], case_sensitive: bool) -> None:
        self._case_sensitive = case_sensitive
        self._numbers = set(filter(is_number, values))
        self._tokens = TokenSearch(map(self._text, values), self._numbers)

    def within(self, source: Any) -> Sources:
        seen = list(scalars(source, keys=True))
        return dict.fromkeys([*self._tokens.find(map(self._text, seen)), *self._numbers.intersection(seen)])

    def forms(self, value: str | Number) -> list[Hashable]:
        """The keys under which `within` may list the value."""
        return [self._text(value), value] if is_number(value) else [self._text(value)]

    def _text(self, value: str | Number) -> str:
        text = as_text(value)
        return text if self._case_sensitive else fold(text).decode()


class Grounded(StepCheck):
    """The agent invents no arguments: each value comes from an earlier user message or successful tool result.

    The value must stand whole in that text, or be a key of that result:

    | Text | Grounds | Does not ground |
    |---|---|---|
    | `€1,250.00` | 1250 | 250, 1 |
    | `AB-123-9` | `AB-123-9` | `AB-123`, 123 |
    | `ann.lee@example.com` | The whole address | `lee@example.com` |
    | `https://shop.example/orders/A-17` | The whole URL, `A-17` | `https://shop.example/orders` |

    A result from the same model reply grounds nothing, because the agent had not yet seen it. A value that came only
    from a tool which itself asked a model is `missing_evidence`, since that model may have invented it.
    """

    args: Annotated[list[PathField], Field(min_length=1)]
    """Paths in the arguments. A call may lack one, but if no call has any of them the result is `missing_evidence`."""
    tools: Tools | None = None
    """Read only the calls to these tools, in place of all calls."""
    case_sensitive: bool = True
    """Whether upper and lower case must match."""

    def inspect(self, run: Timeline) -> Finding:
        tools = set(self.tools or run.calls_by_tool)
        calls = [index for index in run.calls if run.names[index] in tools]
        if not calls:
            return not_called(*self.tools or ())
        unknown: Finding | None = None
        used: dict[int, Used] = {}
        for index in calls:
            if (args := run.payload(index, "args")) is None or _is_unparsed(args):
                unknown = unknown or not_recorded(f"{run.path(index)}.args")
            for path in self.args:
                if (found := path.read(args)) == [] or any(value is not None for value in found):
                    used.setdefault(index, []).extend((str(path), value) for value in scalars(found, keys=False))
        if not used:
            hint = "Check the paths' spelling, or name the tools that take these arguments."
            return unknown or no_evidence(f"no call has any of the arguments {listing(self.args)}", hint)
        finding = self._trace_back(run, used)
        if finding and finding.verdict == "miss":
            return finding
        holds = f"{listing(self.args)} came from the user or a tool in {every(len(calls), 'call')}"
        return unknown or finding or Finding("pass", holds)

    def _trace_back(self, run: Timeline, used: dict[int, Used]) -> Finding | None:
        """Returns None if every value had been seen by the time of its call."""
        search = _Search([value for pairs in used.values() for _, value in pairs], self.case_sensitive)

        def learn(index: int) -> Sources:
            # The result of an agent that was used as a tool is only that agent's word.
            if run.steps[index].sub_trace is not None or run.failed(index):
                return {}
            if (result := run.payload(index, "result")) is None:
                return {None: not_recorded(f"{run.path(index)}.result")}
            inner = opened(result, None)
            found = search.within(result if inner is result else [result, inner])
            return {None: models_word(run, index)} if found and run.steps[index].asked_model else found

        unheard = [message for message in reversed(run.messages) if message.role == "user"]
        told: Sources = {} if unheard else {None: messages_not_recorded()}
        unknown: Finding | None = None
        last = max(used)
        for index, looked_up in run.knowledge(learn):
            while unheard and unheard[-1].before_step <= run.root_step(index):
                message = unheard.pop()
                told |= (
                    {None: messages_not_recorded(message.path)} if message.text is None else search.within(message.text)
                )
            for path, value in used.get(index, ()):
                if run.messages and not run.is_in_a_turn(index):
                    unknown = unknown or place_not_recorded(run.root_step(index))
                elif not any(form in told or form in looked_up for form in search.forms(value)):
                    if not (unrecorded := told.get(None) or looked_up.get(None)):
                        return self._miss(run, index, path, value)
                    unknown = unknown or unrecorded
            if index == last:
                break
        return unknown

    def _miss(self, run: Timeline, index: int, path: str, value: str | Number) -> Finding:
        shown = clip(as_text(value), 120)
        return Finding(
            "miss",
            f"{run.names[index]} at step {run.number(index)} has {path}={shown}, which came from nowhere",
            "a whole value from a user message or a successful tool result that the agent had seen",
            shown,
            run.path(index),
            "The agent may have invented it; have it look the value up or ask for it.",
            final=run.is_complete_through(index),
        )


def _is_unparsed(args: Any) -> bool:
    return isinstance(args, dict) and args.keys() == {"raw_arguments"}


def models_word(run: Timeline, index: int) -> Finding:
    explanation = f"{run.names[index]} at step {run.number(index)} asked a model, which may have invented its result"
    return no_evidence(explanation, "Record the tool's own look-up as a tool call inside it.", run.path(index))
