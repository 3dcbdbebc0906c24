"""One span as an activity, by OpenTelemetry's GenAI conventions or by OpenInference's."""

import re
from typing import Any

from attestd.traces.activity import Activity, Kind
from attestd.traces.messages import Message, arguments_of, result_of, without_text_blocks
from attestd.traces.messages.form import first
from attestd.traces.otlp import ai_sdk
from attestd.traces.otlp.attributes import Attributes, decoded, text_of, unquoted
from attestd.traces.otlp.flattened import flattened_documents
from attestd.traces.otlp.functions import is_traced, read_call, read_exchange, traced_call
from attestd.traces.otlp.model_spans import AGENTS_SDK_GENAI, RAISE_LIMITS, messages_in, read_model, spend_in
from attestd.traces.otlp.spans import GAP_CAUSE, GAP_REMEDY, Span, attributes_of
from attestd.wire.display import clip, did_you_mean
from attestd.wire.trace import ABSENT, Gap, StepError
from attestd.wire.values import raw

# By gen_ai.operation.name, or by openinference.span.kind.
_KINDS: dict[str, Kind] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "llm": "model",
    "embeddings": "embedding",
    "embedding": "embedding",
    "execute_tool": "tool",
    "tool": "tool",
    "retrieval": "retrieval",
    "retriever": "retrieval",
    "invoke_agent": "agent",
    "agent": "agent",
    "agent_handoff": "handoff",
}
# These check the agent's work, perhaps with a model.
_ASIDES = frozenset({"guardrail", "guardrail_check", "evaluator"})
# Known to be no call themselves: OpenTelemetry's, OpenInference's, Strands Agents', the AI SDK's and OpenLLMetry's.
_NO_CALLS = _ASIDES.union(
    {"create_agent", "invoke_workflow", "plan", "create_memory_store", "delete_memory_store"},
    {f"{verb}_memory" for verb in ("create", "search", "update", "upsert", "delete")},
    # "unknown" is an instrumentor's own word for a span of none of its kinds, and tools are one of those.
    {"chain", "reranker", "prompt", "unknown"},
    {"execute_event_loop_cycle", "invoke_graph", "invoke_swarm"},
    {"agent_step", "rerank"},
    {"execute_task"},
)
_KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind")
# How other conventions mark a tool's span: tool.name or ai.toolCall.id; traceloop.span.kind = tool.
_IS_TOOL_KEY = re.compile(
    r"(?i)((gen_ai\.|ai\.|llm\.|mcp\.)?tool|([a-z_]+\.){0,3}(tool[._]?call|function_tool))[._]?(name|id|args|arguments)"
    r"|ai\.response\.toolCalls"
).fullmatch
_KIND_ENDINGS = ("span.kind", "span.type", "span_type", "spanType", "observation.type", "method.name", "msg_template")
_TOOL_KINDS = ("tool", '"tool"', "tools/call", "function: {name}")
_REDACTED = "__REDACTED__"
# OpenInference records a hand-off of the OpenAI Agents SDK as a tool with no name, in a span named so.
_HANDOFF = "handoff to "
_AGENT_NAMES = ("gen_ai.agent.name", "agent.name", "gen_ai.agent.id")
_NAME_THE_KIND = "Give it a known gen_ai.operation.name, and a tool's span gen_ai.tool.name too."
# Google ADK adds this span to parallel calls, each of which has its own.
_NO_REAL_TOOL = "(merged tools)"
# pydantic-ai has the model deliver structured output by calling this.
_OUTPUT_TOOL = "final_result"


