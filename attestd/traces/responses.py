"""A provider's response, with the messages that were sent for it, as a trace. Both clients' adapters end here.

The messages are replayed as history, and then the response. The calls of earlier responses are usually in those
messages already; each one that is not is added, so that every call appears once.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from decimal import Decimal
from math import fsum
from typing import Any, Literal

from msgspec import Struct

from attestd.traces.bills import Bill
from attestd.traces.cost import price
from attestd.traces.messages import (
    Call,
    Message,
    TranscriptError,
    anthropic,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
    read_messages,
)
from attestd.traces.messages.form import CUT_OFF, Members, Response, first, list_in, object_in
from attestd.traces.messages.reader import INERT_MEMBERS
from attestd.traces.messages.unknown import possible_call
from attestd.traces.messages.usage import Tokens, tokens_of
from attestd.traces.recorder import Recorder
from attestd.traces.transcript import drop_granted_requests, finish
from attestd.wire.display import clip
from attestd.wire.trace import ABSENT, Gap, Step, Trace, TraceMetadata
from attestd.wire.values import identity, payload, raw, scalars

Provider = Literal["openai", "anthropic", "gemini", "ollama", "custom"]

_FROM_HISTORY = raw({"from_history": True})
_SEND_MESSAGES = "Pass every message of the conversation as the adapter's input messages."


class ProviderRun(Struct, forbid_unknown_fields=True):
    """What an adapter was given, as JSON values."""

    provider: Provider
    response: Any
    earlier_responses: list[Any] = []
    input_messages: list[Any] | str | None = None
    # A system prompt that was sent apart from the messages: text, or the API's own blocks.
    system: Any = None
    error_pattern: str | None = None
    # Gemini only.
    model: str | None = None
    # OpenAI only.
    structured_output: Any = None
    cost_usd: int | float | None = None
    latency_ms: int | float | None = None
    started_at_ms: int | float | None = None
    ended_at_ms: int | float | None = None
    # The model call's time, where the two above are not given.
    now_ms: int | float | None = None
    agent_id: str | None = None
    trace_id: str | None = None


class Reply(Struct):
    """One response, read. `Response` explains the members."""

    messages: list[Message]
    extras: list[Message]
    model: str | None
    tokens: Tokens
    history: list[Any] | None
    server_state: str | None
    structured: Any
    gaps: list[Gap]
    # The response as it was given.
    source: Members

    @property
    def words(self) -> str:
        return _gist(self.messages)[0]

    @property
    def refusal(self) -> str | None:
        return "".join(message.refusal or "" for message in self.messages) or None

    @property
    def whole(self) -> list[Message]:
        """Searches come before the words that rest on them, and other choices after."""
        searches = [message for message in self.extras if message.results]
        return [*searches, *self.messages, *(message for message in self.extras if not message.results)]


class NotAResponse(TranscriptError):
    pass


def _read_custom(response: Members) -> Response:
    """What the hooks of a user's own adapter gave."""
    parts = [{"type": "text", "text": response.get("completion") or ""}]
    for call in map(object_in, list_in(response.get("calls"))):
        named = {"id": call.get("id"), "name": call.get("name")}
        parts.append({"type": "tool_call", "args": call.get("args"), **named})
        if "result" in call:
            parts.append(
                {"type": "tool_call_response", "result": call["result"], "is_error": call.get("failed"), **named}
            )
    message = {"role": "assistant", "parts": parts, "refusal": response.get("refusal")}
    counts = tokens_of(response)
    return Response([message], response.get("model"), counts._replace(total=response.get("total_tokens")))


_READERS: dict[Provider, list[Callable[[Members], Response | None]]] = {
    "openai": [openai_responses.read_response, openai_chat.read_response],
    "anthropic": [anthropic.read_response],
    "gemini": [gemini_interactions.read_response, gemini.read_response],
    "ollama": [ollama.read_response],
    "custom": [_read_custom],
}


