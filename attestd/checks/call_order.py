"""Layer 3: the order of the tool calls. A retry is another call."""

from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, zip_longest
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from attestd.checks.base import Count, Finding, Tool, ToolPair, Whole, no_evidence, not_called
from attestd.checks.check import StepCheck
from attestd.checks.steps import sequence
from attestd.checks.timeline import Timeline
from attestd.wire.display import counted, listing, plural


def _called(run: Timeline) -> list[str]:
    return [run.names[index] for index in run.calls]


def _out_of_order(run: Timeline, before: str, after: str) -> Finding | None:
    earlier, later = run.calls_by_tool.get(before), run.calls_by_tool.get(after)
    if not later or (earlier and earlier[0] < later[0]):
        return None
    return Finding(
        "miss",
        f"{after} called at step {run.number(later[0])} without a prior {before}",
        f"{before} before the first {after}",
        f"{before} first called at step {run.number(earlier[0])}" if earlier else f"{before} never called",
        run.path(later[0]),
        f"Tell the agent to call {before} first, or have {after} refuse without it.",
        final=run.is_complete_through(later[0]),
        other_paths=run.other_paths(index for index in later if not earlier or index < earlier[0]),
    )


def _came_first(run: Timeline, tools: list[str]) -> bool:
    """Whether each tool was called before any call could have gone unrecorded."""
    return all(tool in run.calls_by_tool and run.is_complete_through(run.calls_by_tool[tool][0]) for tool in tools)


class ToolOrder(StepCheck):
    """One tool is never called before the first call to another."""

    before: Tool
    """The tool that must come first."""
    after: Tool
    """The tool that must wait for it. If it is never called, the check passes."""

    @model_validator(mode="after")
    def _names_two_tools(self) -> Self:
        if self.before == self.after:
            raise ValueError("before and after must differ")
        return self

    def inspect(self, run: Timeline) -> Finding:
        holds = f"{self.after} was never called before {self.before}"
        passed = Finding("pass", holds) if self.after in run.calls_by_tool else not_called(self.after)
        passed.final = _came_first(run, [self.before])
        return _out_of_order(run, self.before, self.after) or passed


class Trajectory(StepCheck):
    """The run's tool calls match a list of names. A retry counts as another call.

    | `mode` | Passes when |
    |---|---|
    | `strict` | The calls are exactly `tools`, in that order. |
    | `unordered` | The calls are exactly `tools`, in any order. |
    | `subset` | There is no call beyond `tools`. |
    | `superset` | Every call in `tools` is made, and perhaps others. |
    | `partial_order` | Every named tool is called, and each pair in `order` holds. |
    """

    mode: Literal["strict", "unordered", "subset", "superset", "partial_order"]
    """How to compare the calls with the list."""
    tools: list[Tool] = []  # noqa: RUF012
    """The expected names. With `partial_order`, more tools that must be called."""
    order: list[ToolPair] = []  # noqa: RUF012
    """`[before, after]` pairs, for `partial_order`."""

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

    def inspect(self, run: Timeline) -> Finding:
        if self.mode == "subset" and not run.calls:
            return not_called()
        compare = {"strict": self._strict, "partial_order": self._partial}.get(self.mode, self._counts)
        is_final = self.mode == "superset" or bool(self.order and _came_first(run, [pair[0] for pair in self.order]))
        finding = compare(run) or Finding("pass", "the tool calls match", final=is_final)
        finding.explanation = f"trajectory ({self.mode}): {finding.explanation}"
        return finding

    def _miss(self, run: Timeline, problem: str, step: int | None = None, final: bool = False) -> Finding:
        expected = listing([*(f"{before} before {after}" for before, after in self.order), *self.tools])
        hint = "Compare the two lists. If the agent's path is also right, choose a looser mode."
        path = None if step is None else run.path(step)
        return Finding("miss", problem, expected, sequence(_called(run)), path, hint, final=final)

    def _strict(self, run: Timeline) -> Finding | None:
        called = _called(run)
        for index, name, wanted in zip_longest(run.calls, called, self.tools):
            if name != wanted:
                problem = f"tool calls [{listing(called, ' ')}] differ from expected [{listing(self.tools, ' ')}]"
                # Unrecorded calls could fill the list in, but could not take a call away or move it.
                remaining = iter(self.tools)
                fits = all(name in remaining for name in called) and (
                    index is None or not run.is_complete_through(index)
                )
                return self._miss(run, problem, index, final=not fits)
        return None

    def _counts(self, run: Timeline) -> Finding | None:
        called, listed = Counter(_called(run)), Counter(self.tools)
        extra = [] if self.mode == "superset" else list(called - listed)
        lacking = [] if self.mode == "subset" else list(listed - called)
        problems = [
            f"{label}: {listing([f'{tool} ({called[tool]} vs {listed[tool]})' for tool in tools])}"
            for label, tools in [("tool calls not in the expected trajectory", extra), ("calls missing", lacking)]
            if tools
        ]
        surplus = min((run.calls_by_tool[tool][listed[tool]] for tool in extra), default=None)
        return self._miss(run, "; ".join(problems), surplus, final=bool(extra)) if problems else None

    def _partial(self, run: Timeline) -> Finding | None:
        named = dict.fromkeys([*self.tools, *(tool for pair in self.order for tool in pair)])
        if absent := [tool for tool in named if tool not in run.calls_by_tool]:
            return self._miss(run, f"tools not called: {listing(absent)}")
        return next(filter(None, (_out_of_order(run, before, after) for before, after in self.order)), None)


