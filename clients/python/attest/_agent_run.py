"""The builder of a running agent, which knows the agents that run inside it.

A context variable holds the running agent. An agent that starts inside it takes its place among the steps at once,
and its trace is filled in when the outer one is built, so its calls are kept however it ends.

A new thread does not inherit the variable. An agent that starts in one may be a sub-agent or a run of its own, and
nothing shows which, so the runs that could have started it get a gap.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Self

from attest._proto.traces import Gap, Step, StepError, Trace, mark_incomplete
from attest._scope import tell_worlds
from attest.trace import TraceBuilder, step_error
from attest.trace_tree import TraceTree

__tracebackhide__ = True

_STATE_IT = "call builder.set_metadata(tool_calls_recorded=True)"
_RECORD_STEPS = f"Add its calls to the builder, or return an adapter's trace. If it really made none, {_STATE_IT}."
_CARRY_CONTEXT = (
    f"Start a sub-agent's thread with asyncio.to_thread or contextvars.copy_context().run. If it is none, {_STATE_IT}."
)
_RECORD_FAULT = f"Catch the error, and add the call with error=. If it is no tool call, {_STATE_IT}."
_CARRY_TO_TOOL = "Run the tool with asyncio.to_thread or contextvars.copy_context().run, or record its call."
# A server's long run may overlap any number of others, and one is enough for a gap.
_MOST_UNLINKED = 1000
_MOST_COMPARED = 100

_current: ContextVar["AgentRun | None"] = ContextVar("attest_agent", default=None)
# The runs that are at work and inside no other, with their threads.
_roots: dict["AgentRun", threading.Thread] = {}


def running_agent() -> "AgentRun | None":
    """A task may outlive the run that made it, and is then inside none."""
    run = _current.get()
    return run if run is not None and run._root in _roots else None


@contextmanager
def record_patched_call(step: Step | None) -> Iterator[None]:
    """Adds the step of a patched tool to the running agent. The caller fills in its result meanwhile."""
    if step is None or (run := running_agent()) is None:
        for root, thread in _roots.copy().items():
            if step and thread is not threading.current_thread():
                root._unlinked_calls[step.name] += 1
        yield
        return
    run._add_patched(step)
    try:
        yield
    finally:
        del run._pending[id(step)]


class AgentRun(TraceBuilder):
    def __init__(self, name: str | None, *, needs_steps: bool = True) -> None:
        super().__init__(name)
        self._name = name or "agent"
        self._needs_steps = needs_steps
        # The name of each function that an injected fault kept from running, and so from recording its call.
        self.faults: list[str] = []
        self._root = self
        self._is_running = True
        self._error: StepError | None = None
        # The agents that ran inside this one, with the index of each one's step.
        self._children: dict[AgentRun, int] = {}
        # The agents that started in another thread with no context, by trace id.
        self._unlinked_agents: dict[str, str] = {}
        # An agent may record a patched tool's call itself, before or after it. By the tool's name, these are the
        # places of the patched calls, and the number of its own records, that have not been paired yet.
        self._patched: dict[str, list[int]] = {}
        self._own_calls: Counter[str] = Counter()
        # The patched calls that have not returned, and those that were made in another thread with no context.
        self._pending: dict[int, Step] = {}
        self._unlinked_calls: Counter[str] = Counter()

    @contextmanager
    def running(self) -> Iterator[Self]:
        """Makes this the running agent, inside the one that was."""
        if parent := running_agent():
            parent._adopt(self)
        else:
            self._begin_as_root()
        token = _current.set(self)
        try:
            yield self
        except BaseException as error:
            self._error = step_error(error)
            raise
        finally:
            self._is_running = False
            if _roots.pop(self, None):
                tell_worlds("end")
            _current.reset(token)

    def add_step(self, step: Step) -> Self:
        """A step that holds the trace of an agent that is already nested here takes the place of its step."""
        with self._lock:
            if isinstance(step, Step) and step.sub_trace and (child := self._child(step.sub_trace)):
                self._trace.steps[self._children.pop(child)] = step
                return self
            if isinstance(step, Step) and step.type == "tool_call":
                if places := self._patched.get(step.name):
                    steps, recent = self._trace.steps, range(len(places))[-_MOST_COMPARED:]
                    # The call with the same arguments, or else the latest.
                    index = places.pop(next((at for at in recent if _is_same(steps[places[at]].args, step.args)), -1))
                    step.reply_id, steps[index] = step.reply_id or steps[index].reply_id, step
                    return self
                self._own_calls[step.name] += 1
            return super().add_step(step)

    def _add_patched(self, step: Step) -> None:
        with self._lock:
            if other := next(iter(self._pending.copy().values()), None):  # neither can have seen the other's result
                step.reply_id = other.reply_id = other.reply_id or f"patched-{len(self._trace.steps)}"
            self._pending[id(step)] = step
            if self._own_calls[step.name]:
                self._own_calls[step.name] -= 1
            else:
                self._patched.setdefault(step.name, []).append(len(self._trace.steps))
                super().add_step(step)

    def end_with(self, trace: Trace, *, nested: bool) -> None:
        """Takes the output of a trace that the agent returned, and its steps unless they are here already."""
        if any(each.trace_id == trace.trace_id for each in TraceTree(self._trace_so_far()).flatten()):
            self.set_output_dict(trace.output)
        elif nested:
            child = replace(trace, parent_trace_id=self.trace_id)
            self.add_step(Step("agent_call", trace.agent_id or "agent", result=trace.output, sub_trace=child))
            self.set_output_dict(trace.output)
        else:
            if twice := next((step.name for step in trace.steps or () if self._patched.get(step.name)), None):
                raise ValueError(f"the returned trace has the calls of {twice} too; patch it with record=False")
            self._root._unlinked_agents.pop(trace.trace_id, None)
            self._merge(trace)

    def _child(self, trace: Trace) -> "AgentRun | None":
        return next((child for child in reversed(self._children) if child.trace_id == trace.trace_id), None)

    def _adopt(self, child: "AgentRun") -> None:
        child._root = self._root
        child.set_parent_trace_id(self.trace_id)
        step = Step("agent_call", child._name)
        with self._lock:
            previous = next(reversed(self._children), None)
            if previous is not None and previous._is_running:  # neither can have seen the other's results
                other = self._trace.steps[self._children[previous]]
                step.reply_id = other.reply_id = other.reply_id or previous.trace_id
            self._children[child] = len(self._trace.steps)
            self.add_step(step)

    def _begin_as_root(self) -> None:
        tell_worlds("begin")
        here, main = threading.current_thread(), threading.main_thread()
        if here is not main:
            for root, thread in _roots.copy().items():
                # Runs of one agent in a pool of threads are repeats of it, not parts of each other.
                is_repeat = root._name == self._name and thread is not main
                if thread is not here and not is_repeat and len(root._unlinked_agents) < _MOST_UNLINKED:
                    root._unlinked_agents[self.trace_id] = self._name
        _roots[self] = here

    def _trace_so_far(self) -> Trace:
        with self._lock:
            trace, children = super()._trace_so_far(), self._children.copy()
        for child, index in children.items():
            is_unfinished = child._is_running
            sub_trace = replace(child._trace_so_far(), parent_trace_id=self.trace_id)
            result, sub_trace.output = sub_trace.output or None, sub_trace.output or {"message": None}
            trace.steps[index] = replace(trace.steps[index], result=result, sub_trace=sub_trace, error=child._error)
            if is_unfinished:
                gap = Gap(f"agent {child._name} was still at work", "Wait for it before its caller returns.")
                mark_incomplete(sub_trace, gap)
                mark_incomplete(trace, gap)
        if not (trace.metadata and trace.metadata.tool_calls_recorded):
            if self._unlinked_agents:
                recorded = {each.trace_id for each in TraceTree(trace).flatten()}
                for name in {
                    name: 0 for trace_id, name in self._unlinked_agents.copy().items() if trace_id not in recorded
                }:
                    mark_incomplete(trace, Gap(f"agent {name} ran meanwhile, in another thread", _CARRY_CONTEXT))
            for name, count in self._unlinked_calls.copy().items():
                steps = (step for each in TraceTree(trace).flatten() for step in each.steps)
                if count > sum(step.name == name for step in steps) - len(self._patched.get(name, ())):
                    mark_incomplete(trace, Gap(f"{name} was called meanwhile, in another thread", _CARRY_TO_TOOL))
            if self.faults and len(self.faults) > sum(map(_shows_a_fault, trace.steps)):
                cause = f"an injected fault stopped a call to {self.faults[0]}, and no failed step shows it"
                mark_incomplete(trace, Gap(cause, _RECORD_FAULT))
            if self._needs_steps and not trace.steps:
                mark_incomplete(trace, Gap(f"agent {self._name} recorded no step", _RECORD_STEPS))
        return trace


def _is_same(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # as arrays raise
        return False


def _shows_a_fault(step: Step) -> bool:
    return step.error is not None or "Injected fault" in str(step.result)
