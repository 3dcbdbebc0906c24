"""One span as an activity, by OpenTelemetry's GenAI conventions or by OpenInference's."""

import re
from contextlib import suppress
from math import isfinite
from typing import Any

import msgspec

from attestd.traces.activity import Activity, Kind, Spend
from attestd.traces.messages import Message, TranscriptError, arguments_of, read_messages, result_of
from attestd.traces.otlp.flattened import flattened_documents, flattened_messages
from attestd.traces.otlp.spans import Span, attributes_of
from attestd.wire.display import clip, did_you_mean
from attestd.wire.repair import decode_leniently
from attestd.wire.trace import ABSENT, StepError
from attestd.wire.values import FLOATS, as_text, raw

Attributes = dict[str, Any]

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
}
# Known to be no call themselves: OpenTelemetry's, OpenInference's, then those of Strands Agents.
_NO_CALLS = frozenset(
    {"create_agent", "invoke_workflow"}
    | {"chain", "reranker", "guardrail", "evaluator", "prompt"}
    | {"execute_event_loop_cycle", "invoke_graph", "invoke_swarm"}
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
# Not "stop": Gemini and Ollama say that after asking for a tool too, as does OpenAI after a forced call.
_PLAIN_ENDINGS = frozenset({"end_turn", "stop_sequence"})
# Google ADK adds this span to parallel calls, each of which has its own.
_NO_REAL_TOOL = "(merged tools)"
# pydantic-ai has the model deliver structured output by calling this.
_OUTPUT_TOOL = "final_result"


def activity_of(span: Span) -> Activity:
    """Raises ValueError."""
    found = {key: value for key, value in attributes_of(span.attributes).items() if value != _REDACTED}
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    activity = Activity(
        _kind(found, span),
        span.name.strip() or "span",
        started_ms=start // 1_000_000 if start else None,
        ended_ms=end // 1_000_000 if end else None,
        rank=start,
        error=_error(span, found),
        conversation_id=_text(found, "gen_ai.conversation.id", "session.id"),
        span_id=span.span_id,
        parent_span_id=span.parent_span_id,
    )
    if activity.kind in ("model", "embedding"):
        _read_model(activity, found, span)
    elif activity.kind == "tool":
        _read_tool(activity, found)
    elif activity.kind == "retrieval":
        _read_retrieval(activity, found)
    else:
        activity.doubt = _doubt(found) if activity.kind == "chain" else None
        _read_run(activity, found)
    return activity


def _stated_kinds(found: Attributes) -> list[str]:
    return [name.lower() for key in _KIND_KEYS if (name := _text(found, key))]


def _kind(found: Attributes, span: Span) -> Kind:
    for name in _stated_kinds(found):
        if name in _KINDS:
            return _KINDS[name]
    # A call must not go unseen because its span does not say, or has lost, what it is.
    if "gen_ai.tool.name" in found or span.name.startswith("execute_tool "):
        return "tool"
    return "model" if span.dropped_attributes_count and any(key.startswith("llm.") for key in found) else "chain"


def _doubt(found: Attributes) -> str | None:
    """Why a span that gives no step may have been a call all the same."""
    if (stated := _stated_kinds(found)) and _NO_CALLS.isdisjoint(stated):
        return f"the unknown operation {clip(stated[0], 60)!r}{did_you_mean(stated[0], _KINDS)}"
    key = tool_mark(found)
    return key and f"{clip(key, 60)} but not a tool's operation name"


def tool_mark(found: Attributes) -> str | None:
    """The attribute by which some convention says that this is a tool's span."""
    for key, value in found.items():
        if _IS_TOOL_KEY(key) or (key.endswith(_KIND_ENDINGS) and str(value).lower() in _TOOL_KINDS):
            return key
    return None


def _first(found: Attributes, *keys: str) -> Any:
    for key in keys:
        if (value := found.get(key)) is not None:
            return value
    return None


def _text(found: Attributes, *keys: str) -> str | None:
    value = _first(found, *keys)
    return None if value is None else as_text(value).strip() or None


def _amount(found: Attributes, *keys: str) -> float | None:
    value = _first(found, *keys)
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and isfinite(amount := float(value)) and amount >= 0:
            return amount
    return None


def _count(found: Attributes, *keys: str) -> int | None:
    amount = _amount(found, *keys)
    return None if amount is None else round(amount)


def _decoded(value: Any) -> Any:
    """An attribute holds JSON as text, or as a structured value."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return decode_leniently(FLOATS, value.encode())
    return value


def _error(span: Span, found: Attributes) -> StepError | None:
    if not (span.failed or found.get("error.type")):
        return None
    thrown = [attributes_of(event.attributes) for event in span.events or () if event.name == "exception"]
    details = (thrown[-1] if thrown else {}) | found
    message = (span.status and span.status.message) or _text(details, "exception.message")
    return StepError(_text(details, "error.type", "exception.type") or "error", message and clip(message))


def _spend(found: Attributes) -> Spend | None:
    spend = Spend(
        _count(found, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        _count(found, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        _count(found, "gen_ai.usage.total_tokens", "llm.token_count.total"),
        _amount(found, "gen_ai.usage.cost", "llm.cost.total", "operation.cost"),
    )
    return None if spend == Spend() else spend


def _messages(given: Any, role: str) -> list[Message] | None:
    """What cannot be read, such as JSON that a length limit cut short, counts as not recorded."""
    if isinstance(given, str):
        return None if given.lstrip().startswith(("[{", '{"')) else read_messages([{"role": role, "content": given}])
    with suppress(TranscriptError):
        return read_messages(given) or None
    return None


def _read_model(activity: Activity, found: Attributes, span: Span) -> None:
    names = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name")
    activity.model, activity.spend = _text(found, *names), _spend(found)
    if activity.kind == "embedding":
        if activity.spend and activity.spend.tokens is None:
            activity.spend.total_tokens = activity.spend.input_tokens
        return
    for event in span.events or ():  # where older conventions, and some libraries, keep the messages
        found = attributes_of(event.attributes) | found
    request = _decoded(_first(found, "gen_ai.input.messages", "gen_ai.prompt"))
    response = _decoded(_first(found, "gen_ai.output.messages", "gen_ai.completion"))
    # A message that is spread over many attributes may have lost any of them to the SDK's limit.
    if not span.dropped_attributes_count:
        request = request or flattened_messages(found, "llm.input_messages.", "gen_ai.prompt.")
        response = response or flattened_messages(found, "llm.output_messages.", "gen_ai.completion.")
    activity.prompt, activity.reply = _messages(request, "user"), _messages(response, "assistant")
    if request and response:
        activity.exchange = raw({"request": request, "response": response})
    reasons = _decoded(_first(found, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    reasons = reasons if isinstance(reasons, list) else [reasons]
    activity.stopped = bool(reasons) and all(str(reason) in _PLAIN_ENDINGS for reason in reasons)


def _read_tool(activity: Activity, found: Attributes) -> None:
    name = _text(found, "gen_ai.tool.name", "tool.name")
    # OpenInference names a span as its tool is named.
    if not (name or activity.name.startswith("execute_tool ") or "openinference.span.kind" in found):
        activity.doubt = "no tool name"
    activity.name = name or activity.name.removeprefix("execute_tool ")
    activity.call_id = _text(found, "gen_ai.tool.call.id", "tool.id", "tool_call.id")
    arguments = _first(found, "gen_ai.tool.call.arguments", "input.value")
    activity.args = ABSENT if arguments == "" else arguments_of(arguments)
    activity.result = result_of(_first(found, "gen_ai.tool.call.result", "output.value"))
    if activity.name == _NO_REAL_TOOL:
        activity.kind = "chain"


def _read_retrieval(activity: Activity, found: Attributes) -> None:
    query = _first(found, "gen_ai.retrieval.query.text", "input.value")
    documents = _decoded(found.get("gen_ai.retrieval.documents"))
    documents = flattened_documents(found) if documents is None else documents
    activity.args = ABSENT if query is None else raw({"query": query})
    activity.result = ABSENT if documents is None else raw({"documents": documents})


def _read_run(activity: Activity, found: Attributes) -> None:
    if activity.kind == "agent":
        activity.name = _text(found, "gen_ai.agent.name", "agent.name", "gen_ai.agent.id") or activity.name
        activity.name = activity.name.removeprefix("invoke_agent ")
        activity.spend = _spend(found)
    elif "openinference.span.kind" not in found and found.get("gen_ai.operation.name") != "invoke_workflow":
        return
    activity.prompt = _messages(_decoded(_first(found, "gen_ai.input.messages") or _words(found, "input")), "user")
    answer = _decoded(_first(found, "gen_ai.output.messages") or _words(found, "output"))
    activity.reply = _messages(answer, "assistant")
    if (final := _text(found, _OUTPUT_TOOL)) is not None:
        activity.reply = [Message("assistant", final)]
        activity.structured = result_of(final) if _decoded(final) is not final else ABSENT


def _words(found: Attributes, side: str) -> Any:
    """OpenInference's input or output, unless it is a framework's own state."""
    return None if found.get(f"{side}.mime_type") == "application/json" else found.get(f"{side}.value")


def drop_output_tool(agent: Activity, span: Span) -> None:
    """pydantic-ai's output tool is the agent's answer, and no call."""
    if not any(attribute.key == "pydantic_ai.all_messages" for attribute in span.attributes or ()):
        return
    for model in agent.children:
        for message in model.reply or () if model.kind == "model" else ():
            message.calls = [call for call in message.calls if not call.name.startswith(_OUTPUT_TOOL)]
