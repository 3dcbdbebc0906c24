"""Records what an agent does, step by step."""

import inspect
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from attest._context import active_mocks
from attest._proto.traces import Step, StepError, Trace, TraceMetadata, Turn, new_trace_id
from attest._scope import tell_worlds
from attest._values import snapshot

__tracebackhide__ = True

Milliseconds = int | float
Failure = str | BaseException | StepError | Mapping[str, str] | bool | None


class TraceBuilder:
    """Records one run of the agent `agent_id`. Every setter returns the builder, and threads may share it.

    Containers, dataclasses and pydantic models are copied as they are recorded.
    """

    def __init__(self, agent_id: str | None = None) -> None:
        # Version 2 says that every failed call is marked.
        self._trace = Trace(new_trace_id(), {}, schema_version=2, agent_id=agent_id)
        self._has_output = False
        self._lock = threading.RLock()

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
        """Replaces the input with an object of these members."""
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
        """Merges with earlier calls. The figures are this agent's own, without those of its sub-agents.

        A figure that is never set makes its checks `missing_evidence`. `tool_calls_recorded=False` says that calls
        may be missing, and `True` that an agent with no steps really made no call.
        """
        given = TraceMetadata(total_tokens, cost_usd, latency_ms, model, timestamp, tool_calls_recorded)
        stated = {name: value for name, value in vars(given).items() if value is not None}
        self._trace.metadata = replace(self._trace.metadata or given, **stated)
        return self

    def add_step(self, step: Step) -> Self:
        """Appends a ready-made step, as it is."""
        if not isinstance(step, Step):
            raise TypeError(f"add_step() takes a Step, not {type(step).__name__}; Step.from_dict() reads a dict")
        with self._lock:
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
        """Records a call to a model. The arguments are those of `add_tool_call`."""
        details = (started_at_ms, ended_at_ms, agent_id, agent_role)
        return self.add_step(_step("llm_call", name, args, result, metadata, *details))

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
        *,
        reply_id: str | None = None,
    ) -> Self:
        """Records a search of documents or memory. The arguments are those of `add_tool_call`."""
        step = _step("retrieval", name, args, result, metadata, started_at_ms, ended_at_ms, agent_id, agent_role)
        step.reply_id = reply_id
        return self.add_step(step)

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
        error: Failure = None,
        reply_id: str | None = None,
    ) -> Self:
        """Records that the tool `name` was called with `args` and gave `result`. None means not recorded.

        `metadata` is your own, and no check reads it. The timing checks read the two times, and `agent_id` says who
        made the call if it was not this builder's agent. `error`, a message or an exception, marks it as failed.
        So does a result that reads as an error, unless `error` is False.
        Give parallel calls the same `reply_id`, so that none counts as having seen another's result.

        If a mock of this name is active, it is called with `args`, and a dict that it returns is the result.
        """
        step = _step("tool_call", name, args, result, metadata, started_at_ms, ended_at_ms, agent_id, agent_role)
        step.reply_id = reply_id
        if error is not None:
            step.error, step.succeeded = step_error(error), error is False
        self.add_step(step)
        if (mocks := active_mocks.get()) and (mock := mocks.get(name)):
            try:
                mocked = mock(**(args or {}))
            except BaseException as raised:
                step.result, step.error = None, step_error(raised)
                raise
            if inspect.iscoroutine(mocked):
                mocked.close()
                raise TypeError(f"the mock of tool {name!r} must be synchronous")
            if isinstance(mocked, dict):
                step.result = snapshot(mocked)
        return self

    def add_instructions(self, text: str) -> Self:
        """Records a system prompt, whose amounts and ids `answer_grounded` then accepts."""
        with self._lock:
            self._trace.instructions = [*(self._trace.instructions or ()), text]
        return self

    def add_user_message(self, text: str) -> Self:
        """Opens a new turn of the conversation."""
        with self._lock:
            self._begin_turn({"message": text})
        return self

    def add_assistant_message(self, text: str) -> Self:
        """Closes the open turn, or makes one with no user message."""
        with self._lock:
            (self._open_turn() or self._begin_turn()).output = {"message": text}
        return self

    def build(self) -> Trace:
        """The trace so far. The builder can go on afterwards without changing it."""
        if not self._has_output:
            raise ValueError("Trace output is required. Call set_output() before build().")
        tell_worlds("trace")
        return self._trace_so_far()

    def _trace_so_far(self) -> Trace:
        trace = self._trace
        with self._lock:
            turns = [replace(turn, step_indices=list(turn.step_indices)) for turn in trace.turns]
            return replace(trace, steps=list(trace.steps), turns=turns)

    def _merge(self, other: Trace) -> None:
        """Continues this run with another record of the same agent, and takes its output."""
        own = self._trace
        offset = len(own.steps)
        own.metadata = _merged_metadata(own, other)
        own.conversation_id, own.offered_tools = other.conversation_id, other.offered_tools
        own.instructions = list(dict.fromkeys([*(own.instructions or ()), *(other.instructions or ())])) or None
        if other.schema_version < 2 and any(step.type == "tool_call" for step in other.steps):
            own.schema_version = 1  # its failures are not marked
        steps = [_moved(step, offset, own.trace_id) for step in other.steps]
        if other.turns:
            self._give_early_steps_a_turn()
            own.steps += steps
            for turn in other.turns:
                indices = [index + offset for index in turn.step_indices]
                own.turns.append(replace(turn, index=len(own.turns), step_indices=indices))
        else:
            for step in steps:
                TraceBuilder.add_step(self, step)
        own.handoffs = own.handoffs + [replace(each, step_index=each.step_index + offset) for each in other.handoffs]
        self.set_output_dict(other.output)

    def _open_turn(self) -> Turn | None:
        self._give_early_steps_a_turn()
        turns = self._trace.turns
        return turns[-1] if turns and turns[-1].output is None else None

    def _begin_turn(self, user_input: dict[str, str] | None = None) -> Turn:
        self._give_early_steps_a_turn()
        turns = self._trace.turns
        turns.append(Turn(len(turns), input=user_input))
        return turns[-1]

    def _give_early_steps_a_turn(self) -> None:
        """Steps that came before any message need a turn of their own, so that their order is known."""
        if self._trace.steps and not self._trace.turns:
            self._trace.turns.append(Turn(0, list(range(len(self._trace.steps)))))