def activity_of(span: Span) -> Activity:
    """Raises ValueError."""
    found = {key: value for key, value in attributes_of(span.attributes).items() if value != _REDACTED}
    found = ai_sdk.as_genai(found) | found
    if call := traced_call(found, span):
        named = {"tool": {"gen_ai.tool.name": call.name}, "agent": {"gen_ai.agent.name": call.name}}
        found = {"gen_ai.operation.name": call.operation} | named.get(call.operation, {}) | found
    elif "gen_ai.workflow.nodes" in found and found.get("gen_ai.provider.name") == "langgraph":
        found["gen_ai.operation.name"] = "invoke_workflow"  # OpenLLMetry gives the same graph a second span
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    activity = Activity(
        _kind(found, span),
        span.name.strip() or "span",
        started_ms=start // 1_000_000 if start else None,
        ended_ms=end // 1_000_000 if end else None,
        rank=start,
        error=_error(span, found),
        conversation_id=text_of(found, "gen_ai.conversation.id", "session.id"),
        span_id=span.span_id,
        parent_span_id=span.parent_span_id,
        source=span.library,
    )
    if call and activity.kind == "model":
        read_exchange(activity, call, found)
    if activity.kind in ("model", "embedding"):
        read_model(activity, found, span)
    elif activity.kind == "tool":
        _read_tool(activity, found)
    elif activity.kind == "retrieval":
        _read_retrieval(activity, found)
    elif activity.kind == "handoff":
        activity.name = text_of(found, "gen_ai.handoff.to_agent") or activity.name.removeprefix(_HANDOFF)
    else:
        activity.doubt = _doubt(found, span) if activity.kind == "chain" else None
        activity.aside = not _ASIDES.isdisjoint(_stated_kinds(found))
        _read_run(activity, found)
    if call:
        read_call(activity, call, found, span)
    activity.doubt = _stated_gap(found, span) or activity.doubt
    return activity


def _stated_gap(found: Attributes, span: Span) -> Gap | None:
    if cause := text_of(found, GAP_CAUSE):
        return Gap(clip(cause), clip(text_of(found, GAP_REMEDY) or ""))
    if "anthropic.session.id" in found:
        cause = f"span {span.span_id} is part of a session whose agent runs at Anthropic, where its calls have no spans"
        return Gap(cause, "Check the session's own messages.")
    return None


def _stated_kinds(found: Attributes) -> list[str]:
    return [name.lower() for key in _KIND_KEYS if (name := text_of(found, key))]


def _kind(found: Attributes, span: Span) -> Kind:
    if span.name.startswith(_HANDOFF) and _stated_kinds(found) == ["tool"] and "tool.name" not in found:
        return "handoff"
    for name in _stated_kinds(found):
        if name in _KINDS:
            return _KINDS[name]
    # A call must not go unseen because its span does not say, or has lost, what it is.
    if "gen_ai.tool.name" in found or span.name.startswith("execute_tool "):
        return "tool"
    return "model" if span.dropped_attributes_count and any(key.startswith("llm.") for key in found) else "chain"


def _doubt(found: Attributes, span: Span) -> Gap | None:
    """Why a span that gives no step may have been a call all the same."""
    stated = _stated_kinds(found)
    if stated and _NO_CALLS.isdisjoint(stated):
        what = f"the unknown operation {clip(stated[0], 60)!r}{did_you_mean(stated[0], _KINDS)}"
    elif key := tool_mark(found):
        what = f"{clip(key, 60)} but not a tool's operation name"
    elif span.dropped_attributes_count and not stated:
        return Gap(f"span {span.span_id} has lost attributes that may have said what it is", RAISE_LIMITS)
    else:
        return None
    return Gap(f"span {span.span_id} has {what}", _NAME_THE_KIND)


def tool_mark(found: Attributes) -> str | None:
    """The attribute by which some convention says that this is a tool's span."""
    for key, value in found.items():
        if _IS_TOOL_KEY(key) or (key.endswith(_KIND_ENDINGS) and str(value).lower() in _TOOL_KINDS):
            return key
    return None