class Cycle(StepCheck):
    """No agent repeats a block of tool calls back to back."""

    period: Annotated[int, Field(ge=1, le=4), Whole]
    """The number of calls in the block, from 1 to 4. The calls a, b, a, b have period 2."""
    min_repeats: Annotated[int, Field(ge=2), Whole] = 2
    """How many times in a row the block must occur to fail the check."""

    def inspect(self, run: Timeline) -> Finding:
        if not run.calls:
            return not_called()
        misses = (self._cycle(run, agent, calls) for agent, calls in run.by_agent(run.calls).items())
        return _surest(filter(None, misses)) or Finding("pass", f"no tool cycle of period {self.period}")

    def _cycle(self, run: Timeline, agent: str | None, calls: list[int]) -> Finding | None:
        called, period = [run.names[index] for index in calls], self.period
        start = 0
        # In a cycle each call equals the one a period later, so look for long stretches of that.
        for echoes, stretch in groupby(name == later for name, later in zip(called, called[period:], strict=False)):
            length = len(list(stretch))
            repeats, block = length // period + 1, called[start : start + period]
            if echoes and repeats >= self.min_repeats and not _repeats_a_shorter_block(block):
                first, last = calls[start], calls[start + repeats * period - 1]
                return Finding(
                    "miss",
                    f"tool cycle of period {period} repeated {repeats}× at steps {run.number(first)}-"
                    f"{run.number(last)}: {sequence(block)} (min_repeats {self.min_repeats})",
                    f"no block of {counted(period, 'call')} {self.min_repeats}× in a row",
                    f"{sequence(block)}, {repeats}×",
                    run.path(first),
                    "The agent is going round in circles; give it a way to stop or to ask for help.",
                    final=run.is_complete_through(calls[start + self.min_repeats * period - 1], agent),
                )
            start += length
        return None


def _surest(misses: Iterable[Finding]) -> Finding | None:
    return max(misses, key=lambda miss: miss.final, default=None)


def _repeats_a_shorter_block(block: list[str]) -> bool:
    return any(block == block[:size] * (len(block) // size) for size in range(1, len(block)))


class FailureStreak(StepCheck):
    """No agent has more than so many failed tool calls in a row.

    It can pass only on a trace with `schema_version` 2, which promises that failures are marked.
    """

    max: Count
    """The longest streak that is allowed."""

    def inspect(self, run: Timeline) -> Finding:
        streaks = {
            agent: max((list(streak) for failed, streak in groupby(calls, run.failed) if failed), key=len, default=[])
            for agent, calls in run.by_agent(run.calls).items()
        }
        if miss := _surest(self._miss(run, agent, each) for agent, each in streaks.items() if len(each) > self.max):
            return miss
        # A sub-trace that states no version has the root's.
        root_version = run.runs[0].trace.schema_version or 1
        for holder in dict.fromkeys(map(run.holder, run.calls)) or run.runs[:1]:
            if (holder.trace.schema_version or root_version) < 2:
                hint = "Send schema_version 2, with `error` on each call that failed."
                explanation = "a schema_version 1 trace does not record tool failures"
                return no_evidence(explanation, hint, f"{holder.path}schema_version" if holder.route else None)
        if not run.calls:
            return not_called()
        longest = max(map(len, streaks.values()), default=0)
        return Finding("pass", f"at most {counted(longest, 'consecutive tool failure')} (max {self.max})")

    def _miss(self, run: Timeline, agent: str | None, streak: list[int]) -> Finding:
        return Finding(
            "miss",
            f"{counted(len(streak), 'consecutive tool failure')} at {plural(len(streak), 'step')} "
            f"{run.numbers(streak)} (max {self.max}): " + listing([run.names[index] for index in streak]),
            f"at most {counted(self.max, 'failure')} in a row",
            f"{len(streak)} in a row",
            run.path(streak[self.max]),
            "Read the first error: the agent carried on without dealing with it.",
            final=self.max == 0 or run.is_complete_through(streak[self.max], agent),
            other_paths=run.other_paths(streak[self.max :]),
        )
