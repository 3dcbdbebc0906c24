"""Hands part of a task to another agent, whose trace nests in the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager

from attest._agent_run import AgentRun, running_agent
from attest.trace import TraceBuilder

__tracebackhide__ = True


@contextmanager
def delegate(agent_id: str) -> Iterator[TraceBuilder]:
    """Yields the builder of the sub-agent `agent_id`, which must set an output.

    If the block raises, its calls are kept, and its step carries the error.
    """
    if running_agent() is None:
        raise RuntimeError(
            "delegate() must be used inside a running agent: an @agent function or Agent.run(). "
            "A thread must be started with asyncio.to_thread or contextvars.copy_context().run"
        )
    with AgentRun(agent_id).running() as child:
        yield child
        child.build()  # raises if it has no output
