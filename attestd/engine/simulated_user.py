"""`generate_user_message`: the judge's model plays a user who talks to the agent under test."""

import random
from contextlib import suppress
from typing import Annotated

import anyio
from msgspec import Meta, Raw, Struct

from attestd.engine.model_layers import model_caller
from attestd.engine.session import Session
from attestd.providers.caller import Caller
from attestd.providers.calls import ChatRequest, Completion, Message, ModelFailure
from attestd.providers.endpoint import require_judge
from attestd.scoring.verdicts import answer_text
from attestd.wire.errors import EngineFault, MethodNotFound
from attestd.wire.limits import MAX_STEPS
from attestd.wire.messages import Fraction
from attestd.wire.requests import read_params

_DEFAULT_MAX_TOKENS = 1024
_SWAP_CHANCE = 0.3
_PART = (
    "You play the user in a conversation with an AI agent. The messages that you receive are the agent's. "
    "Write only the user's next message."
)
_FINAL = ("budget_exhausted", "provider_auth", "simulation")

Milliseconds = Annotated[float, Meta(ge=0)]


class Persona(Struct, omit_defaults=True):
    name: str | None = None
    system_prompt: str | None = None
    style: str | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None


class ConversationTurn(Struct):
    role: str
    content: str


class FaultConfig(Struct, omit_defaults=True):
    error_rate: Fraction | None = None
    timeout_after_ms: Milliseconds | None = None
    latency_jitter_ms: Milliseconds | None = None
    content_corruption: bool | None = None


class UserMessageParams(Struct, omit_defaults=True):
    persona: Persona
    conversation_history: Annotated[list[ConversationTurn], Meta(max_length=MAX_STEPS)] | None = None
    fault_config: FaultConfig | None = None


class UserMessage(Struct):
    message: str


async def generate_user_message(session: Session, sent: Raw) -> UserMessage:
    try:
        require_judge(session.settings)
    except ModelFailure as failure:
        raise MethodNotFound("method not found", f"generate_user_message needs a judge, and {failure}") from None
    params = await session.work(read_params, "generate_user_message", sent, UserMessageParams)
    faults = params.fault_config or FaultConfig()
    caller = (await model_caller(session)).part(session.settings.judge_timeout_s, "ATTEST_JUDGE_TIMEOUT_S")
    try:
        await _inject(faults, caller)
        text = _message(await caller.complete(_request(params)))
    except ModelFailure as failure:
        detail = f"{failure.reason}: {failure}"
        raise EngineFault("simulated user failed", detail, retryable=failure.reason not in _FINAL) from None
    return UserMessage(_corrupted(text) if faults.content_corruption else text)


def _request(params: UserMessageParams) -> ChatRequest:
    # A model writes the assistant's turns, so to play the user it must see the two sides swapped.
    turns = [turn for turn in params.conversation_history or () if turn.content.strip() and turn.role != "system"]
    messages = [Message("assistant" if turn.role == "user" else "user", turn.content) for turn in turns]
    # Some providers want the first and the last turn to be their user's.
    if not messages or messages[0].role != "user":
        messages.insert(0, Message("user", "(The agent is waiting for you to begin.)"))
    if messages[-1].role != "user":
        messages.append(Message("user", "(The agent says nothing.)"))
    persona = params.persona
    system = f"{persona.system_prompt or ''}\n\n{_PART}".lstrip()
    return ChatRequest(system, messages, persona.max_tokens or _DEFAULT_MAX_TOKENS, persona.temperature or 0.0)


def _message(completion: Completion) -> str:
    """A message that the persona's `max_tokens` cut short is still a message."""
    if completion.ending in ("complete", "truncated"):
        with suppress(ModelFailure):
            if text := answer_text(Completion(completion.text, "complete")).strip():
                return text
    raise ModelFailure("judge_malformed", f"the model wrote no message (its reply is {completion.ending}); try again")


async def _inject(faults: FaultConfig, caller: Caller) -> None:
    if random.random() < (faults.error_rate or 0):
        raise ModelFailure("provider_unavailable", "injected fault: error_rate")
    with caller.in_time("the injected delay did not end"):
        await anyio.sleep((faults.timeout_after_ms or random.uniform(0, faults.latency_jitter_ms or 0)) / 1000)
    if faults.timeout_after_ms:
        raise ModelFailure("provider_unavailable", f"injected fault: timeout after {faults.timeout_after_ms:g} ms")


def _corrupted(text: str) -> str:
    characters = list(text)
    for index in range(len(characters) - 1):
        if random.random() < _SWAP_CHANCE:
            characters[index], characters[index + 1] = characters[index + 1], characters[index]
    return "".join(characters)
