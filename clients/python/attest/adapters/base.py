"""What adapters share. They describe a run as activities, and the engine's code lays out the trace."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from attest._proto.traces import Trace
from attest.adapters._values import as_data, assemble, chat_data, field, spend_of
from attest.trace import TraceBuilder
from attestd.traces.activity import Activity, Spend
from attestd.traces.dialogue import last_words
from attestd.traces.messages import Call, Message, Result, arguments_of, read_messages
from attestd.wire.values import payload


class BaseAdapter:
    def __init__(self, agent_id: str | None = None) -> None:
        self._agent_id = agent_id

    def _create_builder(self) -> TraceBuilder:
        return TraceBuilder(self._agent_id)

    def _now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def _resolve_timestamps(self, started_at_ms: int | None, ended_at_ms: int | None) -> tuple[int, int]:
        now = self._now_ms()
        return now if started_at_ms is None else started_at_ms, now if ended_at_ms is None else ended_at_ms


class BaseProviderAdapter(BaseAdapter, ABC):
    """Converts a finished response. It never calls a model, and never prices one."""

    def trace_from_response(
        self,
        response: Any,
        input_messages: Iterable[Any] | str | None = None,
        started_at_ms: int | None = None,
        ended_at_ms: int | None = None,
        *,
        earlier_responses: Iterable[Any] = (),
        error_pattern: str | None = None,
        **metadata: Any,
    ) -> Trace:
        """`input_messages` give the conversation and its earlier tool calls. `metadata`: cost_usd, latency_ms.

        The tokens of `earlier_responses`, those of a tool loop, are added to the total. It is unset if the
        messages show more rounds of that loop than there are earlier responses.
        A tool result that matches the regex `error_pattern` marks its call as failed.
        """
        sent = None if input_messages is None else chat_data(input_messages)
        reply = self._reply(response)
        model = self._extract_model(response, **metadata)
        call = Activity("model", "completion", *self._resolve_timestamps(started_at_ms, ended_at_ms), model=model)
        call.prompt, call.reply = self._prompt(response, sent, reply), [reply]
        call.spend = Spend(*self._extract_token_split(response), self._extract_total_tokens(response))
        trace = assemble([call], self._agent_id, error_pattern)
        trace.input = self._extract_input(sent, **metadata)
        trace.output = self._build_output(response, self._extract_completion(response), **metadata)
        counts = [self._extract_total_tokens(each) for each in (*earlier_responses, response)]
        assert trace.metadata is not None
        if None in counts or len(counts) <= _tool_rounds(call.prompt):
            trace.metadata.total_tokens = None
        else:
            trace.metadata.total_tokens = sum(filter(None, counts))
        trace.metadata.cost_usd, trace.metadata.latency_ms = metadata.get("cost_usd"), metadata.get("latency_ms")
        if trace.metadata.latency_ms is None and started_at_ms is not None and ended_at_ms is not None:
            trace.metadata.latency_ms = ended_at_ms - started_at_ms
        return trace

    @abstractmethod
    def _extract_completion(self, response: Any) -> str: ...

    @abstractmethod
    def _extract_model(self, response: Any, **metadata: Any) -> str | None: ...

    @abstractmethod
    def _extract_total_tokens(self, response: Any) -> int | None: ...

    @abstractmethod
    def _extract_tool_calls(self, response: Any) -> list[dict[str, Any]]:
        """Each has `name` and `args`. It may have `id`, and `result` and `failed` if the provider ran it."""

    def _extract_input(self, input_messages: list[Any] | None, **metadata: Any) -> dict[str, Any] | None:
        return None if input_messages is None else {"messages": input_messages}

    def _build_output(self, response: Any, completion_text: str, **metadata: Any) -> dict[str, Any]:
        return {"message": completion_text}

    def _extract_token_split(self, response: Any) -> tuple[int | None, int | None]:
        return None, None

    def _extract_refusal(self, response: Any) -> str | None:
        return None

    def _history(self, response: Any, sent: list[Any]) -> list[Any]:
        return sent

    def _reply(self, response: Any) -> Message:
        reply = Message("assistant", self._extract_completion(response), self._extract_refusal(response))
        for call in self._extract_tool_calls(response):
            reply.calls.append(Call(call.get("id"), call["name"], arguments_of(as_data(call.get("args")))))
            if "result" in call:
                reply.results.append(Result(call.get("id"), call["name"], as_data(call["result"]), call.get("failed")))
        return reply

    def _prompt(self, response: Any, sent: list[Any] | None, reply: Message) -> list[Message]:
        history = self._history(response, sent or [])
        prompt = read_messages([{"role": "user", "content": m} if isinstance(m, str) else m for m in history])
        # A tool loop often appends the reply to its messages before it is done with them.
        for start in range(len(prompt) - 1, -1, -1):
            if prompt[start].role == "user" or (prompt[start].results and not prompt[start].calls):
                break
            if _gist(prompt[start:]) == _gist([reply]):
                return prompt[:start]
        return prompt


class ChatAdapter(BaseProviderAdapter):
    """For a provider whose replies are in a format that the engine's message reader knows."""

    @abstractmethod
    def _messages(self, response: Any) -> list[Any] | None:
        """The reply, as it would be sent back in a prompt. None if this is no response of the provider's."""

    def _read(self, response: Any) -> list[Message]:
        messages = self._messages(response)
        if messages is None:
            kind, problem = type(response).__name__, "collect a stream into its final response first"
            raise TypeError(f"{type(self).__name__} needs a finished response, not a {kind}; {problem}")
        return read_messages(chat_data(messages))

    def _spend(self, response: Any) -> Spend:
        return spend_of(field(response, "usage")) or Spend()

    def _extract_completion(self, response: Any) -> str:
        return last_words(self._read(response)) or ""

    def _extract_refusal(self, response: Any) -> str | None:
        return "".join(message.refusal or "" for message in self._read(response)) or None

    def _extract_tool_calls(self, response: Any) -> list[dict[str, Any]]:
        calls: list[dict[str, Any]] = []
        for message in self._read(response):
            calls += [{"id": call.id, "name": call.name, "args": payload(call.args)} for call in message.calls]
            for result in message.results:
                for call in [call for call in calls if call["id"] == result.id and "result" not in call][:1]:
                    call.update(result=result.content, failed=bool(result.is_error))
        return calls

    def _extract_model(self, response: Any, **metadata: Any) -> str | None:
        model: str | None = field(response, "model")
        return model

    def _extract_total_tokens(self, response: Any) -> int | None:
        return self._spend(response).tokens

    def _extract_token_split(self, response: Any) -> tuple[int | None, int | None]:
        spend = self._spend(response)
        return spend.input_tokens, spend.output_tokens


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


def _gist(messages: list[Message]) -> tuple[str, list[tuple[str | None, str]]]:
    text = last_words(messages) or ""
    return text, [(call.id, call.name) for message in messages for call in message.calls]
