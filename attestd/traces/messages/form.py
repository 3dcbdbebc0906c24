"""The form that every format is read into, and what a format's module declares."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from msgspec import Raw, Struct

from attestd.traces.messages.usage import Tokens
from attestd.wire.display import clip
from attestd.wire.embedded import embedded_json
from attestd.wire.errors import InvalidTrace
from attestd.wire.trace import ABSENT, Gap
from attestd.wire.values import as_text, payload, raw

# "unknown" stands for messages that could not be read, or that the source left out.
Role = Literal["system", "user", "assistant", "tool", "unknown"]
Members = dict[str, Any]

CUT_OFF = Gap("a model's reply was cut off", "Raise the limit on its length, and record all of it.")
SUMMARY = Gap("a summary stands for messages that are not there", "Keep the messages from before the compaction.")
WATCH_REMEDY = "Record the run with callbacks or spans, or watch its model traffic."
FORMAT_REMEDY = "Write it in a format that `attest guide formats` lists, or remove it if it holds no call."
_TEXT_TYPES = ("text", "input_text", "output_text")
_MCP_MEMBERS = {
    "content",
    "isError",
    "is_error",
    "structuredContent",
    "structured_content",
    "resultType",
    "_meta",
    "meta",
}
_MCP_BLOCK_MEMBERS = {"type", "text", "annotations", "_meta", "meta"}
_MCP_OPENING = re.compile(r'\[?\{\s*"(?:content|isError|_meta|type)"')
_TRUNCATION_MARK = re.compile(r"(?i)(?:[\[(<]|\.\.\.|…)[^\[(<\n]{0,30}truncated[^\])>\n]{0,30}[\])>.…]*\s*\Z")


class TranscriptError(ValueError):
    """The value is not a list of messages, or not a provider's response."""


class Call(Struct, gc=False):
    id: str | None
    name: str
    args: Raw = ABSENT
    # The id of an earlier request for approval of this same call.
    approval_id: str | None = None


class Result(Struct, gc=False):
    id: str | None
    name: str | None
    content: Any
    # None when the format cannot tell.
    is_error: bool | None = None


class Message(Struct):
    role: Role
    text: str | None = None
    refusal: str | None = None
    calls: list[Call] = []
    results: list[Result] = []
    # It had words, but they were not recorded.
    withheld: bool = False
    # Why it may have had more calls than these.
    gaps: list[Gap] = []
    # It holds a summary that can take the place of the messages before it.
    compacts: bool = False
    # Gaps that apply only where the messages are the whole record. Callbacks or spans would show those calls.
    omissions: list[Gap] = []
    # The name of the agent or the user that it is from.
    speaker: str | None = None
    # Of a reply, where its format records them.
    model: str | None = None
    usage: Members | None = None
    structured: Any = None
    # It was an item of its own, which belongs to the reply before it if there is one.
    is_item: bool = False
    # Its calls count only if no other message has their ids.
    repeats: bool = False
    # The agent that takes over after it.
    hands_to: str | None = None
    # Its result is a shell command's, written as text.
    from_shell: bool = False
    # Of an unknown message: earlier turns as a framework retells them. Watched traffic has seen the turns themselves.
    retelling: str | None = None

    @property
    def words(self) -> str | None:
        return self.text if self.text or self.refusal is None else self.refusal

    @property
    def is_users(self) -> bool:
        """Some formats send tool results under the user's role."""
        return self.role == "user" and (self.text is not None or self.withheld or not self.results)

    @property
    def is_unreadable(self) -> bool:
        return self.role == "unknown" and any(gap.remedy == FORMAT_REMEDY for gap in self.gaps)

    def bill(self, model: object, usage: object) -> None:
        self.model = model if isinstance(model, str) else None
        self.usage = usage if isinstance(usage, dict) else None

    def add_call(self, call_id: object, name: object, arguments: Any) -> Call:
        if not isinstance(name, str) or not name.strip():
            raise TranscriptError("a tool call has no name")
        self.calls.append(call := Call(_id(call_id), name, arguments_of(arguments)))
        return call

    def add_result(self, call_id: object, name: object, content: Any, is_error: bool | None = None) -> None:
        tool = name if isinstance(name, str) and name.strip() else None
        content, failed = without_mcp_wrapper(content)
        self.results.append(Result(_id(call_id), tool, without_text_blocks(content), failed or is_error))


