"""One exchange, read by itself.

Each prompt repeats the ones before it, so a message is read only the first time that it is sent. Its parts become
`Entry` objects, which all the prompts that hold the message share.
"""

from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from attestd.traces.cost import price
from attestd.traces.messages import Call, Message, Result, TranscriptError, read_messages
from attestd.traces.messages.form import Members, list_in, object_in
from attestd.traces.messages.gemini import snake_members
from attestd.traces.messages.usage import Tokens, tokens_of
from attestd.traces.responses import Reply, read_response
from attestd.traces.traffic import wording
from attestd.traces.traffic.apis import REQUEST_READERS, Api, Request, api_of, model_in
from attestd.traces.traffic.streams import assemble, parsed
from attestd.wire.display import clip
from attestd.wire.errors import InvalidTrace
from attestd.wire.exchange import Exchange
from attestd.wire.trace import Gap, OfferedTool, StepError
from attestd.wire.values import as_text, encode, identity, payload

_BROKE_OFF = Gap("a model's reply broke off before its end", "Let the agent read each stream to its end.")
# The model behind the gateway may have finished its reply, and charged for it.
_GATEWAY_TIMEOUTS = (504, 524)
_USE_AN_ADAPTER = "Record this run with an adapter or with spans."
_WHOLE_HISTORY = "Watch the conversation from its start, or send its whole history with each request."


class Entry(Struct, eq=False):
    """One part of a prompt."""

    # A "retelling" is what another agent did, and a "framework" entry is a framework's words in the user's role.
    kind: Literal["user", "assistant", "call", "result", "retelling", "framework", "compaction", "gap"]
    # Equal for entries that say the same.
    key: int
    text: str | None = None
    call: Call | None = None
    result: Result | None = None
    gap: Gap | None = None
    # Of a call: see `deed_of`.
    deed: Hashable = None


class Persona(Struct, frozen=True, cache_hash=True):
    """All that traffic shows of which agent is asking."""

    instructions: str = ""
    tools: frozenset[str] = frozenset()

    def resembles(self, other: "Persona") -> bool:
        """One agent may change its instructions, or its tools, from call to call."""
        same_instructions, same_tools = self.instructions == other.instructions, self.tools == other.tools
        return (same_instructions and (same_tools or bool(self.instructions))) or (same_tools and bool(self.tools))


class ModelCall(Struct, eq=False):
    index: int
    exchange: Exchange
    api: Api
    model: str | None = None
    # None unless it was sent a conversation. Its messages have moved to `prompt`.
    request: Request | None = None
    persona: Persona = Persona()
    prompt: list[Entry] = []
    response_id: str | None = None
    reply: Reply | None = None
    # The reply's text, which is whole unless there are gaps.
    words: str = ""
    error: StepError | None = None
    gaps: list[Gap] = []
    tokens: Tokens = Tokens()
    cost_usd: Decimal | None = None


def deed_of(call: Call) -> Hashable:
    """Equal for calls of one tool with the same arguments, however those were written."""
    try:
        return call.name, identity(payload(call.args) or {})
    except InvalidTrace:
        return call.name, bytes(call.args)


def cost_of(exchange: Exchange) -> Decimal | None:
    """In dollars. None if the response has no usage, or its model has no listed price."""
    call = ModelCall(0, exchange, api_of(exchange.url, exchange.method))
    if call.api in ("free", "conversations"):
        return Decimal(0)
    try:
        _read_outcome(call, _request_body(exchange))
    except TranscriptError:
        return None
    return call.cost_usd


def _request_body(exchange: Exchange) -> Members:
    body = exchange.request
    return object_in(parsed(body) or body if isinstance(body, str | bytes) else body)


