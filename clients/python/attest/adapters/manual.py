"""For agents that record their own steps."""

from collections.abc import Callable

from attest._proto.traces import Trace
from attest.trace import TraceBuilder


class ManualAdapter:
    def __init__(self, agent_id: str | None = None) -> None:
        self._agent_id = agent_id

    def create_builder(self) -> TraceBuilder:
        return TraceBuilder(self._agent_id)

    def capture(self, builder_fn: Callable[[TraceBuilder], object]) -> Trace:
        """Calls the function with a new builder, and builds its trace."""
        builder = self.create_builder()
        builder_fn(builder)
        return builder.build()
