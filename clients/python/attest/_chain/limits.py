"""Checks of what a run cost."""

from typing import Literal, Self

from attest._chain.base import Chain, given

__tracebackhide__ = True

Comparison = Literal["lt", "lte", "gt", "gte", "eq"]


class LimitChecks(Chain):
    """A figure that the trace does not record gives `missing_evidence`, never a pass."""

    def constraint(
        self,
        field: str,
        operator: Comparison | Literal["between"],
        value: float | None = None,
        *,
        min: float | None = None,
        max: float | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """A figure, such as `metadata.cost_usd` or `steps.length`, against `value`, or between `min` and `max`.

        With `agent`, it is that agent's own figure.
        """
        return self._add(
            "constraint", field=field, operator=operator, **given(value=value, min=min, max=max), soft=soft, agent=agent
        )

    def cost_under(self, max_cost: float, *, soft: bool = False) -> Self:
        """The run cost at most this many US dollars."""
        return self.constraint("metadata.cost_usd", "lte", max_cost, soft=soft)

    def latency_under(self, max_ms: float, *, soft: bool = False) -> Self:
        """The run took at most this many milliseconds."""
        return self.constraint("metadata.latency_ms", "lte", max_ms, soft=soft)

    def tokens_under(self, max_tokens: int, *, soft: bool = False) -> Self:
        """The run used at most this many tokens."""
        return self.constraint("metadata.total_tokens", "lte", max_tokens, soft=soft)

    def tokens_between(self, min_tokens: int, max_tokens: int, *, soft: bool = False) -> Self:
        """The run's tokens lie in this range, ends included."""
        return self.constraint("metadata.total_tokens", "between", min=min_tokens, max=max_tokens, soft=soft)

    def step_count(self, operator: Comparison, value: int, *, soft: bool = False) -> Self:
        """The number of the root's steps of every type, as in `step_count("lte", 10)`."""
        return self.constraint("steps.length", operator, value, soft=soft)

    def tool_call_count(
        self, operator: Comparison, value: int, *, soft: bool = False, agent: str | None = None
    ) -> Self:
        """The number of tool calls in the whole run, or by `agent`, as in `tool_call_count("eq", 2)`."""
        return self.constraint("steps[?type=='tool_call'].length", operator, value, soft=soft, agent=agent)
