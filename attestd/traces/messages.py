"""One message of any chat format: OpenAI's two, Anthropic's, Gemini's, Ollama's and OpenTelemetry's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from attestd.traces.unread import unread_call
from attestd.wire.display import clip
from attestd.wire.repair import decode_leniently
from attestd.wire.trace import ABSENT
from attestd.wire.values import as_text, raw

Role = Literal["system", "user", "assistant", "tool"]

_ANY_JSON = msgspec.json.Decoder(Raw)
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CALL_ENDINGS = ("tool_use", "_call")
_RESULT_ENDINGS = ("tool_result", "_call_response", "_output")
# In a block without a type, such as Bedrock's `toolUse`.
_CALL_KEYS = ("tool", "function", "args", "arguments")
# These speak of tools, but call none.
_TOOL_NOTICES = ("mcp_list_tools", "additional_tools", "tool_reference")
_RUN_BY_PROVIDER = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
_TEXT_TYPES = ("text", "input_text", "output_text")


class TranscriptError(ValueError):
    """The messages cannot be read without the risk of overlooking a call."""


class Call(Struct, gc=False):
    id: str | None
    name: str
    args: Raw = ABSENT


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

    @property
    def words(self) -> str | None:
        return self.text if self.text or self.refusal is None else self.refusal

    @property
    def is_users(self) -> bool:
        """Some formats send tool results under the user's role."""
        return self.role == "user" and (self.text is not None or self.withheld or not self.results)


class _Function(Struct):
    name: str | None = None
    arguments: Any = None
    input: Any = None
    args: Any = None

    @property
    def given(self) -> Any:
        return _first(self.arguments, self.input, self.args)


class _ToolCall(_Function):
    id: str | int | None = None
    # Some frameworks flatten this away.
    function: _Function | None = None
    custom: _Function | None = None


class _Part(_Function):
    """A content block, or an item of the Responses API."""

    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    content: Any = None
    id: str | int | None = None
    call_id: str | None = None
    tool_use_id: str | None = None
    tool_call_id: str | None = None
    action: Any = None
    output: Any = None
    response: Any = None
    result: Any = None
    is_error: bool | None = None
    error: Any = None
    status: str | None = None


class _Message(Struct):
    role: str
    content: Any = None
    parts: list[Any] | None = None
    refusal: str | None = None
    name: str | None = None
    tool_name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | int | None = None
    is_error: bool | None = None


_READ_KEYS = frozenset(_Message.__struct_fields__)


def read_messages(messages: Any) -> list[Message]:
    """Raises TranscriptError, naming the message at fault."""
    if not isinstance(messages, list | tuple):
        raise TranscriptError("messages must be a list")
    found = []
    for position, message in enumerate(messages):
        try:
            found.append(_read(message))
        except (msgspec.ValidationError, TranscriptError) as error:
            raise TranscriptError(f"messages[{position}]: {clip(str(error))}") from None
    return found


def arguments_of(given: Any) -> Raw:
    if not isinstance(given, str):
        return ABSENT if given is None else raw(given)
    return _json_inside(given, "{") or raw({"raw_arguments": given} if given.strip() else {})


def result_of(content: Any) -> Raw:
    """Text that holds a JSON object or list reads as that value."""
    if content is None:
        return ABSENT
    return (isinstance(content, str) and _json_inside(content, "{[")) or raw(content)


def without_text_blocks(content: Any) -> Any:
    """A tool's result that is a list of text blocks, as one text."""
    if isinstance(content, list) and content and all(_is_text_block(block) for block in content):
        return "\n".join(block["text"] for block in content)
    return content


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str)


def _json_inside(text: str, openers: str) -> Raw | None:
    if text.lstrip().startswith(tuple(openers)):
        with suppress(msgspec.DecodeError, RecursionError):
            return Raw(msgspec.json.format(decode_leniently(_ANY_JSON, text.encode(errors="replace")), indent=-1))
    return None


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _id(given: str | int | None) -> str | None:
    return None if given is None else str(given)


def _read(given: Any) -> Message:
    if isinstance(given, Mapping) and not given.get("role"):
        if given.get("parts"):
            given = {**given, "role": "user"}  # Gemini's default
        elif given.get("type") and (given.get("id") or given.get("call_id")):
            return _with_parts(Message("tool"), [given])
    typed = msgspec.convert(given, _Message)
    name = typed.role.lower()
    role = "assistant" if name == "model" and typed.content is None else _ROLES.get(name)
    if role is None:
        raise TranscriptError(f"unknown role {typed.role!r}; use system, user, assistant or tool")
    message = Message(role, refusal=typed.refusal)
    if role == "tool" and not typed.parts:
        content = without_text_blocks(typed.content)
        message.results.append(Result(_id(typed.tool_call_id), typed.name or typed.tool_name, content, typed.is_error))
    elif isinstance(typed.content, str) and not typed.parts:
        message.text = typed.content
    elif role != "system" and (parts := typed.parts or typed.content):
        _with_parts(message, parts if isinstance(parts, list) else [parts])
    in_parts = {call.id for call in message.calls} - {None}
    for call in typed.tool_calls or ([_ToolCall(function=typed.function_call)] if typed.function_call else []):
        if _id(call.id) not in in_parts:
            function = call.function or call.custom or call
            _add_call(message, call.id, function.name, function.given)
    if role != "tool" and (typed.parts or typed.function_call or not _READ_KEYS.issuperset(given)):
        # `parts` takes the place of `content`, and `tool_calls` that of `function_call`.
        unread = {*(given.keys() - _READ_KEYS), "function_call", *["content"] * bool(typed.parts)}
        _refuse_unread_calls({key: given[key] for key in given if key in unread}, message.calls)
    return message


