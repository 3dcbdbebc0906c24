"""An OpenAI-style chat transcript as a trace. Anthropic's tool blocks are read too."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from attestd.checks.text import Regex
from attestd.wire.display import clip
from attestd.wire.repair import decode_leniently
from attestd.wire.trace import ABSENT, Step, StepError, Trace, Turn
from attestd.wire.values import as_text, raw

_ANY_JSON = msgspec.json.Decoder(Raw)
_INSTRUCTION_ROLES = ("system", "developer")


class TranscriptError(ValueError):
    """The messages cannot be read without the risk of overlooking a call."""


class _Function(Struct):
    name: str
    arguments: Any = None
    input: Any = None


class _ToolCall(Struct):
    id: str | int | None = None
    function: _Function | None = None
    custom: _Function | None = None
    # Some frameworks flatten `function` away.
    name: str | None = None
    args: Any = None
    arguments: Any = None


class _Part(Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class _Message(Struct):
    role: str
    content: Any = None
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | int | None = None
    is_error: bool | None = None


def trace_from_messages(
    messages: Sequence[Mapping[str, Any]], trace_id: str | None = None, error_pattern: str | None = None
) -> Trace:
    """A tool result that matches `error_pattern` (RE2) marks its call as failed. Raises ValueError."""
    if not isinstance(messages, list | tuple) or not messages:
        raise TranscriptError("messages must be a non-empty list")
    reader = _Reader(Regex(error_pattern) if error_pattern else None)
    for position, message in enumerate(messages):
        try:
            reader.read(_typed(message))
        except (msgspec.ValidationError, TranscriptError) as error:
            raise TranscriptError(f"messages[{position}]: {clip(str(error))}") from None
    return reader.finish(trace_id or "transcript")


def _typed(message: Mapping[str, Any]) -> _Message:
    typed = msgspec.convert(message, _Message)
    for key in ("toolCalls", "functionCall", "toolInvocations", "parts"):
        if message.get(key):
            raise TranscriptError(f"`{key}` is not read; use the chat format's `content` and `tool_calls`")
    return typed


def _parts(content: Any) -> list[_Part]:
    if content is None or isinstance(content, str):
        return [_Part(text=content)]
    items = content if isinstance(content, list) else [content]
    return [_Part(text=item) if isinstance(item, str) else msgspec.convert(item, _Part) for item in items]


def _text(parts: list[_Part]) -> str | None:
    texts = [text for part in parts for text in (part.text, part.refusal) if text is not None]
    return "\n".join(texts) if texts else None


def _json_inside(text: str, openers: str) -> Raw | None:
    if text.lstrip().startswith(tuple(openers)):
        with suppress(msgspec.DecodeError, RecursionError):
            return Raw(msgspec.json.format(decode_leniently(_ANY_JSON, text.encode(errors="replace")), indent=-1))
    return None


def _arguments(given: Any) -> Raw:
    if not isinstance(given, str):
        return ABSENT if given is None else raw(given)
    return _json_inside(given, "{") or raw({"raw_arguments": given} if given.strip() else {})


class _Reader:
    def __init__(self, error_pattern: Regex | None) -> None:
        self._error_pattern = error_pattern
        self._records_failures = error_pattern is not None
        self._steps: list[Step] = []
        self._turns: list[Turn] = []
        self._unanswered: list[Step] = []
        # Unanswered calls of earlier replies. Ids repeat, so only the latest call keeps one.
        self._overdue: dict[str | None, Step] = {}
        self._question: str | None = None
        self._answer: str | None = None

    def read(self, message: _Message) -> None:
        role = message.role.lower()
        if role in ("tool", "function"):
            self._result(message.tool_call_id, message.name, message.content, message.is_error)
        elif role == "user":
            self._user(_parts(message.content))
        elif role == "assistant":
            self._assistant(message, _parts(message.content))
        elif role not in _INSTRUCTION_ROLES:
            raise TranscriptError(f"unknown role {message.role!r}; use system, user, assistant or tool")

    def finish(self, trace_id: str) -> Trace:
        return Trace(
            trace_id=trace_id,
            # Version 2 promises that failures are marked, which a bare transcript cannot.
            schema_version=2 if self._records_failures else 1,
            input=ABSENT if self._question is None else raw({"message": self._question}),
            output=raw({"message": self._answer}),
            steps=self._steps,
            turns=self._turns,
        )

    def _user(self, parts: list[_Part]) -> None:
        results = [part for part in parts if part.type == "tool_result"]
        for part in results:
            self._result(part.tool_use_id, None, part.content, part.is_error)
        text = _text(parts)
        if text is not None or not results:
            self._turns.append(Turn(len(self._turns), [], input=raw({"message": text})))
            self._question = text if self._question is None else self._question

    def _assistant(self, message: _Message, parts: list[_Part]) -> None:
        self._overdue |= {step.tool_call_id: step for step in self._unanswered}
        self._unanswered = []
        text = _text(parts) or message.refusal
        self._add(Step("llm_call", "completion", result=raw({"completion": text})))
        if text:
            self._turns[-1].output = raw({"message": text})
            self._answer = text
        for part in parts:
            if part.type.endswith("tool_use"):
                self._call(part.id, part.name, part.input)
            elif part.type.endswith("tool_result"):
                self._result(part.tool_use_id, None, part.content, part.is_error)
            elif "call" in part.type or "tool" in part.type:
                raise TranscriptError(f"content of type {part.type!r} is not read; put calls in `tool_calls`")
        legacy = [_ToolCall(function=message.function_call)] if message.function_call else []
        for call in message.tool_calls or legacy:
            if function := call.function or call.custom:
                self._call(call.id, function.name, function.input if function.arguments is None else function.arguments)
            else:
                self._call(call.id, call.name, call.args if call.arguments is None else call.arguments)

    def _add(self, step: Step) -> Step:
        if not self._turns or self._turns[-1].output:
            self._turns.append(Turn(len(self._turns), []))
        indices = self._turns[-1].step_indices
        assert indices is not None
        indices.append(len(self._steps))
        self._steps.append(step)
        return step

    def _call(self, call_id: str | int | None, name: str | None, arguments: Any) -> None:
        if not name:
            raise TranscriptError("a tool call has no name")
        step = Step("tool_call", name, _arguments(arguments), tool_call_id=None if call_id is None else str(call_id))
        self._unanswered.append(self._add(step))

    def _result(self, call_id: str | int | None, name: str | None, content: Any, is_error: bool | None) -> None:
        step = self._answered_call(None if call_id is None else str(call_id), name)
        if (
            isinstance(content, list)
            and content
            and all(isinstance(part, dict) and part.get("type") == "text" for part in content)
        ):
            content = _text(_parts(content))
        text = "" if content is None else as_text(content)
        if content is not None:
            step.result = _json_inside(text, "{[") or raw(content)
        self._records_failures |= is_error is not None
        if is_error or (self._error_pattern and self._error_pattern.matches(text.encode(errors="replace"))):
            step.error = StepError("tool_error", clip(text))

    def _answered_call(self, call_id: str | None, name: str | None) -> Step:
        for position, step in enumerate(self._unanswered):
            same_call = call_id is None or step.tool_call_id in (call_id, None)
            if same_call and name in (None, step.name):
                return self._unanswered.pop(position)
        self._overdue |= {step.tool_call_id: step for step in self._unanswered if step.tool_call_id == call_id}
        if late := self._overdue.pop(call_id, None):
            self._unanswered = [step for step in self._unanswered if step is not late]
            return late
        if not name:
            raise TranscriptError(f"no tool call has the id {call_id!r} that this result answers")
        # The call was cut from the transcript, but its result proves that it was made.
        return self._add(Step("tool_call", name, tool_call_id=call_id))
