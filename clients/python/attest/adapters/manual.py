"""For agents that record their own steps."""

from collections.abc import Callable
from contextlib import nullcontext

from attest._agent_run import AgentRun, running_agent
from attest._proto.traces import Trace
from attest.trace import TraceBuilder


class ManualAdapter:
    def __init__(self, agent_id: str | None = None) -> None:
        self._agent_id = agent_id

    def create_builder(self) -> TraceBuilder:
        return TraceBuilder(self._agent_id)

    def capture(self, builder_fn: Callable[[TraceBuilder], object]) -> Trace:
        """Calls the function with a new builder, and builds its trace.

        An agent that it calls nests in that trace or, if the capture is itself inside an agent, in that agent's.
        """
        run = None if running_agent() else AgentRun(self._agent_id, needs_steps=False)
        with run.running() if run else nullcontext(self.create_builder()) as builder:
            builder_fn(builder)
            return builder.build()
