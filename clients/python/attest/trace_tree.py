"""A trace together with the traces of the agents that it delegated to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from attest._proto.traces import Step, Trace


@dataclass
class TraceTree:
    """Every listing is depth first and includes the root."""

    root: Trace

    def flatten(self) -> list[Trace]:
        return [trace for trace, _, _ in _walk(self.root)]

    def find_agent(self, agent_id: str) -> Trace | None:
        """The first trace of this agent."""
        return next((trace for trace in self.flatten() if trace.agent_id == agent_id), None)

    def all_tool_calls(self) -> list[Step]:
        return [step for trace in self.flatten() for step in trace.steps if step.type == "tool_call"]

    @property
    def agents(self) -> list[str]:
        return [trace.agent_id for trace in self.flatten() if trace.agent_id is not None]

    @property
    def depth(self) -> int:
        """0 when nothing was delegated."""
        return max(depth for _, _, depth in _walk(self.root))

    @property
    def delegations(self) -> list[tuple[str, str]]:
        """(parent, child) pairs of agent ids. A missing id is ""."""
        return [(parent.agent_id or "", child.agent_id or "") for child, parent, _ in _walk(self.root) if parent]

    @property
    def aggregate_tokens(self) -> int | float:
        return sum(self._figures("total_tokens"), 0)

    @property
    def aggregate_cost(self) -> float:
        return sum(map(float, self._figures("cost_usd")), 0.0)

    @property
    def aggregate_latency(self) -> int | float:
        return sum(self._figures("latency_ms"), 0)

    def _figures(self, name: str) -> list[Any]:
        """A figure that is negative or not finite counts as not recorded."""
        figures = (getattr(trace.metadata, name, None) or 0 for trace in self.flatten())
        return [figure for figure in figures if 0 <= figure < math.inf]


def _walk(trace: Trace, parent: Trace | None = None, depth: int = 0) -> Iterator[tuple[Trace, Trace | None, int]]:
    yield trace, parent, depth
    for step in trace.steps:
        if step.sub_trace is not None:
            yield from _walk(step.sub_trace, trace, depth + 1)
