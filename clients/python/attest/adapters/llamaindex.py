"""LlamaIndex, through its instrumentation."""

from typing import Any, Self

from attest._proto.traces import Trace
from attest.adapters._captures import Capture
from attest.adapters._values import as_data, assemble, begin, end, failure, field, framework, readable, spend_of
from attest.adapters.base import BaseAdapter
from attestd.traces.activity import Activity
from attestd.traces.messages import Message, arguments_of, result_of
from attestd.wire.values import raw


class LlamaIndexInstrumentationHandler(BaseAdapter):
    """Records while it is attached: inside `with`, or between `attach` and `detach`."""

    def __init__(self, agent_id: str | None = None) -> None:
        super().__init__(agent_id)
        self._roots: list[Activity] = []
        self._spans: dict[str | None, Activity] = {}
        self._root_of: dict[str | None, Activity] = {}
        self._attached: tuple[Any, Any, Capture] | None = None

    def __enter__(self) -> Self:
        self.attach()
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()

    def attach(self) -> None:
        if self._attached is None:
            instrumentation = framework("llama_index.core.instrumentation", "llama-index-core")
            self._tool_class = framework("llama_index.core.tools", "llama-index-core").BaseTool
            dispatcher, capture = instrumentation.get_dispatcher(), Capture()
            self._attached = (dispatcher, _Listener(self, capture), capture)
            dispatcher.event_handlers = [*dispatcher.event_handlers, self._attached[1]]
            dispatcher.span_handlers = [*dispatcher.span_handlers, self._attached[1]]

    def detach(self) -> None:
        if self._attached is not None:
            dispatcher, listener, capture = self._attached
            dispatcher.event_handlers = [each for each in dispatcher.event_handlers if each is not listener]
            dispatcher.span_handlers = [each for each in dispatcher.span_handlers if each is not listener]
            capture.is_open, self._attached = False, None

    def build_trace(
        self,
        query: str | None = None,
        response: object = None,
        latency_ms: int | float | None = None,
        cost_usd: float | None = None,
    ) -> Trace:
        """What is given replaces what was seen."""
        roots = self._roots
        if query is not None and not any(root.prompt for root in roots if root.kind == "chain"):
            roots = [Activity("chain", "query", children=roots, prompt=[Message("user", query)])]
            roots[0].reply = None if response is None else [Message("assistant", str(response))]
        trace = assemble(roots, self._agent_id)
        trace.input = trace.input if query is None else {"message": query}
        trace.output = trace.output if response is None else {**trace.output, "message": str(response)}
        assert trace.metadata is not None
        trace.metadata.cost_usd = trace.metadata.cost_usd if cost_usd is None else cost_usd
        trace.metadata.latency_ms = trace.metadata.latency_ms if latency_ms is None else latency_ms
        return trace

    def _enter(self, span_id: str, parent_id: str | None, instance: Any, bound: Any) -> None:
        span = self._spans[span_id] = begin("chain", span_id)
        parent = self._spans.get(parent_id)
        (parent.children if parent else self._roots).append(span)
        root = self._root_of[span_id] = self._root_of.get(parent_id, span)
        event = bound.arguments.get("ev")
        if type(event).__name__ == "ToolCall":  # an agent's step, which also sees calls to tools that do not exist
            span.kind, span.name, span.call_id = "tool", event.tool_name, event.tool_id
            span.args = arguments_of(as_data(event.tool_kwargs))
        elif isinstance(instance, self._tool_class):
            name = instance.metadata.get_name()
            if not (parent and parent.name == name):
                span.kind, span.args = "tool", raw(as_data(_tool_arguments(bound)))
            span.name = name
        elif type(event).__name__ == "AgentWorkflowStartEvent":
            _note_question(root, event.get("user_msg", None))

    def _exit(self, span_id: str, result: Any, error: BaseException | None) -> None:
        if (span := self._spans.get(span_id)) is None:
            return
        end(span, error)
        if span.kind == "tool" and error is None:
            output = field(result, "tool_output") or result
            if field(output, "is_error"):
                span.error = failure(field(output, "exception") or output.content)
            else:
                span.result = result_of(as_data(_tool_value(output)))
        elif span is self._root_of[span_id] and span.prompt and span.kind == "chain":
            answer = field(result, "result") or result
            text = field(answer, "response", "content") or field(answer, "response")
            span.reply = [Message("assistant", as_data(text))] if isinstance(text, str) else None
            if structured := field(answer, "structured_response"):
                span.structured = raw(as_data(structured))

    def _event(self, event: Any) -> None:
        if (span := self._spans.get(event.span_id)) is None:
            return
        match type(event).__name__:
            case "QueryStartEvent":
                _note_question(self._root_of[event.span_id], field(event.query, "query_str") or event.query)
            case "LLMChatStartEvent" | "LLMCompletionStartEvent":
                messages = field(event, "messages") or [{"role": "user", "content": field(event, "prompt")}]
                span.kind, span.name = "model", "chat_completion"
                span.prompt = readable(map(_chat_message, messages), "a model's prompt")
                span.model = event.model_dict.get("model") or event.model_dict.get("model_name")
            case "LLMChatEndEvent" | "LLMCompletionEndEvent" if response := event.response:
                end(span)
                message = field(response, "message") or {"role": "assistant", "content": field(response, "text")}
                hosted = field(response, "additional_kwargs", "built_in_tool_calls") or ()
                span.reply = readable([*hosted, _chat_message(message)], "a model's reply")
                usages = (field(response.raw, "usage"), field(response.raw, "usage_metadata"), response.raw)
                spends = (spend_of(usage, span.model, span.reply) for usage in (*usages, response.additional_kwargs))
                span.spend = next(filter(None, spends), None)
            case "RetrievalStartEvent":
                query = field(event.str_or_query_bundle, "query_str") or event.str_or_query_bundle
                span.kind, span.name, span.args = "retrieval", "retrieve", raw({"query": as_data(query)})
            case "RetrievalEndEvent":
                nodes = [{"text": n.get_content(), "score": n.score, "node_id": n.node_id} for n in event.nodes]
                span.result = raw({"nodes": as_data(nodes)})


