"""Langfuse, LangSmith and OpenLLMetry trace a function by saving whatever it took and returned.

`traced_call` takes those values out of a span's attributes, and says which kind of activity the span is. `read_call`
then finds the messages, arguments or result in them: in a provider's request and response, or in LangChain's objects.
"""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from attestd.traces.activity import Activity, Spend, read_or_gap
from attestd.traces.langchain import answer_in, question_in, tool_outcome
from attestd.traces.messages import Message, TranscriptError, arguments_of, result_of, without_text_blocks
from attestd.traces.messages.form import CUT_OFF, first
from attestd.traces.otlp.attributes import Attributes, amount_of, count_of, decoded, text_of, unquoted
from attestd.traces.otlp.model_spans import hosted_calls_left_out, messages_in
from attestd.traces.otlp.spans import Span
from attestd.traces.responses import Reply, read_response
from attestd.wire.display import clip
from attestd.wire.trace import StepError
from attestd.wire.values import as_text, payload, raw

# The tools' own words for a kind, where the conventions have another.
_OPERATIONS = {"generation": "chat", **dict.fromkeys(["span", "event", "parser", "task", "workflow"], "chain")}
_KIND_KEYS = ("langfuse.observation.type", "langsmith.span.kind", "traceloop.span.kind")
_CUT_OFF = ("length", "max_tokens")
_CONTINUES = ("previous_response_id", "conversation", "previous_message_id")


class TracedCall(Struct):
    operation: str
    name: str
    input: Any
    output: Any
    metadata: Attributes


def traced_call(found: Attributes, span: Span) -> TracedCall | None:
    """Removes the attributes that would be misread under the GenAI conventions."""
    if kind := text_of(found, "langfuse.observation.type"):
        own = _under(found, "langfuse.observation.")
        call = TracedCall(kind, span.name, own.get("input"), own.get("output"), _under(own, "metadata."))
        # Langfuse calls any part of a LangChain program an agent if it has that word in its name.
        if kind == "agent" and ("langgraph_node" in call.metadata or ":step:" in str(call.metadata.get("tags"))):
            call.operation = "chain"
    elif kind := text_of(found, "langsmith.span.kind"):
        values = found.pop("gen_ai.prompt", None), found.pop("gen_ai.completion", None)
        found.pop("gen_ai.operation.name", None)
        # Values that the user has hidden are sent as empty objects.
        given, returned = (decoded(value) or None for value in values)
        call = TracedCall(kind, span.name, given, returned, _under(found, "langsmith.metadata."))
    elif (kind := text_of(found, "traceloop.span.kind")) and (name := text_of(found, "traceloop.entity.name")):
        call = TracedCall(kind, name, found.get("traceloop.entity.input"), found.get("traceloop.entity.output"), {})
        _unwrap_callback(call)
    else:
        return None
    call.operation = _OPERATIONS.get(call.operation.lower(), call.operation)
    call.input, call.output = decoded(unquoted(call.input)), decoded(unquoted(call.output))
    return call


def _under(found: Attributes, prefix: str) -> Attributes:
    return {key.removeprefix(prefix): unquoted(value) for key, value in found.items() if key.startswith(prefix)}


def _unwrap_callback(call: TracedCall) -> None:
    """OpenLLMetry saves all the arguments of a LangChain callback."""
    given, returned = _object(decoded(call.input)), _object(decoded(call.output))
    if {"tags", "metadata", "kwargs"} <= given.keys():
        call.metadata = _object(given["metadata"]) | {"tool_call_id": _object(given["kwargs"]).get("tool_call_id")}
        call.input = first(given, "inputs", "input_str")
        call.output = first(returned, "output", "outputs") if "kwargs" in returned else call.output


def read_exchange(model: Activity, call: TracedCall, found: Attributes) -> None:
    """Before the span's other attributes are read, so that their rules for hosted tools apply to these messages."""
    model.prompt = _prompt(call.input, f"the prompt of span {model.span_id}")
    model.reply = _reply(_returned(call.output), f"the reply of span {model.span_id}")
    found.setdefault("gen_ai.tool.definitions", _object(call.input).get("tools"))
    found.setdefault("gen_ai.provider.name", call.metadata.get("ls_provider"))


