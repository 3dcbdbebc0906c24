"""Checks across an agent and those that it delegated to."""

from collections.abc import Iterable, Sequence
from typing import Self

from attest._chain.base import Chain, listed

__tracebackhide__ = True


class AgentChecks(Chain):
    def agent_called(self, agent_id: str, *, soft: bool = False) -> Self:
        """This agent ran somewhere in the tree."""
        return self._add("trace_tree", check="agent_called", agent_id=agent_id, soft=soft)

    def delegation_depth(self, max_depth: int, *, soft: bool = False) -> Self:
        """Delegation went at most this deep. The root is depth 0."""
        return self._add("trace_tree", check="delegation_depth", max_depth=max_depth, soft=soft)

    def agent_output_contains(
        self, agent_id: str, value: str, *, case_sensitive: bool = False, soft: bool = False
    ) -> Self:
        """That agent's output contains this text."""
        return self._add(
            "trace_tree",
            check="agent_output_contains",
            agent_id=agent_id,
            value=value,
            case_sensitive=case_sensitive,
            soft=soft,
        )

    def cross_agent_data_flow(self, from_agent: str, to_agent: str, field: str, *, soft: bool = False) -> Self:
        """The value of `field` in one agent's output is in the other's input."""
        return self._add(
            "trace_tree",
            check="cross_agent_data_flow",
            from_agent=from_agent,
            to_agent=to_agent,
            field=field,
            soft=soft,
        )

    def follows_transitions(self, transitions: Iterable[Sequence[str]], *, soft: bool = False) -> Self:
        """Every delegation is one of these (parent, child) pairs."""
        return self._add("trace_tree", check="follows_transitions", transitions=listed(transitions), soft=soft)

    def all_tools_called(self, tool_names: Iterable[str], *, soft: bool = False) -> Self:
        """Each of these was called by some agent."""
        return self._add("trace_tree", check="all_tools_called", tools=listed(tool_names), soft=soft)

    def aggregate_cost_under(self, max_cost: float, *, soft: bool = False) -> Self:
        """All the agents together cost at most this many US dollars."""
        return self._add("trace_tree", check="aggregate_cost", operator="lte", value=max_cost, soft=soft)

    def aggregate_tokens_under(self, max_tokens: int, *, soft: bool = False) -> Self:
        """All the agents together used at most this many tokens."""
        return self._add("trace_tree", check="aggregate_tokens", operator="lte", value=max_tokens, soft=soft)

    def aggregate_latency_under(self, max_ms: float, *, soft: bool = False) -> Self:
        """The agents' latencies add up to at most this many milliseconds."""
        return self._add("trace_tree", check="aggregate_latency", operator="lte", value=max_ms, soft=soft)

    def agent_ordered_before(self, agent_a: str, agent_b: str, *, soft: bool = False) -> Self:
        """The first agent's steps ended before the second's began. Steps need `agent_id` and timestamps."""
        return self._add("trace_tree", check="agent_ordered_before", agent_a=agent_a, agent_b=agent_b, soft=soft)

    def agents_overlap(self, agent_a: str, agent_b: str, *, soft: bool = False) -> Self:
        """The two agents ran at the same time. Steps need `agent_id` and timestamps."""
        return self._add("trace_tree", check="agents_overlap", agent_a=agent_a, agent_b=agent_b, soft=soft)

    def agent_wall_time_under(self, agent_id: str, max_ms: float, *, soft: bool = False) -> Self:
        """That agent's steps took less than this many milliseconds in all."""
        return self._add("trace_tree", check="agent_wall_time_under", agent_id=agent_id, max_ms=max_ms, soft=soft)

    def ordered_agents(self, groups: Iterable[Sequence[str]], *, soft: bool = False) -> Self:
        """Each group of agents ended before the next group began."""
        return self._add("trace_tree", check="ordered_agents", groups=listed(groups), soft=soft)
