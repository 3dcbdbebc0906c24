"""The prompt, reply and usage of a model call's span, with a gap wherever its library may have left calls out."""

import re
from contextlib import suppress
from typing import Any

from attestd.traces.activity import Activity, Spend, read_or_gap, unread
from attestd.traces.bills import Bill
from attestd.traces.messages import Message, result_of
from attestd.traces.messages.form import CUT_OFF, first
from attestd.traces.otlp.attributes import Attributes, amount_of, count_of, decoded, text_of
from attestd.traces.otlp.flattened import flattened_messages
from attestd.traces.otlp.spans import UNNAMED_LIBRARY, Span, attributes_of
from attestd.traces.setup import offered_in
from attestd.wire.trace import Gap
from attestd.wire.values import payload, raw

AGENTS_SDK_GENAI = "opentelemetry.instrumentation.openai_agents"
THREAD = "a thread"
RAISE_LIMITS = "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and the library's own limits."
_RECORD_HOSTED = "Record message content with a library that keeps hosted calls, such as OpenInference's."
# OpenLLMetry's names for a call of the Responses API, and of Anthropic's.
_OPENLLMETRY_RESPONSE, _OPENLLMETRY_ANTHROPIC = "openai.response", "anthropic.chat"
# Not "stop": Gemini and Ollama say that after asking for a tool too, as does OpenAI after a forced call.
_PLAIN_ENDINGS = frozenset({"end_turn", "stop_sequence"})
_CALL_ENDINGS = frozenset({"tool_use", "tool_call", "tool_calls", "tool-calls", "function_call"})
_IS_ITEM_REPR = re.compile(r"[A-Z]\w+\(.*\btype='\w+'", re.DOTALL).match
_IS_OFFERED_TOOL = re.compile(r"llm\.tools\.\d+\.tool\.json_schema").fullmatch
_IS_HOSTING_PROVIDER = re.compile(r"(?i)anthropic|gemini|google|gcp|vertex|responses").search
_NO_WORDS = [{"role": "assistant", "content": ""}]
_CACHE_KEYS = (
    ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    ("gen_ai.usage.cache_creation.input_tokens", "llm.token_count.prompt_details.cache_write"),
)
_VENDORS_CACHE_KEYS = [f"gen_ai.usage.cache_{use}_input_tokens" for use in ("read", "creation", "write")]
_REASONING_KEYS = (
    *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
    "llm.token_count.completion_details.reasoning",
)


