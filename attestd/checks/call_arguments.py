"""Layer 3: how often a tool was called, and with what."""

from collections.abc import Callable, Hashable
from typing import Any, Self

from pydantic import model_validator

from attestd.checks.base import Count, Finding, Tool, no_evidence, not_called
from attestd.checks.check import StepCheck
from attestd.checks.paths import Path, PathField
from attestd.checks.predicates import Operator, operand_problem, predicate
from attestd.checks.timeline import Timeline
from attestd.once import once
from attestd.wire.display import clip, every, listing
from attestd.wire.values import as_text, identity


def shown(value: Any) -> str:
    return clip(as_text(value), 100)


def argument_absent(run: Timeline, index: int, path: Path) -> Finding:
    explanation = f"{run.names[index]} at step {run.number(index)} has no {path} in its recorded args"
    return no_evidence(explanation, "Record the call's args, and check the path's spelling.", f"{run.path(index)}.args")


class ToolCardinality(StepCheck):
    """The number of calls to a tool is within bounds. Give `min`, `max` or both."""

    tool: Tool
    """The tool whose calls are counted. A retry counts as another call."""
    min: Count | None = None
    """The fewest calls. The clients also call it `at_least`."""
    max: Count | None = None
    """The most calls. The clients also call it `at_most`."""
    per: PathField | None = None
    """A path in the arguments. The calls are counted apart for each of its values. A call that lacks it gives
    `missing_evidence`.
    """

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min must not be above max")
        return self

    @once
    def bounds(self) -> str:
        limits = {"min": self.min, "max": self.max}
        return ", ".join(f"{name} {limit}" for name, limit in limits.items() if limit is not None)

    def inspect(self, run: Timeline) -> Finding:
        calls = run.calls_by_tool.get(self.tool, [])
        if not calls and self.max and not self.min:  # with max 0, no call is the very thing that it asks for
            return not_called(self.tool)
        groups, unplaced = self._groups(run, calls)
        low, high = self.min or 0, len(calls) if self.max is None else self.max
        # A call without the argument might belong to a group that looks too small.
        broken = [(key, steps) for key, steps in groups if len(steps) > high or len(steps) + len(unplaced) < low]
        if broken:
            return self._miss(run, broken, high)
        if unplaced and self.per:
            return argument_absent(run, unplaced[0], self.per)
        each = f" for each {self.per}" if self.per else ""
        # Another call could pass a maximum, or start a group that is too small.
        is_final = self.max is None and (self.per is None or low <= 1)
        return Finding("pass", f"{self.tool} called {len(calls)}× ({self.bounds}{each})", final=is_final)

    def _groups(self, run: Timeline, calls: list[int]) -> tuple[list[tuple[Any, list[int]]], list[int]]:
        if self.per is None or not calls:
            return [(None, calls)], []
        groups: dict[Hashable, tuple[Any, list[int]]] = {}
        unplaced = []
        for index in calls:
            for key in self.per.read(run.payload(index, "args")):
                if key is None:
                    unplaced.append(index)
                elif (steps := groups.setdefault(identity(key), (key, []))[1])[-1:] != [index]:
                    steps.append(index)
        return list(groups.values()), unplaced

    def _miss(self, run: Timeline, broken: list[tuple[Any, list[int]]], high: int) -> Finding:
        problems = [
            f"{self.tool} called {len(steps)}×{'' if key is None else f' for {self.per}={shown(key)}'} ({self.bounds})"
            for key, steps in broken
        ]
        surplus = next((steps for _, steps in broken if len(steps) > high), None)
        steps = surplus or broken[0][1]
        return Finding(
            "miss",
            listing(problems, "; "),
            self.bounds + (f" for each {self.per}" if self.per else ""),
            f"{len(steps)}, at steps {run.numbers(steps)}" if steps else "0",
            run.path(surplus[high]) if surplus else None,
            "Read the result of the earlier call: the agent may have taken it for a failure."
            if surplus
            else f"See why the agent stopped before calling {self.tool} often enough.",
            final=bool(surplus),
            other_paths=run.other_paths(index for _, each in broken for index in each[high:]),
        )


class ArgPredicate(StepCheck):
    """In every call to a tool, an argument meets a condition."""

    tool: Tool
    """The tool whose calls are read."""
    arg: PathField
    """A path in the arguments. A call that lacks it gives `missing_evidence`."""
    op: Operator
    """How to compare the argument with `value`."""
    value: Any
    """What to compare it with. For `in` and `not_in`, a list."""

    @model_validator(mode="after")
    def _value_fits_op(self) -> Self:
        if problem := operand_problem(self.op, self.value):
            raise ValueError(f"value: {problem}")
        return self

    @once
    def holds(self) -> Callable[[Any], bool]:
        return predicate(self.op, self.value)

    def inspect(self, run: Timeline) -> Finding:
        rule = f"{self.arg} {self.op} {shown(self.value)}"
        if not (calls := run.calls_by_tool.get(self.tool)):
            return not_called(self.tool)
        found = [(index, value) for index in calls for value in self.arg.read(run.payload(index, "args"))]
        if broken := [(index, value) for index, value in found if value is not None and not self.holds(value)]:
            places = listing([f"step {run.number(index)}: {self.arg}={shown(value)}" for index, value in broken], "; ")
            hint = "Read the steps before this call to see where the agent got the value."
            explanation = f"{self.tool} violates {rule} at {places}"
            (first, value), others = broken[0], run.other_paths(index for index, _ in broken)
            return Finding(
                "miss", explanation, rule, shown(value), run.path(first), hint, final=True, other_paths=others
            )
        if unrecorded := [index for index, value in found if value is None]:
            return argument_absent(run, unrecorded[0], self.arg)
        return Finding("pass", f"{rule} holds in {every(len(calls), 'call')} to {self.tool}")