def read_call(activity: Activity, call: TracedCall, found: Attributes, span: Span) -> None:
    activity.agent_id = text_of(call.metadata, "lc_agent_name")
    if activity.kind in ("model", "embedding"):
        _read_model(activity, call, found)
    elif activity.kind == "tool":
        _read_tool(activity, call)
    elif activity.kind == "retrieval":
        activity.args = activity.args or arguments_of(_arguments(call.input, "query"))
        activity.result = activity.result or result_of(_returned(call.output))
    elif activity.kind == "agent" or (not activity.aside and (span.parent_is_remote or not span.parent_span_id)):
        # An argument without a name need not be the user's words.
        given = call.input.get("kwargs", call.input) if isinstance(call.input, dict) else call.input
        activity.prompt = activity.prompt or question_in(_plain(given)) or [Message("system")]
        activity.reply = activity.reply or answer_in(_plain(_returned(call.output)))


def is_traced(span: Span) -> bool:
    return any(each.key in _KIND_KEYS for each in span.attributes or ())


def mark_agents(tool: Activity) -> None:
    """A LangChain agent shows only by its name, which every span inside it carries."""
    for child in tool.children:
        if child.kind == "chain" and child.agent_id and child.agent_id != tool.agent_id:
            child.kind, child.name = "agent", child.agent_id


def _read_tool(tool: Activity, call: TracedCall) -> None:
    if call.input is not None:
        tool.args = arguments_of(_arguments(call.input, "input"))
    content, failed, call_id = tool_outcome(_plain(_returned(call.output)))
    if call.output is not None:
        tool.result = result_of(without_text_blocks(content))
    tool.call_id = tool.call_id or call_id or text_of(call.metadata, "tool_call_id")
    tool.error = tool.error or (StepError("tool_error", clip(as_text(content))) if failed else None)


def _arguments(given: Any, lone_name: str) -> Any:
    """None if they were passed by position. The model's request then supplies them, with their names."""
    if isinstance(given, dict) and given.keys() == {"args", "kwargs"}:
        return None if given["args"] else given["kwargs"]
    text = given["input"] if isinstance(given, dict) and given.keys() == {"input"} else given
    if isinstance(text, str) and isinstance(spelt := payload(result_of(text)), dict):
        return spelt
    return given if given is None or isinstance(given, dict) else {lone_name: given}


def _returned(output: Any) -> Any:
    """LangSmith puts a value that is no object into one."""
    is_wrapped = isinstance(output, dict) and output.keys() in ({"output"}, {"outputs"})
    return first(output, "output", "outputs") if is_wrapped else output


def _plain(value: Any) -> Any:
    """Without the wrapper that LangChain's serialiser puts around a message, alone or in a state."""
    if not isinstance(value, dict):
        return value
    if value.get("type") == "constructor" and "lc" in value:
        return {"type": next(reversed(_list(value.get("id"))), None)} | _object(value.get("kwargs"))
    if isinstance(value.get("messages"), list):
        return value | {"messages": [*map(_plain, value["messages"])]}
    return value | {"update": _plain(value["update"])} if "update" in value else value


def _read_model(model: Activity, call: TracedCall, found: Attributes) -> None:
    request, body = _object(call.input), _object(_returned(call.output))
    model.model = model.model or text_of(found, "langfuse.observation.model.name")
    model.model = model.model or text_of(call.metadata, "ls_model_name") or text_of(request, "model")
    if model.kind == "model":
        if call.input and call.output and not model.exchange:
            model.exchange = raw({"request": call.input, "response": call.output})
        model.response_id = model.response_id or text_of(body, "id")
        thread = _object(request.get("thread"))
        model.continues = model.continues or text_of(request | thread, *_CONTINUES)
        offers_hosted = any(_object(tool).get("type") not in (None, "custom") for tool in _list(request.get("tools")))
        if model.reply and offers_hosted and body.get("stop_reason") and body.get("tool_calls"):
            # LangSmith rewrites a reply of Claude's that calls a function, and keeps only such calls and the text.
            model.reply[-1].gaps.append(hosted_calls_left_out(model.span_id))
    model.spend = _spend(model, call, found)