def _read_outcome(call: ModelCall, sent: Members) -> Members:
    """Notes the call's error, tokens and cost. Returns the response as one object, empty if there was none."""
    exchange, body = call.exchange, call.exchange.response
    call.model = as_text(sent.get("model") or "") or model_in(exchange.url)
    call.cost_usd = None if exchange.cost_usd is None else Decimal(str(exchange.cost_usd))
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        body = parsed(body) or body
    if exchange.status >= 300:
        call.error = StepError(f"http_{exchange.status}", _error_text(body))
        if exchange.status not in _GATEWAY_TIMEOUTS:
            call.tokens, call.cost_usd = Tokens(0, 0, 0), Decimal(0)
        return {}
    if not exchange.status:  # the provider may still have done the work, and charged for it
        call.error = StepError("no_response", "the request got no response")
        return {}
    if call.api in ("media", "other"):
        return {}
    is_whole = True
    if call.api in REQUEST_READERS and isinstance(body, str | list | None):
        whole = assemble(call.api, body or "")
        body, is_whole = whole.response, whole.finished and not whole.error
        if whole.unknown:
            call.gaps.append(Gap(clip(f"a model's stream has the unknown event {whole.unknown!r}"), _USE_AN_ADAPTER))
        if whole.error:
            body["error"] = whole.error
        elif not is_whole:
            call.error = StepError("cut_off", _BROKE_OFF.cause)
            call.gaps.append(_BROKE_OFF)
    response = object_in(body)
    if response.get("error"):
        call.error = StepError("provider_error", _error_text(response))
    if isinstance(model := response.get("model") or response.get("modelVersion"), str):
        call.model = model or call.model
    if is_whole:  # otherwise its counts are those of a part
        call.tokens = tokens_of(response.get("usage") or snake_members(response.get("usageMetadata")))
        if call.cost_usd is None:
            call.cost_usd = price(call.api, exchange.url, call.model, response, call.tokens)
    return response


def _error_text(body: Any) -> str:
    error = body.get("error", body) if isinstance(body, dict) else body
    return clip(as_text(error.get("message", error) if isinstance(error, dict) else error or ""))


