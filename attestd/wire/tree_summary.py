"""The answer to `validate_trace_tree`: whether the delegations form a sound tree, and its totals."""

from collections.abc import Iterator

from attestd.wire.display import clip
from attestd.wire.limits import MAX_STEPS, MAX_SUB_TRACE_DEPTH
from attestd.wire.messages import TreeResult
from attestd.wire.trace import Node, Trace, walk


def summarize_tree(root: Trace) -> TreeResult:
    nodes = walk(root)
    agent_ids = [node.trace.agent_id for node in nodes if node.trace.agent_id]
    problem = next(_problems(nodes), None)

    def total(figure: str) -> int | float:
        return sum(getattr(node.trace.metadata, figure, None) or 0 for node in nodes)

    return TreeResult(
        valid=problem is None,
        errors=[clip(problem)] if problem else [],
        depth=max(node.depth for node in nodes),
        agent_ids=agent_ids,
        agent_count=len(agent_ids),
        aggregate_tokens=total("total_tokens"),
        aggregate_cost_usd=total("cost_usd"),
        aggregate_latency_ms=total("latency_ms"),
    )


def _problems(nodes: list[Node]) -> Iterator[str]:
    seen = set()
    for node in nodes:
        trace, steps = node.trace, node.trace.steps or ()
        if node.depth > MAX_SUB_TRACE_DEPTH:
            yield f"trace nesting depth {node.depth} exceeds maximum {MAX_SUB_TRACE_DEPTH}"
        if len(steps) > MAX_STEPS:
            yield f"trace exceeds max steps: {node.path}steps has {len(steps)} > {MAX_STEPS}"
        if trace.trace_id in seen:
            yield f"duplicate trace_id {trace.trace_id!r} at {node.path}trace_id"
        seen.add(trace.trace_id)
        if node.parent is not None and trace.parent_trace_id not in (None, node.parent.trace_id):
            yield f"{node.path}parent_trace_id is {trace.parent_trace_id!r}, but the parent is {node.parent.trace_id!r}"
        for index, step in enumerate(steps):
            if step.type == "agent_call" and step.sub_trace is None:
                yield f"agent_call {node.path}steps[{index}] has no sub_trace"
