"""Hands part of a task to another agent, whose trace nests in the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager

from attest._context import active_builder, using
from attest._proto.traces import Step
from attest.trace import TraceBuilder

__tracebackhide__ = True


@contextmanager
def delegate(agent_id: str) -> Iterator[TraceBuilder]:
    """Yields the other agent's builder, which must set an output. If the block raises, nothing is recorded."""
    parent = active_builder.get()
    if parent is None:
        raise RuntimeError("delegate() must be used inside a running agent: an @agent function or Agent.run()")
    child = TraceBuilder(agent_id).set_parent_trace_id(parent.trace_id)
    parent._delegates_at_work.add(child)
    try:
        with using(active_builder, child):
            yield child
    finally:
        parent._delegates_at_work.remove(child)
    trace = child.build()
    parent.add_step(Step("agent_call", agent_id, result=trace.output, sub_trace=trace))
