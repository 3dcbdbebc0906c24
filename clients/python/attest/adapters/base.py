"""What adapters share. They take values out of a library's objects, and the engine's code lays out the trace."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from attest._proto.traces import Trace, client_trace, new_trace_id
from attest.adapters._values import as_data, chat_data, sdk_data
from attest.trace import TraceBuilder
from attestd.traces.responses import NotAResponse, Provider, ProviderRun, Reply, read_response, trace_from_replies
from attestd.wire.values import payload

_REPLY_HOOKS = ("_extract_completion", "_extract_refusal", "_extract_tool_calls")
_TOKEN_HOOKS = ("_extract_total_tokens", "_extract_token_split")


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
    """Converts a finished response. It never calls a model."""

    _provider: Provider = "custom"

    def trace_from_response(
        self,
        response: Any,
        input_messages: Iterable[Any] | str | None = None,
        started_at_ms: int | None = None,
        ended_at_ms: int | None = None,
        *,
        earlier_responses: Iterable[Any] = (),
        system: Any = None,
        error_pattern: str | None = None,
        **metadata: Any,
    ) -> Trace:
        """`input_messages` give the conversation and its earlier tool calls. Without them the record is incomplete.

        `earlier_responses` are the other responses of a tool loop. Their calls are kept, and their tokens added.
        The total is unset if the messages show more rounds of that loop than there are earlier responses.
        `system` is a system prompt that was sent apart from the messages.
        A tool result that matches the regex `error_pattern` marks its call as failed.
        `metadata` takes `latency_ms`, and `cost_usd` in place of the cost at listed prices.
        """
        sent = None if input_messages is None else chat_data(input_messages)
        run = ProviderRun(
            self._provider,
            None,
            input_messages=sent,
            system=as_data(system),
            error_pattern=error_pattern,
            model=metadata.get("model"),
            structured_output=as_data(metadata.get("structured_output")),
            started_at_ms=started_at_ms,
            ended_at_ms=ended_at_ms,
            now_ms=self._now_ms(),
            latency_ms=metadata.get("latency_ms"),
            cost_usd=metadata.get("cost_usd"),
            agent_id=self._agent_id,
            trace_id=new_trace_id(),
        )
        replies = [self._reply(each, **metadata) for each in (*earlier_responses, response)]
        trace = client_trace(trace_from_replies(run, replies))
        if self._overrides(BaseProviderAdapter, "_extract_input"):
            trace.input = self._extract_input(sent, **metadata)
        if self._overrides(BaseProviderAdapter, "_build_output"):
            trace.output = self._build_output(response, replies[-1].words, **metadata)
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

    def _overrides(self, base: type, *hooks: str) -> bool:
        return any(getattr(type(self), hook) is not getattr(base, hook) for hook in hooks)

    def _reply(self, response: Any, **metadata: Any) -> Reply:
        input_tokens, output_tokens = self._extract_token_split(response)
        extracted = {
            "completion": self._extract_completion(response),
            "refusal": self._extract_refusal(response),
            "calls": self._extract_tool_calls(response),
            "model": self._extract_model(response, **metadata),
            "total_tokens": self._extract_total_tokens(response),
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
        }
        return read_response("custom", as_data(extracted))


class ChatAdapter(BaseProviderAdapter):
    """For a provider whose responses the engine's code reads. The hooks are here for subclasses to override."""

    def _data(self, response: Any) -> Any:
        return sdk_data(response)

    def _read(self, response: Any) -> Reply:
        try:
            return read_response(self._provider, self._data(response))
        except NotAResponse as error:
            raise TypeError(f"{error} (got a {type(response).__name__})") from None

    def _reply(self, response: Any, **metadata: Any) -> Reply:
        reply = self._read(response)
        if self._overrides(ChatAdapter, "_extract_model", *_REPLY_HOOKS, *_TOKEN_HOOKS):
            extracted = super()._reply(response, **metadata)
            reply.model, reply.tokens = extracted.model, extracted.tokens
            if self._overrides(ChatAdapter, *_REPLY_HOOKS):
                reply.gaps += [gap for message in reply.messages for gap in message.gaps]
                reply.messages = extracted.messages
        return reply

    def _extract_completion(self, response: Any) -> str:
        return self._read(response).words

    def _extract_refusal(self, response: Any) -> str | None:
        return self._read(response).refusal

    def _extract_tool_calls(self, response: Any) -> list[dict[str, Any]]:
        calls: list[dict[str, Any]] = []
        for message in self._read(response).messages:
            calls += [{"id": call.id, "name": call.name, "args": payload(call.args)} for call in message.calls]
            for result in message.results:
                for call in [call for call in calls if call["id"] == result.id and "result" not in call][:1]:
                    call.update(result=result.content, failed=bool(result.is_error))
        return calls

    def _extract_model(self, response: Any, **metadata: Any) -> str | None:
        return self._read(response).model

    def _extract_total_tokens(self, response: Any) -> int | None:
        return self._read(response).tokens.total

    def _extract_token_split(self, response: Any) -> tuple[int | None, int | None]:
        return self._read(response).tokens[:2]
