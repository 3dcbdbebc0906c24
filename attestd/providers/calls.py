"""What is asked of a model and what comes back, in terms that no provider owns."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import UNSET, Struct, UnsetType
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from attestd.wire.limits import MIB
from attestd.wire.rows import Reason
from attestd.wire.values import encode

T = TypeVar("T")

# `unread`: the server cut the prompt, so the answer is about a part of it.
Ending = Literal["complete", "truncated", "refused", "unread"]

# A token is at least one byte, and the framing of a message or text takes no more than this.
FRAMING_TOKENS = 8
# About a million tokens, which fills the largest windows.
MAX_PROMPT_BYTES = 4 * MIB
MAX_REPLY_BYTES = 8 * MIB


class ModelFailure(Exception):
    """No answer. The message says why, and what to do next."""

    def __init__(self, reason: Reason, explanation: str) -> None:
        super().__init__(explanation)
        self.reason: Reason = reason


class OwnLimit(ModelFailure):
    """The caller's own time or budget ran out, which says nothing about the same call by another."""


class Transient(ModelFailure):
    """Another attempt may succeed, no sooner than `wait_s` from now."""

    def __init__(self, explanation: str, wait_s: float = 0.0, *, throttled: bool = False) -> None:
        super().__init__("provider_unavailable", explanation)
        self.wait_s = wait_s
        self.throttled = throttled


class Message(Struct, frozen=True):
    role: Literal["user", "assistant"]
    content: str


class ChatRequest(Struct, frozen=True):
    system: str
    messages: list[Message]
    # For the answer alone. A model that may reason gets room for that on top.
    max_output_tokens: int
    temperature: float = 0.0
    # None: the configured judge model.
    model: str | None = None
    # The JSON Schema of the answer, for a provider that can hold its model to one. The prompt must ask for it too.
    schema: dict[str, Any] | UnsetType = UNSET


class Completion(Struct, frozen=True):
    text: str
    ending: Ending


class Tokens(Struct, frozen=True):
    """`input` includes what was read from and written to the provider's cache. `output` includes reasoning."""

    input: int
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Call(Struct, Generic[T]):
    """One request, ready to send."""

    model: str
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    # The most that it can be billed for.
    most: Tokens
    # Gives the answer, and the tokens if the reply counts them. Raises ValueError if the reply is unusable.
    read: Callable[[Any], tuple[T, Tokens | None]]


def require_size(what: str, size: int, most: int, advice: str) -> None:
    """A text that is too large is refused whole. A score for a part of it would be no evidence."""
    if size > most:
        raise ModelFailure(
            "provider_unavailable", f"not sent: {what} {size:,} bytes, over the limit of {most:,}; {advice}"
        )


def most_tokens(texts: list[str], output: int = 0) -> Tokens:
    return Tokens(sum(len(text.encode()) + FRAMING_TOKENS for text in texts), output)


def most_chat_tokens(request: ChatRequest, output: int) -> Tokens:
    schema = [encode(request.schema).decode()] if request.schema else []
    return most_tokens([request.system, *(message.content for message in request.messages), *schema], output)


def object_schema(**members: dict[str, Any]) -> dict[str, Any]:
    """In the subset that every provider takes: all members required, no others, and no ranges."""
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}


class Reply(BaseModel):
    """A provider's reply, or a part of one. Null is the same as absent."""

    model_config = ConfigDict(defer_build=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, sent: object) -> object:
        return {key: value for key, value in sent.items() if value is not None} if isinstance(sent, dict) else sent


TokenCount = Annotated[int, Field(lt=2**40), AfterValidator(lambda count: max(count, 0))]