def spend_in(found: Attributes) -> Spend | None:
    """The conventions count cached tokens in the input and reasoning in the output. Some libraries do not."""
    sent = count_of(found, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
    received = count_of(
        found, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"
    )
    total = count_of(found, "gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens")
    if sent is not None and received is not None:
        standard = sum(count_of(found, *keys) or 0 for keys in _CACHE_KEYS)
        cached = standard or sum(count_of(found, key) or 0 for key in _VENDORS_CACHE_KEYS)
        # Anthropic's own names come with its own way of counting, unless a total shows otherwise.
        sent += cached if cached > sent or (not standard and total is None) else 0
        received += reasoning if (reasoning := count_of(found, *_REASONING_KEYS) or 0) > received else 0
        sent += count_of(found, "anthropic.usage.compaction.input_tokens") or 0
        received += count_of(found, "anthropic.usage.compaction.output_tokens") or 0
        total = total and max(total, sent + received)
    spend = Spend(
        sent, received, total or None, amount_of(found, "gen_ai.usage.cost", "llm.cost.total", "operation.cost")
    )
    return None if spend == Spend() else spend


def messages_in(given: Any, role: str, name: str) -> list[Message] | None:
    if isinstance(given, str):
        if given.lstrip().startswith(("[{", '{"')):
            return unread(f"{name} is JSON that was cut short", RAISE_LIMITS)
        given = [{"role": role, "content": given}]
    return read_or_gap(given, name) or None if given else None


def read_model(activity: Activity, found: Attributes, span: Span) -> None:
    names = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name")
    activity.model, activity.spend = text_of(found, *names), spend_in(found)
    if activity.kind == "embedding":
        if activity.spend and activity.spend.tokens is None:
            activity.spend.total_tokens = activity.spend.input_tokens
        return
    for event in span.events or ():  # where older conventions, and some libraries, keep the messages
        found = attributes_of(event.attributes) | found
    request = decoded(first(found, "gen_ai.input.messages", "gen_ai.prompt"))
    response = decoded(first(found, "gen_ai.output.messages", "gen_ai.completion"))
    if span.library == AGENTS_SDK_GENAI:
        response, activity.omits_calls = _without_reprs(response), True
    body = _responses_body(decoded(found.get("output.value")))
    if body:  # it has the hosted calls and their results, which the numbered attributes do not
        request, response = _sent(found) or request, body["output"] or _NO_WORDS
    # A message that is spread over many attributes may have lost any of them to the SDK's limit.
    if span.dropped_attributes_count:
        request = request or _sent(found)
    else:
        request = request or flattened_messages(found, "llm.input_messages.", "gen_ai.prompt.")
        response = response or flattened_messages(found, "llm.output_messages.", "gen_ai.completion.")
    activity.prompt = _side(request, "user", f"the prompt of span {span.span_id}", span) or activity.prompt
    activity.reply = _side(response, "assistant", f"the reply of span {span.span_id}", span) or activity.reply
    system = decoded(found.get("gen_ai.system_instructions"))
    parts = [part.get("content") for part in system if isinstance(part, dict)] if isinstance(system, list) else [system]
    activity.instructions = "\n".join(part for part in parts if isinstance(part, str)) or None
    if not span.dropped_attributes_count:  # a part of the list would make a real tool look like a slip
        with suppress(ValueError):
            activity.offered_tools = list(offered_in(_declared_tools(found)))
    if request and response:
        activity.exchange = raw({"request": request, "response": response})
    activity.response_id = text_of(found, "gen_ai.response.id") or text_of(body, "id")
    activity.continues = text_of(body, "previous_response_id", "conversation") or text_of(
        found, "gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id"
    )
    # Anthropic's spans do not say whether a request opens a thread or continues one.
    if "message-threads" in str(found.get("anthropic.beta")):
        activity.continues = THREAD
    given = decoded(
        first(found, "gen_ai.response.finish_reasons", "llm.finish_reason", "anthropic.message.stop_reason")
    )
    reasons = set(map(str, given if isinstance(given, list) else [given]))
    activity.stopped = bool(reasons) and reasons <= _PLAIN_ENDINGS
    activity.ends_in_call = bool(reasons & _CALL_ENDINGS)
    if any(key.endswith(".truncated") and value is True for key, value in found.items()):
        lost = unread(f"the content of span {span.span_id} was truncated", RAISE_LIMITS)
        activity.prompt, activity.reply = [*lost, *(activity.prompt or ())], [*(activity.reply or ()), *lost]
    elif gap := CUT_OFF if body.get("status") == "incomplete" else None if body else _omission(activity, found, span):
        activity.omits_calls |= not activity.reply
        activity.reply = [*(activity.reply or [Message("assistant", withheld=True)]), Message("tool", gaps=[gap])]
    _price(activity, found)


def _price(model: Activity, found: Attributes) -> None:
    """At listed prices, unless the span has a cost, or may hide a hosted tool's fee."""
    spend, reply = model.spend, model.reply or []
    if spend is None or spend.cost_usd is not None or model.omits_calls or any(message.gaps for message in reply):
        return
    usage = {
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
        "total_tokens": spend.tokens,
        "cache_read_tokens": count_of(found, *_CACHE_KEYS[0], *_VENDORS_CACHE_KEYS[:1]),
        "cache_write_tokens": count_of(found, *_CACHE_KEYS[1], *_VENDORS_CACHE_KEYS[1:]),
    }
    spend.cost_usd = Bill.of(model.model, usage, reply).usd


def _side(given: Any, role: str, name: str, span: Span) -> list[Message] | None:
    if span.dropped_attributes_count and not given:
        return unread(f"{name} may be among the attributes that were dropped", RAISE_LIMITS)
    return messages_in(given, role, name)


def _declared_tools(found: Attributes) -> list[Any]:
    listed = decoded(found.get("gen_ai.tool.definitions"))
    numbered = [decoded(value) for key, value in found.items() if _IS_OFFERED_TOOL(key)]
    return numbered + (listed if isinstance(listed, list) else [])


def _omission(activity: Activity, found: Attributes, span: Span) -> Gap | None:
    """A tool that the provider runs has no span, so only the reply can show it."""
    is_responses = (activity.response_id or "").startswith("resp_")
    if span.name == _OPENLLMETRY_RESPONSE or (span.library == AGENTS_SDK_GENAI and is_responses):
        return hosted_calls_left_out(span.span_id)
    if span.library == UNNAMED_LIBRARY and is_responses:
        cause = f"the file does not say which library made span {span.span_id}, and some leave out hosted tools"
        return Gap(cause, "Export the spans as OTLP.")
    offered = _declared_tools(found)
    # That library keeps a hosted tool's name, and neither its type nor its calls.
    if span.name == _OPENLLMETRY_ANTHROPIC and not all("input_schema" in str(tool) for tool in offered):
        return hosted_calls_left_out(span.span_id)
    if activity.reply or activity.error:
        return None
    if any(isinstance(tool, dict) and tool.get("type") not in (None, "function", "custom") for tool in offered):
        return Gap(f"span {span.span_id} offers a hosted tool, and its reply is not recorded", _RECORD_HOSTED)
    if not offered and _may_host_tools(activity, found):
        cause = f"span {span.span_id} calls an API that can run tools itself, and shows neither its tools nor its reply"
        return Gap(cause, _RECORD_HOSTED)
    return None


def hosted_calls_left_out(span_id: str | None) -> Gap:
    return Gap(f"the library that made span {span_id} leaves out calls of hosted tools", _RECORD_HOSTED)


def _may_host_tools(activity: Activity, found: Attributes) -> bool:
    """OpenAI's Responses API, Anthropic's and Gemini's can. Chat Completions cannot."""
    provider = text_of(found, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system") or ""
    return (activity.response_id or "").startswith(("resp_", "msg_")) or bool(_IS_HOSTING_PROVIDER(provider))


def _responses_body(value: Any) -> Attributes:
    """A whole response of OpenAI's Responses API, alone or in a list, or else nothing."""
    body = value[0] if isinstance(value, list) and len(value) == 1 else value
    is_one = isinstance(body, dict) and body.get("object") == "response" and isinstance(body.get("output"), list)
    return body if is_one else {}


def _sent(found: Attributes) -> Any:
    """The messages in OpenInference's copy of the request."""
    sent = decoded(found.get("input.value"))
    is_request = isinstance(sent, dict) and found.get("input.mime_type") == "application/json"
    return first(sent, "input", "messages") if is_request else sent


def _without_reprs(messages: Any) -> Any:
    """OpenTelemetry's instrumentor of the Agents SDK writes a reply that has no words as its Python repr."""
    match messages:
        case [{"parts": list(parts)}]:
            texts = [str(part.get("content")) for part in parts if isinstance(part, dict)]
            if any(map(_IS_ITEM_REPR, texts)):
                return _NO_WORDS
            if (
                len(texts) == 1
                and texts[0].startswith("{'")
                and isinstance(value := payload(result_of(texts[0])), dict)
            ):
                return _responses_body(value).get("output") or ([value] if "role" in value else messages)
    return messages