def read_response(provider: Provider, given: Any) -> Reply:
    """Raises TranscriptError."""
    found = next(filter(None, (read(given) for read in _READERS[provider] if isinstance(given, dict))), None)
    if found is None:
        raise NotAResponse(f"the {provider} adapter needs a finished response; await it, or collect its stream first")
    messages = read_messages(found.messages, "the response's messages", is_reply=True)
    extras = read_messages(found.extras, "the response's other choices", is_reply=True)
    extras = [Message("tool", calls=each.calls, results=each.results, gaps=each.gaps) for each in extras]
    gaps = [CUT_OFF] if found.cut_off else []
    if name := possible_call(found.unread, [call for each in messages for call in each.calls], INERT_MEMBERS):
        cause = clip(f"the response's `{name}` is not read, and could hold a call")
        gaps.append(Gap(cause, "Add its calls to the input messages, and remove it from the response."))
    model = found.model if isinstance(found.model, str) else None
    return Reply(
        messages, extras, model, found.tokens, found.history, found.server_state, found.structured, gaps, given
    )


def trace_from_response(run: ProviderRun) -> Trace:
    """Raises ValueError."""
    replies = [read_response(run.provider, each) for each in (*run.earlier_responses, run.response)]
    return trace_from_replies(run, replies)


def trace_from_replies(run: ProviderRun, replies: list[Reply]) -> Trace:
    """As `trace_from_response`, for responses that have been read. The last one is `run.response`."""
    *earlier, reply = replies
    sent = [run.input_messages] if isinstance(run.input_messages, str) else run.input_messages
    prompt = _without_reply(_read_prompt(reply.history or sent or [], run.provider), reply.messages)
    is_counted = len(earlier) >= _tool_rounds(prompt) and all(each.history is None for each in replies)
    missing = _missing_history(prompt, replies)
    history = missing + _with_earlier_calls(prompt, earlier)
    drop_granted_requests(history + reply.whole)

    recorder = Recorder(run.error_pattern)
    for text in scalars(run.system, keys=False):
        recorder.instruct(text if isinstance(text, str) else None)
    for message in history:
        recorder.replay(message)
    for step in recorder.steps:
        step.metadata = _FROM_HISTORY
    model = (run.provider == "gemini" and run.model) or reply.model
    step = recorder.add(model_step(model, reply.tokens, reply))
    step.started_at_ms = run.now_ms if run.started_at_ms is None else run.started_at_ms
    step.ended_at_ms = run.now_ms if run.ended_at_ms is None else run.ended_at_ms
    said = Message("assistant", reply.words or None, withheld=any(each.withheld for each in reply.messages))
    for message in reply.whole:
        said.calls += message.calls
        said.results += message.results
        said.gaps += message.gaps
    if any(message.role == "unknown" for message in reply.messages):
        recorder.replay(Message("unknown"))
        said.withheld = True
    recorder.replay(said)
    recorder.gaps += [gap for each in replies for gap in each.gaps]

    output: Members = {"message": said.text if said.withheld else reply.words}
    if run.provider == "openai":
        structured = reply.structured if run.structured_output is None else run.structured_output
        output["structured"] = {} if structured is None else structured
    totals = [each.tokens.total for each in replies]
    metadata = TraceMetadata(cost_usd=run.cost_usd, latency_ms=run.latency_ms, model=model)
    if is_counted and None not in totals:
        metadata.total_tokens = sum(filter(None, totals))
        if run.cost_usd is None and None not in (costs := [_cost(run, each) for each in replies]):
            metadata.cost_usd = round(fsum(filter(None, costs)), 12)
    if run.latency_ms is None and run.started_at_ms is not None and run.ended_at_ms is not None:
        metadata.latency_ms = run.ended_at_ms - run.started_at_ms
    trace = Trace(run.trace_id or "response", raw(output), agent_id=run.agent_id, metadata=metadata)
    trace.input = ABSENT if sent is None else raw(_input(sent, run.provider))
    return finish(trace, recorder, [*history, said])


def _cost(run: ProviderRun, reply: Reply) -> float | Decimal | None:
    source = reply.source
    match run.provider:
        case "openai":
            api = "responses" if source.get("object") == "response" else "chat_completions"
            return price(api, "", reply.model, source, reply.tokens)
        case "anthropic":
            return price("messages", "", reply.model, source, reply.tokens)
        case "gemini":
            said = Message("assistant")  # an interaction has a hosted tool's call and its result in two steps
            for message in reply.whole:
                said.calls += message.calls
                said.results += message.results
            usage = first(source, "usage_metadata", "usageMetadata", "usage")
            return Bill.of(run.model or reply.model, usage, [said]).usd
        case "custom":
            return Bill.of(reply.model, source, reply.whole).usd
    return None  # Ollama's models run on the user's own machine


