"""LangChain's and LangGraph's callback events, from Python or JavaScript, as a trace.

A client sends one event for each callback, as plain JSON. An event that starts a run becomes an activity inside
its parent's, and the event that ends the run fills that activity in.
"""

from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from attestd.traces.activity import Activity, Kind, Spend, read_or_gap
from attestd.traces.assembly import assemble
from attestd.traces.messages import (
    Message,
    TranscriptError,
    arguments_of,
    read_messages,
    result_of,
    without_text_blocks,
)
from attestd.traces.messages.form import first
from attestd.wire.display import clip
from attestd.wire.trace import StepError, Trace
from attestd.wire.values import as_text, payload, raw

_COMMAND_MEMBERS = {"update", "goto", "graph", "resume", "lg_name", "lc_direct_tool_output"}
# LangGraph raises this to pass control to another agent, and the tool has not failed.
_HAND_OFF = "ParentCommand"


class Event(Struct, forbid_unknown_fields=True):
    # The kind of run that starts, or how a run ends.
    event: Literal["chain", "model", "tool", "retrieval", "end", "error"]
    id: str
    parent_id: str | None = None
    time_ms: int | float | None = None
    name: str | None = None
    metadata: dict[str, Any] | None = None
    # The callback's input or output. An error's is {"type": ..., "message": ...}.
    data: Any = None
    call_id: str | None = None


def trace_from_events(events: list[Event], trace_id: str) -> Trace:
    """Raises ValueError."""
    roots: list[Activity] = []
    runs: dict[str | None, Activity] = {}
    for rank, event in enumerate(events):
        if event.event != "end" and event.event != "error":
            parent = runs.get(event.parent_id)
            runs[event.id] = activity = _start(event.event, event, rank, is_root=parent is None)
            if parent and parent.kind == "tool" and activity.kind == "chain" and activity.agent_id != parent.agent_id:
                activity.kind, activity.name = "agent", activity.agent_id or activity.name
            (parent.children if parent else roots).append(activity)
        elif started := runs.get(event.id):
            started.ended_ms = event.time_ms
            (_end if event.event == "end" else _fail)(started, event.data)
    return assemble(roots, trace_id)


def _start(kind: Kind, event: Event, rank: int, is_root: bool) -> Activity:
    metadata, data = event.metadata or {}, event.data
    activity = Activity(kind, event.name or kind, event.time_ms, rank=rank, call_id=event.call_id)
    activity.agent_id = _text(metadata.get("lc_agent_name"))
    if kind == "model":
        activity.model = _text(metadata.get("ls_model_name")) or event.name
        activity.name = activity.model or "llm"
        activity.prompt = read_or_gap([_chat_message(each) for each in _listed(data)], "a model's prompt")
    elif kind == "tool":
        given = payload(result_of(data))
        activity.args = arguments_of(given if isinstance(given, dict) else {"input": data})
    elif kind == "retrieval":
        activity.args = raw({"query": data})
    elif is_root:
        # Even with no words to show, as when a graph resumes, this is one run.
        activity.prompt = question_in(data) or [Message("system")]
        activity.conversation_id = _text(metadata.get("thread_id"))
    return activity


def _end(activity: Activity, data: Any) -> None:
    if activity.kind == "model":
        _end_model(activity, _object(data))
    elif activity.kind == "tool":
        content, failed, call_id = tool_outcome(data)
        activity.result = raw(_tool_result(content, failed))
        activity.call_id = activity.call_id or call_id
        activity.error = StepError("tool_error", clip(as_text(content))) if failed else None
    elif activity.kind == "retrieval":
        documents = map(_object, _listed(data))
        found = [{"text": first(d, "page_content", "pageContent"), "metadata": d.get("metadata")} for d in documents]
        activity.result = raw({"documents": found})
    elif activity.prompt:
        activity.reply = answer_in(data)
        if (structured := first(_object(data), "structured_response", "structuredResponse")) is not None:
            activity.structured = raw(structured)


def tool_outcome(data: Any) -> tuple[Any, bool, str | None]:
    """The result in what a tool returned, whether it failed, and the id of its call."""
    message, content = _object(data), data
    if "update" in message and message.keys() <= _COMMAND_MEMBERS and isinstance(message["update"], dict):
        # Of a LangGraph Command, only the tool's message is a result. The rest may be the agent's own words.
        sent = map(_object, _listed(message["update"].get("messages")))
        message, content = ([{}, *(each for each in sent if each.get("tool_call_id") is not None)])[-1], None
    if message.get("tool_call_id") is None:
        return content, False, None
    return message.get("content"), message.get("status") == "error", _text(message["tool_call_id"])


def _end_model(model: Activity, result: dict[str, Any]) -> None:
    choices = [_object(choice) for choices in _listed(result.get("generations")) for choice in _listed(choices)]
    messages = [choice.get("message") or {"role": "assistant", "content": choice.get("text")} for choice in choices]
    if messages:
        reply, *others = map(_chat_message, messages)
        # The first choice is the answer, but the program may have run the calls of any.
        others = [other | {"content": None} for other in others if other.get("tool_calls")]
        model.reply = read_or_gap([reply, *others], "a model's reply")
    message = _object(messages[0]) if messages else {}
    overall = first(_object(first(result, "llm_output", "llmOutput")), "token_usage", "tokenUsage")
    model.model = model.model or _text(_object(message.get("response_metadata")).get("model_name"))
    model.spend = Spend.of(model.model, message.get("usage_metadata") or overall, model.reply)


def _fail(activity: Activity, data: Any) -> None:
    kind, message = _text(_object(data).get("type")) or "error", _text(_object(data).get("message")) or ""
    if kind != _HAND_OFF:
        activity.error = StepError(kind, clip(message))
        if activity.kind == "tool":
            activity.result = raw(_tool_result(message, failed=True))


def _tool_result(content: Any, failed: bool) -> dict[str, Any]:
    return {"error" if failed else "output": payload(result_of(without_text_blocks(content)))}


def _chat_message(given: Any) -> Any:
    """A tool's message gets the same result as its callback, so that the two are seen to be one."""
    message = {"role": "user", "content": given} if isinstance(given, str) else given
    if _object(message).get("tool_call_id") is None:
        return message
    result = _tool_result(message.get("content"), failed := message.get("status") == "error")
    return {"role": "tool", "tool_call_id": message["tool_call_id"], "content": result, "is_error": failed}


def question_in(inputs: Any) -> list[Message] | None:
    """A graph's state need not hold messages at all."""
    if isinstance(inputs, dict) and not _is_message(inputs):
        inputs = next((inputs[key] for key in ("input", "messages", "query", "question") if inputs.get(key)), None)
    with suppress(TranscriptError):
        messages = read_messages([_chat_message(each) for each in _listed(inputs)], "the run's input")
        return messages if any(message.role != "unknown" for message in messages) else None
    return None


def answer_in(outputs: Any) -> list[Message] | None:
    if isinstance(outputs, dict) and not _is_message(outputs):
        outputs = _last_message(outputs) or first(outputs, "output", "result", "text", "answer")
    if isinstance(outputs, str):
        return [Message("assistant", outputs)]
    return read_or_gap([_chat_message(outputs)], "the run's output") if _is_message(outputs) else None


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "content" in value and ("type" in value or "role" in value)


def _last_message(state: Any) -> dict[str, Any] | None:
    messages = _listed(_object(state).get("messages"))
    return messages[-1] if messages and isinstance(messages[-1], dict) else None


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)
