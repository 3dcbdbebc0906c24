"""Checks of which tools the agent called, in what order and with what."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from attest._chain.base import Chain, given, listed, listed_if_given

__tracebackhide__ = True

Operator = Literal["eq", "ne", "lt", "lte", "gt", "gte", "in", "not_in"]


class ToolChecks(Chain):
    """These read the whole run, sub-agents included. `agent` limits a check to that agent's own steps."""

    def tools_called_in_order(self, tools: Iterable[str], *, soft: bool = False, agent: str | None = None) -> Self:
        """These were called in this order. Other calls may come between them."""
        return self._add("trace", check="contains_in_order", tools=listed(tools), soft=soft, agent=agent)

    def tools_called_exactly(self, tools: Iterable[str], *, soft: bool = False, agent: str | None = None) -> Self:
        """These were called back to back, in this order. For the whole list of calls, use `trajectory`."""
        return self._add("trace", check="exact_order", tools=listed(tools), soft=soft, agent=agent)

    def no_tool_loops(
        self, tool: str, max_repetitions: int = 1, *, soft: bool = False, agent: str | None = None
    ) -> Self:
        """The tool was called at most `max_repetitions` times."""
        return self._add(
            "trace", check="loop_detection", tool=tool, max_repetitions=max_repetitions, soft=soft, agent=agent
        )

    def no_duplicate_tools(
        self, *, tools: Iterable[str] | None = None, soft: bool = False, agent: str | None = None
    ) -> Self:
        """No tool was called twice. Model calls count only if `tools` names them."""
        return self._add("trace", check="no_duplicates", **given(tools=listed_if_given(tools)), soft=soft, agent=agent)

    def required_tools(self, tools: Iterable[str], *, soft: bool = False, agent: str | None = None) -> Self:
        """Each of these was called."""
        return self._add("trace", check="required_tools", tools=listed(tools), soft=soft, agent=agent)

    def forbidden_tools(self, tools: Iterable[str], *, soft: bool = False, agent: str | None = None) -> Self:
        """None of these was called, by this agent or by one that it delegated to."""
        return self._add("trace", check="forbidden_tools", tools=listed(tools), soft=soft, agent=agent)

    def tool_cardinality(
        self,
        tool: str,
        *,
        per: str | None = None,
        at_most: int | None = None,
        at_least: int | None = None,
        max: int | None = None,
        min: int | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The number of calls is from `at_least` to `at_most`; with `per`, for each value of that argument.

        `min` and `max` are the same bounds, under the names that a suite file and a failure use.
        """
        if None not in (at_most, max) or None not in (at_least, min):
            raise ValueError("max is at_most, and min is at_least: give each bound once")
        at_most, at_least = at_most if max is None else max, at_least if min is None else min
        if at_most is None and at_least is None:
            raise ValueError("tool_cardinality needs at_most or at_least")
        return self._add(
            "trace",
            check="tool_cardinality",
            tool=tool,
            **given(per=per, min=at_least, max=at_most),
            soft=soft,
            agent=agent,
        )

    def trajectory(
        self,
        tools: Iterable[str],
        *,
        mode: Literal["strict", "unordered", "subset", "superset"] = "strict",
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The calls are this list (`strict`), these in any order, no more than these, or at least these."""
        return self._add("trace", check="trajectory", mode=mode, tools=listed(tools), soft=soft, agent=agent)

    def trajectory_partial_order(
        self,
        order: Iterable[Sequence[str]],
        *,
        tools: Iterable[str] | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """For each (before, after) pair both were called, in that order. `tools` must be called too."""
        required = given(tools=listed_if_given(tools))
        return self._add(
            "trace", check="trajectory", mode="partial_order", order=listed(order), **required, soft=soft, agent=agent
        )

    def tool_called_before(self, before: str, after: str, *, soft: bool = False, agent: str | None = None) -> Self:
        """If `after` was called at all, `before` was called first."""
        return self._add("trace", check="tool_order", before=before, after=after, soft=soft, agent=agent)

    def no_tool_cycles(
        self, period: int, *, min_repeats: int = 2, soft: bool = False, agent: str | None = None
    ) -> Self:
        """No block of `period` calls occurs `min_repeats` times back to back: a, b, a, b has period 2."""
        return self._add("trace", check="cycle", period=period, min_repeats=min_repeats, soft=soft, agent=agent)

    def max_tool_failure_streak(self, max_streak: int, *, soft: bool = False, agent: str | None = None) -> Self:
        """At most this many calls in a row failed."""
        return self._add("trace", check="failure_streak", max=max_streak, soft=soft, agent=agent)

    def tool_arg_satisfies(
        self, tool: str, arg: str, op: Operator, value: Any, *, soft: bool = False, agent: str | None = None
    ) -> Self:
        """In every call to the tool, the argument `arg` (a dotted path) compares by `op` with `value`."""
        return self._add("trace", check="arg_predicate", tool=tool, arg=arg, op=op, value=value, soft=soft, agent=agent)
