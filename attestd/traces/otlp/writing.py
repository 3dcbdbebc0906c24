"""A trace as OTLP/JSON spans in the GenAI conventions."""

import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from typing import Any

from msgspec import Raw

from attestd.traces.otlp.spans import write_attributes
from attestd.wire.trace import Step, Trace, TraceMetadata
from attestd.wire.values import as_text, payload

Members = dict[str, Any]


def spans_of(trace: Trace) -> list[Members]:
    """An agent span with a span for each step. Steps without times follow each other by a nanosecond."""
    name = trace.trace_id or ""
    trace_id = name if re.fullmatch("[0-9a-f]{32}", name) else sha256(name.encode()).hexdigest()[:32]
    return list(_Writer(trace_id).agent(trace, None, trace.agent_id or "agent", 0))


class _Writer:
    def __init__(self, trace_id: str) -> None:
        self._trace_id = trace_id
        self._numbers = count(1)

    def agent(self, trace: Trace, parent: str | None, name: str, start: int) -> Iterator[Members]:
        metadata, steps = trace.metadata or TraceMetadata(), trace.steps or []
        start = min((_nanos(step.started_at_ms) for step in steps if step.started_at_ms), default=start)
        attributes = {
            "gen_ai.agent.name": name,
            "gen_ai.conversation.id": trace.conversation_id,
            "gen_ai.input.messages": _message("user", trace.input),
            "gen_ai.output.messages": _message("assistant", trace.output),
            "gen_ai.usage.total_tokens": metadata.total_tokens,
            "gen_ai.usage.cost": metadata.cost_usd,
        }
        root = self._span("invoke_agent", f"invoke_agent {name}", parent, start, attributes)
        clock = end = start
        for step in steps:
            clock = max(clock + 1, _nanos(step.started_at_ms))
            for span in self._step(step, root["spanId"], clock):
                end = max(end, int(span["endTimeUnixNano"]))
                yield span
        yield root | {"endTimeUnixNano": str(max(end, start + _nanos(metadata.latency_ms)))}

    def _step(self, step: Step, parent: str, start: int) -> Iterator[Members]:
        if step.type == "agent_call":
            yield from self.agent(step.sub_trace or Trace(output=step.result), parent, step.name, start)
            return
        operation, attributes = _described(step)
        span = self._span(operation, step.name, parent, start, attributes | {"error.type": _error_type(step)})
        span["endTimeUnixNano"] = str(max(start, _nanos(step.ended_at_ms)))
        yield span | ({"status": {"code": 2, "message": step.error.message or ""}} if step.error else {})

    def _span(self, operation: str, name: str, parent: str | None, start: int, attributes: Members) -> Members:
        return {
            "traceId": self._trace_id,
            "spanId": f"{next(self._numbers):016x}",
            "parentSpanId": parent or "",
            "name": name,
            "startTimeUnixNano": str(start),
            "attributes": write_attributes({"gen_ai.operation.name": operation, **attributes}),
        }


def _described(step: Step) -> tuple[str, Members]:
    if step.type == "tool_call":
        return "execute_tool", {
            "gen_ai.tool.name": step.name,
            "gen_ai.tool.call.id": step.tool_call_id,
            "gen_ai.tool.call.arguments": _text(payload(step.args)),
            "gen_ai.tool.call.result": _text(payload(step.result)),
        }
    if step.type == "retrieval":
        return "retrieval", {
            "gen_ai.retrieval.query.text": _text(_member(step.args, "query")),
            "gen_ai.retrieval.documents": _text(_member(step.result, "documents")),
        }
    return "chat", {
        "gen_ai.request.model": _member(step.args, "model"),
        "gen_ai.usage.input_tokens": _member(step.result, "input_tokens"),
        "gen_ai.usage.output_tokens": _member(step.result, "output_tokens"),
    }


def _error_type(step: Step) -> str | None:
    return step.error.type or "error" if step.error else None


def _nanos(milliseconds: int | float | None) -> int:
    return round((milliseconds or 0) * 1_000_000)


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _member(sent: Raw, name: str) -> Any:
    value = payload(sent)
    return value.get(name) if isinstance(value, dict) else None


def _message(role: str, sent: Raw) -> str | None:
    text = _text(_member(sent, "message"))
    return None if text is None else as_text([{"role": role, "parts": [{"type": "text", "content": text}]}])