class Response(Struct):
    """A provider's response, with its reply still in the provider's own messages."""

    messages: list[Any]
    model: Any = None
    tokens: Tokens = Tokens()
    # Messages whose calls count, though a later prompt would not repeat them: other choices, and searches.
    extras: list[Any] = []
    # What was sent for it, if the response itself shows that. Its tokens then cover only the last request.
    history: list[Any] | None = None
    cut_off: bool = False
    # The member which says that earlier messages are kept on the provider's server.
    server_state: str | None = None
    structured: Any = None
    # The members that were neither read nor known to hold no call.
    unread: Members = {}


# Adds a content block to its message. Returns the block's words, if it has any.
BlockReader = Callable[[Message, Members], str | None]
# Reads a message or an item that the formats' tables cover.
ChatReader = Callable[[Members], Message]


class Format(Struct, frozen=True):
    roles: dict[str, Role] = {}
    # Content blocks by their `type`, and blocks without one by the member that they have.
    blocks: dict[str, BlockReader] = {}
    untyped_blocks: dict[str, BlockReader] = {}
    # Blocks that may also stand in the list of messages by themselves, with no role.
    items: dict[str, BlockReader] = {}
    # Members of a message, each with a reader of its value.
    members: dict[str, Callable[[Message, Any], None]] = {}
    # Members of a message or of a text block that are known to hold no call.
    inert_members: tuple[str, ...] = ()
    # For messages with an outline of their own: rewrites one as what the tables cover, and has that read.
    # Returns None for a message of another format.
    convert: Callable[[Members, ChatReader], list[Message] | None] | None = None
    # Each such message has one of these members.
    marks: tuple[str, ...] = ()


def hidden_agent(tool: str) -> Gap:
    cause = f"the tool {clip(tool, 100)!r} runs an agent whose own calls are not among the steps"
    return Gap(cause, WATCH_REMEDY)


def no_call(message: Message, block: Members) -> None:
    """The reader of a block that holds neither a call nor a part of the answer."""


def text_block(message: Message, block: Members) -> str | None:
    text = first(block, "text", "content")
    message.withheld |= text is None
    return None if text is None else as_text(text)


def compaction(message: Message, block: Members) -> None:
    message.compacts = True


def first(members: Members, *names: str) -> Any:
    for name in names:
        if (value := members.get(name)) is not None:
            return value
    return None


def other_members(members: Members, *known: str) -> Members:
    return {name: value for name, value in members.items() if name not in known}


def object_in(value: Any) -> Members:
    """An absent object reads as an empty one."""
    if value is not None and not isinstance(value, dict):
        raise TranscriptError(f"expected an object, got {type(value).__name__}")
    return value or {}


def list_in(value: Any) -> list[Any]:
    if value is not None and not isinstance(value, list | tuple):
        raise TranscriptError(f"expected a list, got {type(value).__name__}")
    return list(value or ())


def is_truncated(text: str) -> bool:
    """Whether it ends in a logger's mark, such as `... [truncated]`."""
    end = text[-80:]
    return "runcated" in end.lower() and bool(_TRUNCATION_MARK.search(end))


def arguments_of(given: Any) -> Raw:
    if not isinstance(given, str):
        return ABSENT if given is None else raw(given)
    if parsed := embedded_json(given, "{"):
        return parsed
    return ABSENT if is_truncated(given) else raw({"raw_arguments": given} if given.strip() else {})


def result_of(content: Any) -> Raw:
    """Text that spells an object or a list reads as that value."""
    if content is None:
        return ABSENT
    return (isinstance(content, str) and embedded_json(content)) or raw(content)


def without_text_blocks(content: Any) -> Any:
    """A tool's result that is a list of text blocks, as one text."""
    if isinstance(content, list) and content and all(_is_text_block(block) for block in content):
        return "\n".join(block["text"] for block in content)
    return content


def without_mcp_wrapper(content: Any) -> tuple[Any, bool]:
    """Some frameworks hand the model an MCP server's whole answer, or its blocks, in place of what the tool gave."""
    value = content
    if isinstance(content, str):
        if not (_MCP_OPENING.match(content) and (text := embedded_json(content))):
            return content, False
        with suppress(InvalidTrace):
            value = payload(text)
    if isinstance(value, dict) and isinstance(value.get("content"), list) and value.keys() <= _MCP_MEMBERS:
        blocks, failed = value["content"], bool(first(value, "isError", "is_error"))
        if all(map(_is_text_block, blocks)):
            return blocks or first(value, "structuredContent", "structured_content"), failed
        return content, failed
    blocks = value if isinstance(value, list) else [value]
    is_text = blocks and all(_is_text_block(block) and block.keys() <= _MCP_BLOCK_MEMBERS for block in blocks)
    return blocks if is_text else content, False


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str)


def _id(given: object) -> str | None:
    return None if given is None else str(given)