class _Listener:
    """What the dispatcher calls on an event handler and on a span handler."""

    def __init__(self, handler: LlamaIndexInstrumentationHandler, capture: Capture) -> None:
        self._handler, self._capture = handler, capture

    def handle(self, event: Any, **_: Any) -> None:
        self._handler._event(event)

    async def ahandle(self, event: Any, **_: Any) -> None:
        self.handle(event)

    def span_enter(self, id_: str, bound_args: Any, instance: Any = None, parent_id: Any = None, **_: Any) -> None:
        if self._capture.owns_this_event():
            self._handler._enter(id_, parent_id, instance, bound_args)

    def span_exit(self, id_: str, result: Any = None, **_: Any) -> None:
        self._handler._exit(id_, result, None)

    def span_drop(self, id_: str, err: BaseException | None = None, **_: Any) -> None:
        self._handler._exit(id_, None, err)

    def capture_propagation_context(self) -> dict[str, Any]:
        return {}

    def restore_propagation_context(self, context: Any) -> None:
        pass

    def close(self) -> None:
        pass


def _note_question(root: Activity, question: Any) -> None:
    text = field(question, "content") or question
    if root.kind == "chain" and root.prompt is None and isinstance(text, str):
        root.prompt = [Message("user", as_data(text))]


def _tool_arguments(bound: Any) -> dict[str, Any]:
    positional = list(bound.args)
    return bound.kwargs | ({"input": positional[0] if len(positional) == 1 else positional} if positional else {})  # type: ignore[no-any-return]


def _tool_value(output: Any) -> Any:
    value = field(output, "raw_output")
    return value if isinstance(value, dict | list | int | float) else field(output, "content")


def _chat_message(message: Any) -> Any:
    if isinstance(message, dict):
        return message
    blocks = [block for block in message.blocks if block.block_type == "tool_call"]
    calls = [{"id": block.tool_call_id, "name": block.tool_name, "args": block.tool_kwargs} for block in blocks]
    return {
        "role": {"model": "assistant", "chatbot": "assistant"}.get(message.role.value, message.role.value),
        "content": message.content,
        "tool_calls": calls or message.additional_kwargs.get("tool_calls"),
        "tool_call_id": message.additional_kwargs.get("tool_call_id"),
    }
