"""Layer 3: the order of the tool calls. A retry is another call."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, zip_longest
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from attestd.checks.base import Count, Finding, Name, Pair, Whole, no_evidence
from attestd.checks.steps import StepCheck, sequence
from attestd.checks.view import TraceView
from attestd.wire.display import listing


def _called(view: TraceView) -> list[str]:
    return [view.names[index] for index in view.calls]


def _out_of_order(view: TraceView, before: str, after: str) -> Finding | None:
    earlier, later = view.calls_by_tool.get(before), view.calls_by_tool.get(after)
    if not later or (earlier and earlier[0] < later[0]):
        return None
    return Finding(
        "miss",
        f"{after} called at step {later[0]} without a prior {before}",
        f"{before} before the first {after}",
        f"{before} first called at step {earlier[0]}" if earlier else f"{before} never called",
        f"steps[{later[0]}]",
        f"Tell the agent to call {before} first, or have {after} refuse without it.",
    )


class ToolOrder(StepCheck):
    before: Name
    after: Name

    @model_validator(mode="after")
    def _names_two_tools(self) -> Self:
        if self.before == self.after:
            raise ValueError("before and after must differ")
        return self

    def inspect(self, view: TraceView) -> Finding:
        holds = f"{self.after} was never called before {self.before}"
        return _out_of_order(view, self.before, self.after) or Finding("pass", holds)


class Trajectory(StepCheck):
    mode: Literal["strict", "unordered", "subset", "superset", "partial_order"]
    tools: list[Name] = []  # noqa: RUF012
    order: list[Pair] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        if self.mode != "partial_order":
            if self.order:
                raise ValueError("order applies only to mode partial_order")
            if not self.tools:
                raise ValueError("tools must not be empty")
            return self
        if not self.order:
            raise ValueError("order must not be empty")
        graph: TopologicalSorter[str] = TopologicalSorter()
        for before, after in self.order:
            graph.add(after, before)
        try:
            graph.prepare()
        except CycleError as error:
            raise ValueError(f"order has a cycle: {sequence(error.args[1])}") from None
        return self

    def inspect(self, view: TraceView) -> Finding:
        compare = {"strict": self._strict, "partial_order": self._partial}.get(self.mode, self._counts)
        finding = compare(view) or Finding("pass", "the tool calls match")
        finding.explanation = f"trajectory ({self.mode}): {finding.explanation}"
        return finding

    def _miss(self, view: TraceView, problem: str, step: int | None = None) -> Finding:
        expected = listing([*(f"{before} before {after}" for before, after in self.order), *self.tools])
        hint = "Compare the two lists. If the agent's path is also right, choose a looser mode."
        path = None if step is None else f"steps[{step}]"
        return Finding("miss", problem, expected, sequence(_called(view)), path, hint)

    def _strict(self, view: TraceView) -> Finding | None:
        called = _called(view)
        for index, name, wanted in zip_longest(view.calls, called, self.tools):
            if name != wanted:
                problem = f"tool calls [{listing(called, ' ')}] differ from expected [{listing(self.tools, ' ')}]"
                return self._miss(view, problem, index)
        return None

    def _counts(self, view: TraceView) -> Finding | None:
        called, listed = Counter(_called(view)), Counter(self.tools)
        extra = [] if self.mode == "superset" else list(called - listed)
        lacking = [] if self.mode == "subset" else list(listed - called)
        problems = [
            f"{label}: {listing([f'{tool} ({called[tool]} vs {listed[tool]})' for tool in tools])}"
            for label, tools in [("tool calls not in the expected trajectory", extra), ("calls missing", lacking)]
            if tools
        ]
        surplus = min((view.calls_by_tool[tool][listed[tool]] for tool in extra), default=None)
        return self._miss(view, "; ".join(problems), surplus) if problems else None

    def _partial(self, view: TraceView) -> Finding | None:
        named = dict.fromkeys([*self.tools, *(tool for pair in self.order for tool in pair)])
        if absent := [tool for tool in named if tool not in view.calls_by_tool]:
            return self._miss(view, f"tools not called: {listing(absent)}")
        return next(filter(None, (_out_of_order(view, before, after) for before, after in self.order)), None)


class Cycle(StepCheck):
    period: Annotated[int, Field(ge=1, le=4), Whole]
    min_repeats: Annotated[int, Field(ge=2), Whole] = 2

    def inspect(self, view: TraceView) -> Finding:
        called, period = _called(view), self.period
        start = 0
        # In a cycle each call equals the one a period later, so look for long runs of that.
        for echoes, run in groupby(name == later for name, later in zip(called, called[period:], strict=False)):
            length = len(list(run))
            repeats, block = length // period + 1, called[start : start + period]
            if echoes and repeats >= self.min_repeats and not _repeats_a_shorter_block(block):
                first, last = view.calls[start], view.calls[start + repeats * period - 1]
                return Finding(
                    "miss",
                    f"tool cycle of period {period} repeated {repeats}× at steps {first}-{last}: "
                    f"{sequence(block)} (min_repeats {self.min_repeats})",
                    f"no block of {period} calls {self.min_repeats}× in a row",
                    f"{sequence(block)}, {repeats}×",
                    f"steps[{first}]",
                    "The agent is going round in circles; give it a way to stop or to ask for help.",
                )
            start += length
        return Finding("pass", f"no tool cycle of period {period}")


def _repeats_a_shorter_block(block: list[str]) -> bool:
    return any(block == block[:size] * (len(block) // size) for size in range(1, len(block)))


class FailureStreak(StepCheck):
    max: Count

    def inspect(self, view: TraceView) -> Finding:
        if (view.trace.schema_version or 1) < 2:
            hint = "Send schema_version 2, with `error` on each call that failed."
            return no_evidence("a schema_version 1 trace does not record tool failures", hint)
        runs = groupby(view.calls, key=lambda index: view.steps[index].error is not None)
        longest: list[int] = max((list(run) for failed, run in runs if failed), key=len, default=[])
        if len(longest) <= self.max:
            return Finding("pass", f"at most {len(longest)} consecutive tool failures (max {self.max})")
        return Finding(
            "miss",
            f"{len(longest)} consecutive tool failures at steps {listing(longest)} (max {self.max}): "
            + listing([view.names[index] for index in longest]),
            f"at most {self.max} failures in a row",
            f"{len(longest)} in a row",
            f"steps[{longest[self.max]}]",
            "Read the first error: the agent carried on without dealing with it.",
        )
