"""LangChain and LangGraph, through their callbacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Self
from uuid import UUID

from attest._proto.traces import Trace
from attest.adapters._values import as_data, assemble, begin, end, field, framework, readable, spend_of
from attest.adapters.base import BaseAdapter
from attestd.traces.activity import Activity, Kind
from attestd.traces.messages import Message, arguments_of, result_of, without_text_blocks
from attestd.wire.values import payload, raw

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "chat": "user"}
_KEPT_BLOCKS = ("text", "server_tool_call", "server_tool_result")


@cache
def _as_handler(cls: type) -> type:
    """LangChain checks a handler's class, which cannot be named until LangChain is imported."""
    base = framework("langchain_core.callbacks", "langchain-core").BaseCallbackHandler
    return cls if issubclass(cls, base) else type(cls.__name__, (cls, base), {"__module__": cls.__module__})


class LangChainCallbackHandler(BaseAdapter):
    """Pass it in `callbacks`, to one call or to each turn of a conversation. Then call `build_trace`."""

    # Async runs would otherwise call it from a thread pool, out of order.
    run_inline = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        plain: type = cls
        handler: Self = object.__new__(_as_handler(plain))
        return handler

    def __init__(self, agent_id: str | None = None) -> None:
        super().__init__(agent_id)
        self._roots: list[Activity] = []
        self._runs: dict[UUID, Activity] = {}
        self._built: Trace | None = None

    def build_trace(self, cost_usd: float | None = None) -> Trace:
        if self._built is not None:
            raise RuntimeError("build_trace() was already called; use a new handler for each trace")
        self._built = trace = assemble(self._roots, self._agent_id)
        assert trace.metadata is not None
        trace.metadata.cost_usd = cost_usd
        return trace

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        chain = self._begin("chain", serialized, run)
        if run.get("parent_run_id") not in self._runs:
            # Even with no words to show, as when a graph resumes, this is one run.
            chain.prompt = _asked(inputs) or [Message("system")]
            chain.conversation_id = None if (thread := field(run, "metadata", "thread_id")) is None else str(thread)

    def on_chain_end(self, outputs: Any, **run: Any) -> None:
        if (chain := self._end(run)) and chain.prompt:
            chain.reply = _answer(outputs)
            if (structured := field(outputs, "structured_response")) is not None:
                chain.structured = raw(as_data(structured))

    def on_chat_model_start(self, serialized: Any, messages: list[list[Any]], **run: Any) -> None:
        self._begin_model(run).prompt = readable(map(_chat_message, messages[0]))

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self._begin_model(run).prompt = [Message("user", as_data(prompts[0]))]

    def on_llm_end(self, response: Any, **run: Any) -> None:
        if model := self._end(run):
            generation = field(response.generations, 0, 0)
            message = field(generation, "message")
            model.reply = _answer(message or field(generation, "text"))
            usage = field(message, "usage_metadata") or field(response, "llm_output", "token_usage")
            model.spend = spend_of(usage)
            model.model = model.model or field(message, "response_metadata", "model_name")

    def on_tool_start(self, serialized: Any, input_str: str, inputs: Any = None, **run: Any) -> None:
        tool = self._begin("tool", serialized, run)
        tool.args = arguments_of(as_data({"input": input_str} if inputs is None else inputs))
        tool.call_id = run.get("tool_call_id")

    def on_tool_end(self, output: Any, **run: Any) -> None:
        # A LangGraph tool may return a Command, with its message inside.
        message = field(output, "update", "messages", -1) or output
        is_message = field(message, "tool_call_id") is not None
        content = field(message, "content") if is_message else output
        failed = is_message and field(message, "status") == "error"
        if tool := self._end(run, content if failed else None):
            tool.result = raw(_tool_result(content, failed))

    def on_tool_error(self, error: BaseException, **run: Any) -> None:
        if tool := self._end(run, error):
            tool.result = raw(_tool_result(str(error), failed=True))

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._begin("retrieval", serialized, run).args = raw({"query": as_data(query)})

    def on_retriever_end(self, documents: Any, **run: Any) -> None:
        if retrieval := self._end(run):
            found = [{"text": field(each, "page_content"), "metadata": field(each, "metadata")} for each in documents]
            retrieval.result = raw({"documents": as_data(found)})

    def on_chain_error(self, error: BaseException, **run: Any) -> None:
        self._end(run, error)

    on_llm_error = on_retriever_error = on_chain_error

    def _begin(self, kind: Kind, serialized: Any, run: dict[str, Any]) -> Activity:
        activity = self._runs[run["run_id"]] = begin(kind, field(serialized, "name") or run.get("name") or kind)
        parent = self._runs.get(run.get("parent_run_id"))  # type: ignore[arg-type]
        activity.agent_id = field(run, "metadata", "lc_agent_name")
        (parent.children if parent else self._roots).append(activity)
        return activity

    def _begin_model(self, run: dict[str, Any]) -> Activity:
        names = [("metadata", "ls_model_name"), ("invocation_params", "model_name"), ("invocation_params", "model")]
        name = next(filter(None, (field(run, *path) for path in names)), None)
        model = self._begin("model", {"name": name or "llm"}, run)
        model.model = name
        return model

    def _end(self, run: dict[str, Any], error: object = None) -> Activity | None:
        if activity := self._runs.get(run["run_id"]):
            end(activity, error)
        return activity


class LangChainAdapter(BaseAdapter):
    """`with adapter.capture() as handler:` leaves the trace in `adapter.trace`, even if the run raises."""

    trace: Trace | None = None

    @contextmanager
    def capture(self) -> Iterator[LangChainCallbackHandler]:
        self.trace, handler = None, LangChainCallbackHandler(self._agent_id)
        try:
            yield handler
        finally:
            self.trace = handler._built or handler.build_trace()


def _tool_result(content: Any, failed: bool) -> dict[str, Any]:
    return {"error" if failed else "output": payload(result_of(without_text_blocks(as_data(content))))}


def _chat_message(message: Any) -> dict[str, Any]:
    if field(message, "tool_call_id") is not None:
        failed = message.status == "error"
        content = _tool_result(message.content, failed)
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": content, "is_error": failed}
    blocks = [block for block in message.content_blocks if block["type"] in _KEPT_BLOCKS]
    calls = [*(field(message, "tool_calls") or ()), *(field(message, "invalid_tool_calls") or ())]
    role = field(message, "role") or _ROLES.get(message.type, message.type)
    return {"role": role, "content": blocks, "tool_calls": calls, "name": message.name}


def _asked(inputs: Any) -> list[Message] | None:
    if isinstance(inputs, Mapping):
        inputs = next((inputs[key] for key in ("input", "messages", "query", "question") if inputs.get(key)), None)
    # A graph's state need not hold messages at all.
    with suppress(ValueError, NotImplementedError, TypeError, KeyError):
        convert = framework("langchain_core.messages", "langchain-core").convert_to_messages
        return readable(map(_chat_message, convert(inputs if isinstance(inputs, list) else [inputs])))
    return None


def _answer(outputs: Any) -> list[Message] | None:
    if isinstance(outputs, Mapping):
        named = (outputs[key] for key in ("output", "result", "text", "answer") if key in outputs)
        outputs = field(outputs, "messages", -1) or next(named, None)
    if isinstance(outputs, str):
        return [Message("assistant", as_data(outputs))]
    return readable([_chat_message(outputs)]) if hasattr(outputs, "content_blocks") else None