class ExchangeReader:
    """Reads the exchanges of one run, in the order in which they started."""

    def __init__(self) -> None:
        self._count = 0
        self._entries: dict[bytes, tuple[str | None, list[Entry]]] = {}
        self._offers: dict[Persona, tuple[Persona, list[OfferedTool]]] = {}
        # What a provider keeps for a later request to name: output items, a conversation's first items, and responses.
        self._items: dict[str, Members] = {}
        self._conversations: dict[str, list[Any]] = {}
        self._by_response_id: dict[str | None, Persona] = {}

    def read(self, exchange: Exchange) -> ModelCall | None:
        """None for a request that was no call of a model. What cannot be read becomes a gap."""
        call = ModelCall(self._count, exchange, api_of(exchange.url, exchange.method))
        if call.api == "free":
            return None
        self._count += 1
        path = clip(urlsplit(exchange.url).path, 200)
        try:
            if call.api == "conversations":
                self._note_conversation(exchange)
                return None
            if call.api in ("media", "other"):
                _read_outcome(call, exchange.request if isinstance(exchange.request, dict) else {})
                if call.api == "other" and exchange.status < 300:
                    call.gaps.append(Gap(f"a request went to {path}, an API that is not read", _USE_AN_ADAPTER))
                return call
            response = _read_outcome(call, sent := _request_body(exchange))
            if read_request := REQUEST_READERS.get(call.api):
                lacks_events = bool(call.gaps)
                self._read_prompt(call, request := read_request(sent))
                self._read_reply(call, request, response)
                for message in call.reply.messages if call.reply else ():
                    message.withheld |= lacks_events
        except (TranscriptError, InvalidTrace, RecursionError) as error:
            call.gaps.append(Gap(clip(f"an exchange with {path} could not be read: {error}"), _USE_AN_ADAPTER))
        return call

    def _note_conversation(self, exchange: Exchange) -> None:
        if 200 <= exchange.status < 300:
            items, path = list_in(_request_body(exchange).get("items")), urlsplit(exchange.url).path.split("/")
            if path[-1] != "items":
                body = parsed(exchange.response) if isinstance(exchange.response, str) else exchange.response
                self._conversations[str(object_in(body).get("id"))] = items
            elif path[-2] in self._conversations:
                self._conversations[path[-2]] += items

    def _read_prompt(self, call: ModelCall, request: Request) -> None:
        messages, request.messages, inherited = request.messages, [], Persona()
        if request.server_state:
            member, name = request.server_state
            if member == "conversation" and name in self._conversations:
                messages = self._conversations[name] + messages
                self._conversations[name] = self._conversations[name] if call.error else []
            elif name not in self._by_response_id:
                cause = f"a request continues a conversation that began before the watch (`{member}`)"
                call.gaps.append(Gap(cause, _WHOLE_HISTORY))
            elif call.api == "messages":  # Anthropic's threads keep the instructions and the tools too
                inherited = self._by_response_id[name]
        instructions = [self._read({"role": "system", "content": request.system}, 0)[0] or ""]
        for position, message in enumerate(messages):
            system, entries = self._read(message, position)
            if system and not call.prompt:
                instructions.append(system)
            call.prompt += entries
        names = frozenset(tool.name for tool in request.tools)
        persona = Persona("\n".join(filter(None, instructions)) or inherited.instructions, names or inherited.tools)
        call.persona, request.tools = self._offers.setdefault(persona, (persona, request.tools))
        call.request, request.system = request, None

    def _read(self, given: Any, position: int) -> tuple[str | None, list[Entry]]:
        """A message's instructions, or its entries."""
        if isinstance(given, dict) and (given.get("type") == "item_reference" or given.keys() == {"id"}):
            given = self._items.get(str(given.get("id")))
            if given is None:
                gap = Gap("a request names an item from before the watch (`item_reference`)", _WHOLE_HISTORY)
                return None, [Entry("gap", hash(gap), gap=gap)]
        if (found := self._entries.get(key := encode(given))) is None:
            messages = read_messages([given], "a request's messages", is_reply=True, start=position)
            system = next((message.text for message in messages if message.role == "system"), None)
            found = self._entries[key] = system, [entry for message in messages for entry in _entries(message)]
        return found

    def _read_reply(self, call: ModelCall, request: Request, response: Members) -> None:
        if call.error and not any(response.get(name) for name in ("choices", "output", "content", "candidates")):
            return
        call.reply = reply = read_response(request.provider, response)
        call.words = reply.words
        call.gaps += [*reply.gaps, *(gap for message in reply.whole for gap in message.gaps)]
        call.gaps += [_BROKE_OFF] if call.error else []
        call.response_id = as_text(response.get("id") or response.get("responseId") or "") or None
        self._by_response_id[call.response_id] = call.persona
        if call.api == "responses":
            self._items |= {str(item.get("id")): item for item in map(object_in, list_in(response.get("output")))}


def _entries(message: Message) -> Iterator[Entry]:
    for gap in message.gaps:
        yield Entry("gap", hash("gap"), gap=Gap(gap.cause, _USE_AN_ADAPTER))
    if message.compacts:
        yield Entry("compaction", hash("compaction"))
    if message.role == "assistant" and (words := (message.words or "").strip()):
        yield Entry("retelling" if wording.is_retelling(words) else "assistant", hash(("assistant", words)), words)
    for call in message.calls:
        yield Entry("call", hash((call.id, deed := deed_of(call))), call=call, deed=deed)
    for result in message.results:
        yield Entry("result", hash((result.id, result.name, encode(result.content))), result=result)
    if message.retelling:
        yield Entry("retelling", hash(("retelling", message.retelling)), message.retelling)
    elif message.is_users or message.role == "unknown":
        key, text = hash(("user", message.text)), message.text
        if text and wording.is_retelling(text):
            yield Entry("retelling", key, text)
        elif text and (text := wording.users_part(text)) is None:
            yield Entry("framework", key)
        else:
            yield Entry("user", key, text)