def _refuse_unread_calls(members: Mapping[str, Any], read: list[Call]) -> None:
    """Frameworks keep calls in places of their own, such as `additional_kwargs`."""
    if path := unread_call(members, [(call.name, call.id, call.args) for call in read]):
        raise TranscriptError(f"`{path}` is not read; use the chat format's `content` and `tool_calls`")


def _with_parts(message: Message, parts: list[Any]) -> Message:
    texts: list[str] = []
    refusals: list[str] = []
    for given in parts:
        part = _Part(type="text", text=given) if isinstance(given, str) else msgspec.convert(given, _Part)
        kind = part.type
        if kind is None:
            _add_gemini_part(message, texts, given)
        elif kind in _TEXT_TYPES:
            text = _first(part.text, part.content)
            message.withheld |= text is None
            _add_text(texts, text, "" if kind == "output_text" else "\n")
        elif kind == "refusal":
            refusals.append(part.refusal or "")
        elif kind.endswith(_CALL_ENDINGS):
            _add_block_call(message, kind, part)
        elif kind.endswith(_RESULT_ENDINGS):
            _add_block_result(message, part)
        elif ("call" in kind or "tool" in kind) and kind not in _TOOL_NOTICES:
            raise TranscriptError(f"content of type {kind!r} is not read; put calls in `tool_calls`")
    if texts:
        message.text = "".join(texts[1:])
    if refusals:
        message.refusal = (message.refusal or "") + "".join(refusals)
    return message


def _add_text(texts: list[str], text: Any, separator: str) -> None:
    if text is not None:
        texts += separator, as_text(text)


def _add_call(message: Message, call_id: str | int | None, name: str | None, arguments: Any) -> None:
    if not name:
        raise TranscriptError("a tool call has no name")
    message.calls.append(Call(_id(call_id), name, arguments_of(arguments)))


def _add_block_call(message: Message, kind: str, part: _Part) -> None:
    """A tool that the provider ran itself is named by its type, and may carry its own result."""
    call_id = part.call_id or part.id
    hosted = None if kind.endswith(("tool_call", "tool_use", "function_call")) else kind.removesuffix("_call")
    _add_call(message, call_id, part.name or hosted, _first(part.given, part.action))
    failed = bool(part.error) or part.status == "failed"
    if failed or part.output is not None or (hosted in _RUN_BY_PROVIDER and part.status == "completed"):
        message.results.append(Result(_id(call_id), None, part.error or part.output, failed))


def _add_block_result(message: Message, part: _Part) -> None:
    call_id = part.tool_use_id or part.call_id or part.tool_call_id or part.id
    content = without_text_blocks(_first(part.content, part.output, part.response, part.result))
    # Anthropic's own tools report a failure as content of a type such as web_search_tool_result_error.
    failed = isinstance(content, dict) and str(content.get("type")).endswith("_tool_result_error")
    message.results.append(Result(_id(call_id), part.name, content, failed or part.status == "error" or part.is_error))


def _add_gemini_part(message: Message, texts: list[str], part: Mapping[str, Any]) -> None:
    members = {key.replace("_", "").lower(): value for key, value in part.items()}
    if call := members.get("functioncall") or members.get("toolcall"):
        typed = msgspec.convert(call, _Part)
        name = typed.name or str(call.get("tool_type") or call.get("toolType") or "").lower()
        _add_call(message, typed.id, name, typed.args or {})  # Gemini leaves empty arguments out
    elif answer := members.get("functionresponse") or members.get("toolresponse"):
        typed = msgspec.convert(answer, _Part)
        failed = isinstance(typed.response, dict) and bool(typed.response.get("error"))
        message.results.append(Result(_id(typed.id), typed.name, typed.response, failed))
    elif code := members.get("executablecode"):
        _add_call(message, None, "code_execution", code)
    elif isinstance(ran := members.get("codeexecutionresult"), dict):
        message.results.append(Result(None, "code_execution", ran, ran.get("outcome") != "OUTCOME_OK"))
    elif key := next((key for key in part if part[key] and key.lower().startswith(_CALL_KEYS)), None):
        raise TranscriptError(f"content with `{key}` and no type is not read; put calls in `tool_calls`")
    elif not members.get("thought"):
        _add_text(texts, members.get("text"), "")
