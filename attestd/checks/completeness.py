"""Whether a trace shows that it holds every call. What was not seen never counts as not having happened."""

from collections.abc import Iterator

from attestd.checks.base import Finding, no_evidence
from attestd.wire.trace import Gap, Trace

_NO_STEPS = Gap("the trace has no `steps`", "Record each call as a step; send `steps: []` if there really was none.")
_UNEXPLAINED = Gap(
    "the trace has metadata.tool_calls_recorded: false", "Record every call, or use an adapter that sees them all."
)


def own_gap(trace: Trace) -> Gap | None:
    """Why the trace may lack some of its own steps."""
    if (metadata := trace.metadata) is not None:
        if metadata.recording_gaps:
            return metadata.recording_gaps[0]
        if metadata.tool_calls_recorded is False:
            return _UNEXPLAINED
    return _NO_STEPS if trace.steps is None else None


def callees(trace: Trace) -> dict[int, str]:
    """The agent that each `agent_call` or hand-off calls, by the step's index."""
    handed_to = {handoff.step_index: handoff.to_agent for handoff in trace.handoffs or ()}
    steps = enumerate(trace.steps or ())
    return {index: step.name for index, step in steps if step.type == "agent_call"} | handed_to


def unrecorded_agents(trace: Trace) -> Iterator[tuple[int, str]]:
    """Each `agent_call`, and its agent, whose work is neither in a sub-trace nor in the later steps."""
    steps = trace.steps or []
    if calls := [(index, agent) for index, agent in callees(trace).items() if steps[index].sub_trace is None]:
        # An agent_call may carry the id of the agent that it calls, which shows none of that agent's work.
        last_step = {step.agent_id: index for index, step in enumerate(steps) if step.type != "agent_call"}
        last_step |= {h.from_agent: max(h.step_index, last_step.get(h.from_agent, -1)) for h in trace.handoffs or ()}
        yield from ((index, agent) for index, agent in calls if last_step.get(agent, -1) <= index)


def unrecorded_agent(agent: str) -> Gap:
    remedy = "Give the agent_call a sub_trace, as delegate() does, or put that agent's id on its later steps."
    return Gap(f"nothing shows what agent {agent} did when it was called", remedy)


def incomplete(gap: Gap, path: str) -> Finding:
    return no_evidence(f"the record may lack calls: {gap.cause}", gap.remedy, path)


def partial_text(trace: Trace, role: str) -> Finding | None:
    """Why a message of that role may have had more words than the trace shows."""
    for gap in (trace.metadata and trace.metadata.recording_gaps) or ():
        if gap.partial_message == role:
            return no_evidence(f"a message may have had more text: {gap.cause}", gap.remedy)
    return None
