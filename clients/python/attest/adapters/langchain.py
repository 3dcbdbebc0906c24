"""LangChain and LangGraph, through their callbacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

from attest._proto.traces import Trace, client_trace, new_trace_id
from attest.adapters._values import as_data, field, framework
from attest.adapters.base import BaseAdapter
from attestd.traces.langchain import Event, trace_from_events

_METADATA = ("ls_model_name", "lc_agent_name", "thread_id")
_MESSAGE_MEMBERS = (
    *("type", "role", "name", "tool_calls", "invalid_tool_calls", "additional_kwargs"),
    *("tool_call_id", "status", "usage_metadata", "response_metadata"),
)
# How deep in a graph's state to look for messages.
_STATE_DEPTH = 4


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
        self._events: list[Event] = []
        # Whether each run that has started is outside every other.
        self._is_root: dict[object, bool] = {}
        self._built: Trace | None = None

    def build_trace(self, cost_usd: float | None = None) -> Trace:
        if self._built is not None:
            raise RuntimeError("build_trace() was already called; use a new handler for each trace")
        self._built = trace = client_trace(trace_from_events(self._events, new_trace_id()))
        assert trace.metadata is not None
        trace.agent_id = self._agent_id or trace.agent_id
        trace.metadata.cost_usd = trace.metadata.cost_usd if cost_usd is None else cost_usd
        return trace

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        # Each node of a graph is given the whole state, and only the outermost one's is read.
        self._start("chain", serialized, None if run.get("parent_run_id") in self._is_root else inputs, run)

    def on_chain_end(self, outputs: Any, **run: Any) -> None:
        self._note("end", outputs if self._is_root.get(run["run_id"]) else None, run)

    def on_chat_model_start(self, serialized: Any, messages: list[Any], **run: Any) -> None:
        name = field(run, "invocation_params", "model_name") or field(run, "invocation_params", "model")
        self._start("model", {"name": name}, messages[0], run | {"name": None})

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self.on_chat_model_start(serialized, prompts, **run)

    def on_llm_end(self, response: Any, **run: Any) -> None:
        choices = [
            {"text": each.text, "message": field(each, "message")} for each in field(response.generations, 0) or ()
        ]
        self._note("end", {"generations": [choices], "llm_output": response.llm_output}, run)

    def on_tool_start(self, serialized: Any, input_str: str, inputs: Any = None, **run: Any) -> None:
        self._start("tool", serialized, input_str if inputs is None else inputs, run)

    def on_tool_end(self, output: Any, **run: Any) -> None:
        is_command = field(output, "update", "messages") is not None
        self._note("end", {"update": field(output, "update")} if is_command else output, run)

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._start("retrieval", serialized, query, run)

    def on_retriever_end(self, documents: Any, **run: Any) -> None:
        found = [{name: field(each, name) for name in ("page_content", "metadata")} for each in documents]
        self._note("end", found, run)

    def on_chain_error(self, error: BaseException, **run: Any) -> None:
        self._note("error", {"type": type(error).__name__, "message": str(error)}, run)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error

    def _start(self, kind: str, serialized: Any, data: Any, run: dict[str, Any]) -> None:
        parent = run.get("parent_run_id")
        self._is_root[run["run_id"]] = parent not in self._is_root
        self._note(
            kind,
            data,
            run,
            parent_id=parent and str(parent),
            name=field(serialized, "name") or run.get("name"),
            metadata=as_data({name: field(run, "metadata", name) for name in _METADATA}),
            call_id=run.get("tool_call_id"),
        )

    def _note(self, event: Any, data: Any, run: dict[str, Any], **more: Any) -> None:
        data = as_data(_plain(data))
        self._events.append(Event(event, str(run["run_id"]), time_ms=self._now_ms(), data=data, **more))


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


def _plain(value: Any, depth: int = 0) -> Any:
    """With each message as a dict. Its standard blocks are the same for every provider."""
    if hasattr(value, "content_blocks"):
        content = value.content_blocks if field(value, "tool_call_id") is None else value.content
        return {name: field(value, name) for name in _MESSAGE_MEMBERS} | {"content": content}
    if depth <= _STATE_DEPTH and isinstance(value, Mapping):
        return {key: _plain(member, depth + 1) for key, member in value.items()}
    if depth <= _STATE_DEPTH and isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return value
