"""Langfuse's observations, alone, in pages or under their trace. Each becomes the span that its SDK would have sent."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.tracing import Members, Time, checked, first_item, gap, json_text, span, split_with
from attestd.traces.messages.form import first
from attestd.traces.messages.unknown import snake_case
from attestd.traces.otlp.attributes import decoded
from attestd.traces.records import Shape


class _Observation(Struct):
    id: str
    trace_id: str
    type: str
    name: str | None = None
    parent_observation_id: str | None = None
    is_root_observation: bool | None = None
    start_time: Time = None
    end_time: Time = None
    level: str | None = None
    status_message: str | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None


def _recognises(shape: Shape) -> bool:
    return any(
        _is_observation(each) or _is_observation(first_item(each, "observations")) or _is_trace(each)
        for each in (shape, first_item(shape, "data"))
    )


def _is_trace(shape: Shape) -> bool:
    return "observations" in shape and ("htmlPath" in shape or "html_path" in shape)


def _is_observation(shape: Shape) -> bool:
    return {"id", "type", "traceId", "startTime"} <= shape.keys() or (
        {"id", "type", "trace_id", "start_time", "parent_observation_id"} <= shape.keys()
    )


def _spans(value: Members) -> Iterator[Members]:
    for item in checked(value.get("data", [value]), list[Members]):
        observations = checked(item.get("observations", [item]), list[Any])
        if not observations or isinstance(observations[0], str):
            raise ValueError("a trace does not hold its observations; export the observations, or each trace by its id")
        trace = checked(item.get("trace", item), Members) if "observations" in item else {}
        spans = [_span(each, trace) for each in checked(observations, list[Members])]
        tops = [each for each in spans if not each["parentSpanId"]]
        # Older SDKs keep the run's input and output on the trace, and give it no observation.
        if trace.get("output") is not None and len(tops) > 1:
            times = [each[key] for each in spans for key in ("startTimeUnixNano", "endTimeUnixNano")]
            own = {"id": "trace", "trace_id": spans[0]["traceId"], "type": "span"}
            kept = {name: trace.get(name) for name in ("name", "input", "output")}
            spans.append(_span(own | kept | {"start_time": min(times), "end_time": max(times)}, trace))
            for top in tops:
                top["parentSpanId"] = "trace"
        yield from spans


def _span(given: Members, trace: Members) -> Members:
    members = {snake_case(name): value for name, value in given.items()}
    observation = checked(members, _Observation)
    metadata = found if isinstance(found := decoded(observation.metadata), dict) else {}
    # Of a span that came from another library, Langfuse keeps the other attributes here.
    original = found if isinstance(found := decoded(metadata.get("attributes")), dict) else {}
    own = {
        "type": observation.type.lower(),
        "input": json_text(observation.input),
        "output": json_text(observation.output),
        "model.name": first(members, "model", "provided_model_name"),
        "usage_details": json_text(members.get("usage_details") or members.get("usage")),
        "cost_details": json_text(
            members.get("cost_details") or {"total": first(members, "total_cost", "calculated_total_cost")}
        ),
    }
    own |= {f"metadata.{name}": json_text(value) for name, value in metadata.items() if name != "attributes"}
    attributes = {name: json_text(value) for name, value in original.items()}
    attributes |= {f"langfuse.observation.{name}": value for name, value in own.items()}
    attributes["session.id"] = members.get("session_id") or first(trace, "sessionId", "session_id")
    if observation.end_time is None and own["type"] != "event":
        attributes |= gap(f"observation {observation.id} has not ended", "Export the trace after its run has ended.")
    return span(
        (observation.trace_id, observation.id, observation.parent_observation_id),
        observation.name,
        (observation.start_time, observation.end_time or observation.start_time),
        attributes,
        error=observation.status_message or "" if observation.level == "ERROR" else None,
        library=str(scope.get("name")) if isinstance(scope := decoded(metadata.get("scope")), dict) else "",
        is_root=bool(observation.is_root_observation),
    )


def _has_next_page(page: Members) -> bool:
    meta = checked(page.get("meta") or {}, Members)
    pages = checked(first(meta, "totalPages", "total_pages") or 0, int)
    return bool(meta.get("cursor")) or checked(meta.get("page") or pages, int) < pages


FORMAT = FileFormat("langfuse", "a Langfuse export", _recognises, split=split_with(_spans, _has_next_page))
"""Langfuse's observations, pages of them from its API, or a trace with its observations.

A `GENERATION` becomes a model call, a `TOOL` a tool call, and an `AGENT` inside a tool that call's sub-agent. The cost
is Langfuse's own figure, or else the list price. The run is incomplete if an observation has not ended, or if the last
page points to a further one.

Tested on real files from SDK 5.4 and its API types, without a server. A trace with its observations is read from its
documented shape only.
"""
