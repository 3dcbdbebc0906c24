"""Records what an agent does, step by step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from attest._context import active_mocks
from attest._proto.traces import Step, StepError, Trace, TraceMetadata, Turn, new_trace_id
from attest._values import snapshot

__tracebackhide__ = True

Milliseconds = int | float


class TraceBuilder:
    """Every setter returns the builder. Dicts and lists are copied as they are recorded."""

    def __init__(self, agent_id: str | None = None) -> None:
        self._trace = Trace(new_trace_id(), {}, agent_id=agent_id)
        self._has_output = False
        self._delegates_at_work: set[TraceBuilder] = set()

    @property
    def trace_id(self) -> str:
        return self._trace.trace_id

    def set_trace_id(self, trace_id: str) -> Self:
        self._trace.trace_id = trace_id
        return self

    def set_parent_trace_id(self, parent_trace_id: str) -> Self:
        self._trace.parent_trace_id = parent_trace_id
        return self

    def set_input(self, /, **members: Any) -> Self:
        """Replaces the input."""
        return self.set_input_dict(members)

    def set_input_dict(self, input_data: Mapping[str, Any]) -> Self:
        self._trace.input = snapshot(input_data)
        return self

    def set_output(self, /, **members: Any) -> Self:
        """Replaces the output. Most checks read `message`; `output_matches_schema` reads `structured`."""
        return self.set_output_dict(members)

    def set_output_dict(self, output_data: dict[str, Any]) -> Self:
        self._trace.output = snapshot(output_data)
        self._has_output = True
        return self

    def set_metadata(
        self,
        total_tokens: int | float | None = None,
        cost_usd: float | None = None,
        latency_ms: Milliseconds | None = None,
        model: str | None = None,
        timestamp: str | None = None,
        tool_calls_recorded: bool | None = None,
    ) -> Self:
        """Merges with earlier calls. A figure that is never set makes its checks `missing_evidence`."""
        given = TraceMetadata(total_tokens, cost_usd, latency_ms, model, timestamp, tool_calls_recorded)
        self._trace.metadata = replace(self._trace.metadata or given, **given.to_dict())
        return self

    def add_step(self, step: Step) -> Self:
        """Appends a ready-made step, as it is."""
        if not isinstance(step, Step):
            raise TypeError(f"add_step() takes a Step, not {type(step).__name__}; Step.from_dict() reads a dict")
        if step.error is not None:
            self._trace.schema_version = 2
        if self._trace.turns:
            (self._open_turn() or self._begin_turn()).step_indices.append(len(self._trace.steps))
        self._trace.steps.append(step)
        return self

    def add_llm_call(
        self,
        name: str,
        args: Any = None,
        result: Any = None,
        metadata: Any = None,
        started_at_ms: Milliseconds | None = None,
        ended_at_ms: Milliseconds | None = None,
        agent_id: str | None = None,
        agent_role: str | None = None,
    ) -> Self:
        """Records a call to a model."""
        return self._record("llm_call", name, args, result, metadata, started_at_ms, ended_at_ms, agent_id, agent_role)

    def add_retrieval(
        self,
        name: str,
        args: Any = None,
        result: Any = None,
        metadata: Any = None,
        started_at_ms: Milliseconds | None = None,
        ended_at_ms: Milliseconds | None = None,
        agent_id: str | None = None,
        agent_role: str | None = None,
    ) -> Self:
        """Records a search of documents or memory."""
        return self._record("retrieval", name, args, result, metadata, started_at_ms, ended_at_ms, agent_id, agent_role)

    def add_tool_call(
        self,
        name: str,
        args: Any = None,
        result: Any = None,
        metadata: Any = None,
        started_at_ms: Milliseconds | None = None,
        ended_at_ms: Milliseconds | None = None,
        agent_id: str | None = None,
        agent_role: str | None = None,
        *,
        error: str | BaseException | StepError | Mapping[str, str] | None = None,
    ) -> Self:
        """Records a call to a tool. `error`, a message or an exception, marks it as failed.

        If a mock of this name is active, it is called with `args`, and a dict that it returns is the result.
        """
        if (mocks := active_mocks.get()) and name in mocks and isinstance(mocked := mocks[name](**(args or {})), dict):
            result = mocked
        details = (started_at_ms, ended_at_ms, agent_id, agent_role)
        return self._record("tool_call", name, args, result, metadata, *details, error=_step_error(error))

    def add_user_message(self, text: str) -> Self:
        """Opens a new turn of the conversation."""
        self._begin_turn({"message": text})
        return self

    def add_assistant_message(self, text: str) -> Self:
        """Closes the open turn, or makes one with no user message."""
        (self._open_turn() or self._begin_turn()).output = {"message": text}
        return self

    def build(self) -> Trace:
        """The trace so far. The builder can go on afterwards without changing it."""
        trace = self._trace
        if not self._has_output:
            raise ValueError("Trace output is required. Call set_output() before build().")
        if self._delegates_at_work:  # their calls are missing, so "it never called X" must not pass
            trace = replace(trace, metadata=replace(trace.metadata or TraceMetadata(), tool_calls_recorded=False))
        turns = [replace(turn, step_indices=list(turn.step_indices)) for turn in trace.turns]
        return replace(trace, steps=list(trace.steps), turns=turns)

    def _record(
        self, kind: str, name: str, args: Any, result: Any, metadata: Any, *details: Any, error: StepError | None = None
    ) -> Self:
        step = Step(kind, name, snapshot(args), snapshot(result), None, snapshot(metadata), *details)
        step.error = error
        return self.add_step(step)

    def _open_turn(self) -> Turn | None:
        turns = self._trace.turns
        return turns[-1] if turns and turns[-1].output is None else None

    def _begin_turn(self, user_input: dict[str, str] | None = None) -> Turn:
        """Steps that came before any message get a turn of their own, so that their order is known."""
        turns = self._trace.turns
        self._trace.schema_version = 2
        if not turns and self._trace.steps:
            turns.append(Turn(0, list(range(len(self._trace.steps)))))
            if user_input is None:
                return turns[0]
        turns.append(Turn(len(turns), input=user_input))
        return turns[-1]


def _step_error(error: str | BaseException | StepError | Mapping[str, str] | None) -> StepError | None:
    if error is None or isinstance(error, StepError):
        return error
    if isinstance(error, BaseException):
        return StepError(type(error).__name__, str(error))
    return StepError.from_dict(error) if isinstance(error, Mapping) else StepError(message=str(error))