def _read_prompt(sent: list[Any], provider: Provider) -> list[Message]:
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in sent]
    if provider == "gemini":  # which also takes a part in place of a message
        messages = [_as_content(each) if isinstance(each, dict) else each for each in messages]
    return read_messages(messages)


def _as_content(given: Members) -> Members:
    is_part = given.get("type") in (None, "text", "image", "audio", "video", "document")
    return {"parts": [given]} if is_part and not given.keys() & {"role", "parts"} else given


def _input(sent: list[Any], provider: Provider) -> Members:
    match provider, sent:
        case "gemini", [str(text)] | [{"content": str(text)}]:
            return {"text": text}
    return {"messages": sent}


def _missing_history(prompt: list[Message], replies: list[Reply]) -> list[Message]:
    if member := next(filter(None, (reply.server_state for reply in replies)), None):
        cause = f"the response continues a conversation that the provider keeps (`{member}`)"
        return [Message("unknown", gaps=[Gap(cause, f"Send the whole conversation in place of `{member}`.")])]
    if not prompt:
        cause = "the adapter got a response without the messages that were sent for it"
        return [Message("unknown", gaps=[Gap(cause, _SEND_MESSAGES)])]
    return []


def _with_earlier_calls(prompt: list[Message], earlier: list[Reply]) -> list[Message]:
    """The prompt, with each call of the earlier replies that it does not repeat."""
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, message in enumerate(prompt if earlier else ()):
        keys: list[Hashable] = [_call_key(call) for call in message.calls]
        keys += [("result", result.id or result.name) for result in message.results]
        for key in [*keys, message.role == "assistant" and message.words]:
            places[key].append(position)

    def take(*keys: Hashable) -> int | None:
        return next((places[key].popleft() for key in keys if key and places[key]), None)

    before: dict[int, list[Message]] = defaultdict(list)
    for reply in earlier:
        lost, place = Message("assistant"), take(reply.words)
        for message in reply.whole:
            lost.gaps += message.gaps
            ids = set()
            for call in message.calls:
                if (found := take(_call_key(call), _call_key(Call(None, call.name, call.args)))) is not None:
                    place = found
                else:
                    lost.calls.append(call)
                    ids.add(call.id)
            lost.results += [result for result in message.results if result.id in ids]
        if place is not None:
            prompt[place].calls += lost.calls
            prompt[place].results += lost.results
            prompt[place].gaps += lost.gaps
        elif lost.calls or lost.gaps:
            # Nothing shows what the user had said by then.
            gap = Gap("an earlier response is not among the input messages", _SEND_MESSAGES)
            place = take(*(("result", call.id or call.name) for call in lost.calls))
            before[len(prompt) if place is None else place] += [Message("unknown", gaps=[gap]), lost]
    merged = [each for position, message in enumerate(prompt) for each in (*before[position], message)]
    return merged + before[len(prompt)]


def _call_key(call: Call) -> Hashable:
    return call.name, call.id or (identity(payload(call.args)),)


def _without_reply(prompt: list[Message], reply: list[Message]) -> list[Message]:
    """A tool loop often appends the reply to its messages before it is done with them."""
    gist = _gist(reply)
    for start in range(len(prompt) - 1, max(len(prompt) - len(reply), 0) - 1, -1):
        if prompt[start].role == "user" or (prompt[start].results and not prompt[start].calls):
            break
        if _gist(prompt[start:]) == gist:
            return prompt[:start]
    return prompt


def _gist(messages: list[Message]) -> tuple[str, list[Hashable]]:
    words = "".join(message.words or "" for message in messages if message.role == "assistant")
    return words, [_call_key(call) for message in messages for call in message.calls]


def _tool_rounds(prompt: list[Message]) -> int:
    """How often the model was sent tool results since it last answered the user. Each took an earlier request."""
    rounds, last = 0, None
    for message in prompt:
        if message.role == "assistant" or message.calls:
            last = "reply"
        elif message.results:
            rounds += last != "results"
            last = "results"
        elif message.role == "user" and last == "reply":
            rounds = 0
    return rounds


def model_step(model: str | None, tokens: Tokens, reply: Reply | None) -> Step:
    result = {
        "completion": reply and reply.words,
        "refusal": reply and reply.refusal,
        "tokens": tokens.total,
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
    }
    known = {name: value for name, value in result.items() if value is not None}
    return Step("llm_call", "completion", raw({"model": model}) if model else ABSENT, raw(known) if known else ABSENT)