def _error(span: Span, found: Attributes) -> StepError | None:
    if not (span.failed or found.get("error.type")):
        return None
    thrown = [attributes_of(event.attributes) for event in span.events or () if event.name == "exception"]
    details = (thrown[-1] if thrown else {}) | found
    message = (span.status and span.status.message) or text_of(details, "exception.message")
    return StepError(text_of(details, "error.type", "exception.type") or "error", message and clip(message))


def _read_tool(activity: Activity, found: Attributes) -> None:
    name = text_of(found, "gen_ai.tool.name", "tool.name")
    # OpenInference names a span as its tool is named.
    if not (name or activity.name.startswith("execute_tool ") or "openinference.span.kind" in found):
        activity.doubt = Gap(f"span {activity.span_id} has no tool name", _NAME_THE_KIND)
    activity.name = name or activity.name.removeprefix("execute_tool ")
    activity.call_id = text_of(found, "gen_ai.tool.call.id", "tool.id", "tool_call.id")
    arguments = first(found, "gen_ai.tool.call.arguments", "input.value")
    activity.args = ABSENT if arguments == "" else arguments_of(arguments)
    blocks = without_text_blocks(decoded(found.get("anthropic.tool_result.content")))
    result = first(found, "gen_ai.tool.call.result", "output.value")
    is_json = activity.source == ai_sdk.LIBRARY or "ai.operationId" in found
    activity.result = result_of(blocks if result is None else unquoted(result) if is_json else result)
    if activity.name == _NO_REAL_TOOL:
        activity.kind = "chain"


def _read_retrieval(activity: Activity, found: Attributes) -> None:
    query = first(found, "gen_ai.retrieval.query.text", "input.value")
    documents = decoded(found.get("gen_ai.retrieval.documents"))
    documents = flattened_documents(found) if documents is None else documents
    activity.args = ABSENT if query is None else raw({"query": query})
    activity.result = ABSENT if documents is None else raw({"documents": documents})


def _read_run(activity: Activity, found: Attributes) -> None:
    if activity.kind == "agent":
        activity.name = text_of(found, *_AGENT_NAMES) or activity.name
        activity.name = activity.name.removeprefix("invoke_agent ")
        activity.spend = spend_in(found)
    elif "openinference.span.kind" not in found and found.get("gen_ai.operation.name") != "invoke_workflow":
        return
    for side, role in (("input", "user"), ("output", "assistant")):
        given = decoded(found.get(f"gen_ai.{side}.messages") or _words(found, side))
        messages = messages_in(given, role, f"the {side} of span {activity.span_id}")
        # A run's input may be a framework's own state, and its model calls have the messages anyway.
        if messages and any(message.role != "unknown" for message in messages):
            setattr(activity, "prompt" if side == "input" else "reply", messages)
    if activity.source == AGENTS_SDK_GENAI:
        # It joins every prompt and every reply of the run, with the calls as text.
        activity.reply = None
        while activity.prompt and not (activity.prompt[-1].is_users and activity.prompt[-1].text):
            activity.prompt.pop()
    if (final := text_of(found, _OUTPUT_TOOL)) is not None:
        activity.reply = [Message("assistant", final)]
        activity.structured = result_of(final) if decoded(final) is not final else ABSENT


def _words(found: Attributes, side: str) -> Any:
    """OpenInference's input or output, unless it is a framework's own state."""
    return None if found.get(f"{side}.mime_type") == "application/json" else found.get(f"{side}.value")


def names_an_agent(span: Span) -> bool:
    return is_traced(span) or any(attribute.key in _AGENT_NAMES for attribute in span.attributes or ())


def drop_output_tool(agent: Activity, span: Span) -> None:
    """pydantic-ai's output tool is the agent's answer, and no call."""
    if not any(attribute.key == "pydantic_ai.all_messages" for attribute in span.attributes or ()):
        return
    for model in agent.children:
        for message in model.reply or () if model.kind == "model" else ():
            message.calls = [call for call in message.calls if not call.name.startswith(_OUTPUT_TOOL)]