def _prompt(given: Any, name: str) -> list[Message] | None:
    if isinstance(given, dict) and "role" not in given:
        given = first(_object(given.get("kwargs")) or given, "messages", "input", "contents", "prompts", "prompt")
    # LangChain sends a batch of one prompt.
    if isinstance(given, list) and len(given) == 1 and not isinstance(given[0], dict):
        given = given[0]
    if isinstance(given, list):
        given = [each for each in given if not _is_offered_tool(each)]
    return messages_in([given] if isinstance(given, dict) else given, "user", name)


def _is_offered_tool(message: Any) -> bool:
    """Langfuse lists a LangChain model's tools among its messages."""
    members = _object(message)
    return members.keys() == {"role", "content"} and members["role"] == "tool" and isinstance(members["content"], dict)


def _reply(given: Any, name: str) -> list[Message] | None:
    if not isinstance(given, dict):
        return messages_in(given, "assistant", name)
    if "generations" in given:
        choices = _generations(given)
        given = [each.get("message") or {"role": "assistant", "content": each.get("text")} for each in choices]
        reply, *others = [read_or_gap([each], name) for each in given] or [[]]
        # The first choice is the answer, but the program may have run the calls of any.
        return reply + [Message("tool", calls=m.calls, gaps=m.gaps) for other in others for m in other] or None
    if response := _providers_response(given):
        return [*response.whole, *([Message("tool", gaps=response.gaps)] if response.gaps else ())]
    reply = read_or_gap(given.get("messages", [given]), name)
    if reply and first(given, "stop_reason", "finish_reason") in _CUT_OFF:
        reply[-1].gaps.append(CUT_OFF)
    return reply or None


def _providers_response(body: Attributes) -> Reply | None:
    with suppress(TranscriptError):
        if "choices" in body or "output" in body or "candidates" in body:
            return read_response("gemini" if "candidates" in body else "openai", body)
    return None


def _generations(result: Attributes) -> list[Attributes]:
    batches = _list(result.get("generations"))
    return [_object(choice) for batch in batches for choice in (batch if isinstance(batch, list) else [batch])]


def _spend(model: Activity, call: TracedCall, found: Attributes) -> Spend | None:
    """The tool's own figures come first. What they lack is taken from the response, at listed prices."""
    body, details = _object(call.output), _object(decoded(found.get("langfuse.observation.usage_details")))
    reply = _object(_plain(next(iter(_generations(body)), {}).get("message")))
    usage = first(body, "usage_metadata", "usage") or reply.get("usage_metadata")
    usage = details or usage or decoded(call.metadata.get("usage_metadata"))
    listed = Spend.of(model.model, usage, model.reply) or _buckets(details)
    spend = model.spend if model.spend and model.spend.tokens else listed
    costs = _object(decoded(found.get("langfuse.observation.cost_details")))
    stated = amount_of(costs, "total") or sum(amount_of(costs, name) or 0 for name in costs)
    # The response's own usage is the better base for a price, since it shows what was cached.
    priced = (listed and listed.cost_usd) or (model.spend and model.spend.cost_usd)
    cost = stated or amount_of(found, "gen_ai.usage.cost") or priced or None
    return msgspec.structs.replace(spend or Spend(), cost_usd=cost) if spend or cost else None


def _buckets(details: Attributes) -> Spend | None:
    """Langfuse counts each token under one name, such as `input` or `input_cache_read`."""
    counts = {name: count_of(details, name) or 0 for name in details if name != "total"}
    sent, received = (sum(counts[name] for name in counts if side in name) for side in ("input", "output"))
    total = max(count_of(details, "total") or 0, sent + received) or sum(counts.values())
    return Spend(sent or None, received or None, total) if total else None


def _object(value: Any) -> Attributes:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
