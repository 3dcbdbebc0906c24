"""The result of an agent framework's finished run as a trace. Both clients' result adapters end here."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from attestd.traces.bills import Bill, add_totals
from attestd.traces.messages import Message, read_messages
from attestd.traces.messages.form import CUT_OFF, WATCH_REMEDY, Members, list_in, object_in
from attestd.traces.states import trace_from_run_state
from attestd.traces.transcript import read_transcript, trace_from_read
from attestd.wire.trace import Gap, Trace, TraceMetadata, mark_incomplete
from attestd.wire.values import payload, raw

Framework = Literal["openai-agents", "pydantic-ai", "ai-sdk"]


class FinishedRun(Struct, forbid_unknown_fields=True):
    """What an adapter took out of a result, as JSON values. Each framework's reader says what `result` holds."""

    framework: Framework
    result: Members
    # What the framework gave the program in the end, which may be a tool's result.
    output: Any = None
    error_pattern: str | None = None
    cost_usd: int | float | None = None
    latency_ms: int | float | None = None
    trace_id: str | None = None


def trace_from_result(run: FinishedRun) -> Trace:
    """Raises ValueError."""
    trace = _READERS[run.framework](run)
    if run.output is not None:
        member = "message" if isinstance(run.output, str) else "structured"
        trace.output = raw(payload(trace.output) | {member: run.output})
    metadata = trace.metadata = trace.metadata or TraceMetadata()
    metadata.cost_usd = metadata.cost_usd if run.cost_usd is None else run.cost_usd
    metadata.latency_ms = run.latency_ms
    return trace


def _openai_agents(run: FinishedRun) -> Trace:
    """{"state": a RunState, "models": {agent: model}}"""
    state, models = object_in(run.result.get("state")), object_in(run.result.get("models"))
    return trace_from_run_state(state, run.trace_id, run.error_pattern, models)


def _pydantic_ai(run: FinishedRun) -> Trace:
    """{"history": [message], "messages": [message], "usage": the run's}"""
    history, new = list_in(run.result.get("history")), list_in(run.result.get("messages"))
    earlier, messages = read_messages(history), read_messages(new, is_reply=bool(history), start=len(history))
    trace = trace_from_read(earlier + messages, run.trace_id, run.error_pattern)
    bills = [Bill.of(message.model, message.usage, [message]) for message in messages if message.role == "assistant"]
    add_totals(trace, bills, run.result.get("usage"))
    return trace


def _ai_sdk(run: FinishedRun) -> Trace:
    """{"input": a prompt or messages, "opening": [message], "steps": [step]}

    `opening` has the results of calls that an earlier run left waiting for approval.
    """
    sent, steps = run.result.get("input"), [object_in(step) for step in list_in(run.result.get("steps"))]
    if sent:
        messages = read_transcript([{"role": "user", "content": sent}] if isinstance(sent, str) else sent)
    else:
        cause = "the adapter got a result without the prompt or the messages that were sent for it"
        messages = [Message("unknown", gaps=[Gap(cause, "Pass them as `inputMessages`.")])]
    messages += read_messages(list_in(run.result.get("opening")), "response.messages")
    bills = []
    for number, step in enumerate(steps):
        reply = read_messages(_step_messages(step), f"steps[{number}]", is_reply=True)
        reply[0].bill(step.get("model"), step.get("usage"))
        reply[0].gaps += [CUT_OFF] * (step.get("finishReason") in ("length", "error"))
        bills.append(Bill.of(step.get("model"), step.get("usage"), reply[:1]))
        messages += reply
    trace = trace_from_read(messages, run.trace_id, run.error_pattern)
    add_totals(trace, bills)
    if steps and steps[0].get("continues"):
        mark_incomplete(trace, Gap("the run continues a conversation that the provider keeps", WATCH_REMEDY))
    return trace


def _step_messages(step: Members) -> list[Members]:
    """A step's content has each result as the tool returned it, among the parts of the reply."""
    said: list[Members] = []
    results: list[Members] = []
    for part in map(object_in, list_in(step.get("content"))):
        if part.get("type") == "tool-result":
            output = {"type": "json", "value": part.get("output")}
        elif part.get("type") == "tool-error":
            error = part.get("error")
            output = {"type": "error-json", "value": error.get("message", error) if isinstance(error, dict) else error}
        else:
            said.append(part)
            continue
        result = {"type": "tool-result", "toolCallId": part.get("toolCallId"), "output": output}
        (said if part.get("providerExecuted") else results).append(result)
    return [{"role": "assistant", "content": said}, *[{"role": "tool", "content": results}] * bool(results)]


_READERS: dict[Framework, Callable[[FinishedRun], Trace]] = {
    "openai-agents": _openai_agents,
    "pydantic-ai": _pydantic_ai,
    "ai-sdk": _ai_sdk,
}