def step_error(error: Failure) -> StepError | None:
    if isinstance(error, bool):
        return StepError() if error else None
    if error is None or isinstance(error, StepError):
        return error
    if isinstance(error, BaseException):
        return StepError(type(error).__name__, str(error))
    return StepError.from_dict(error) if isinstance(error, Mapping) else StepError(message=str(error))


def _step(kind: str, name: str, args: Any, result: Any, metadata: Any, *details: Any) -> Step:
    return Step(kind, name, snapshot(args), snapshot(result), None, snapshot(metadata), *details)


def _moved(step: Step, offset: int, trace_id: str) -> Step:
    """The step as it is in the trace `trace_id`, after `offset` other steps."""
    return replace(
        step,
        retry_of=None if step.retry_of is None else step.retry_of + offset,
        reply_id=step.reply_id and f"merged-{offset}:{step.reply_id}",
        sub_trace=step.sub_trace and replace(step.sub_trace, parent_trace_id=trace_id),
    )


def _merged_metadata(own: Trace, other: Trace) -> TraceMetadata | None:
    if own.metadata is None and other.metadata is None:
        return None
    mine, added = own.metadata or TraceMetadata(), other.metadata or TraceMetadata()
    merged = replace(mine, **{name: value for name, value in vars(added).items() if value is not None})
    # Without model calls of its own, a builder's figures are those of the other trace's calls.
    i_called, other_called = (any(step.type == "llm_call" for step in each.steps) for each in (own, other))
    for name in ("total_tokens", "cost_usd", "latency_ms"):
        first, second = getattr(mine, name), getattr(added, name)
        if first is not None and second is not None:
            setattr(merged, name, first + second)
        elif i_called and (first is None or other_called):  # a part of the sum would let a limit pass
            setattr(merged, name, None)
    if mine.tool_calls_recorded is False or added.recording_gaps:
        merged.tool_calls_recorded = False
    return merged
