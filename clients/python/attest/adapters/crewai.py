"""CrewAI, through its event bus."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from attest._proto.traces import Trace
from attest.adapters._captures import Capture
from attest.adapters._values import as_data, assemble, begin, end, failure, field, framework, spend_of
from attest.adapters.base import BaseAdapter
from attestd.traces.activity import Activity
from attestd.traces.messages import Message, arguments_of, result_of
from attestd.wire.trace import Gap
from attestd.wire.values import payload, raw

_EVENTS = (
    "LLMCallStartedEvent",
    "LLMCallCompletedEvent",
    "LLMCallFailedEvent",
    "ToolUsageStartedEvent",
    "ToolUsageFinishedEvent",
    "ToolUsageErrorEvent",
)
_DELEGATIONS = ("delegate_work_to_coworker", "ask_question_to_coworker")


class CrewAIAdapter(BaseAdapter):
    """Kick the crew off inside `capture()`. A crew's output alone does not show which tools were called."""

    def __init__(self, agent_id: str | None = None) -> None:
        super().__init__(agent_id)
        self.trace: Trace | None = None
        self._events: list[Any] = []
        self._run: Activity | None = None

    @contextmanager
    def capture(self) -> Iterator[Self]:
        events = framework("crewai.events", "crewai")
        bus, capture = events.crewai_event_bus, Capture()
        self.trace, self._events, self._run = None, [], begin("chain", "crew")

        def listen(source: object, event: Any) -> None:
            if capture.owns_this_event():
                self._events.append(event)

        for name in _EVENTS:
            bus.on(getattr(events, name))(listen)
        try:
            yield self
        finally:
            bus.flush()
            for name in _EVENTS:
                bus.off(getattr(events, name), listen)
            capture.is_open = False
            end(self._run)

    def trace_from_crew_output(self, crew_output: Any, crew: Any = None) -> Trace:
        """Uses up the events that were captured, so each kickoff gets its own."""
        delivered = framework("crewai.events", "crewai").crewai_event_bus.flush()  # handlers run in a thread pool
        run = self._run or Activity("chain", "crew")
        if run.started_ms is not None and run.ended_ms is None:
            self._run = begin("chain", "crew")
            end(run)
        else:
            self._run = None
        events, self._events = self._events, []
        description = as_data("\n\n".join(task.description for task in field(crew, "tasks") or ())) or None
        run.prompt = [Message("user", description) if description else Message("system")]
        run.reply = [Message("assistant", as_data(crew_output.raw))]
        run.children, run.spend = _activities(events), spend_of(field(crew_output, "token_usage"))
        if (structured := field(crew_output, "pydantic") or field(crew_output, "json_dict")) is not None:
            run.structured = raw(as_data(structured))
        if not delivered:
            run.doubt = Gap("CrewAI's event bus did not deliver every event in time", "Remove its slow listeners.")
        self.trace = trace = assemble([run], self._agent_id)
        trace.input = description and {"description": description, "message": description}
        return trace


def _activities(events: list[Any]) -> list[Activity]:
    found: list[Activity] = []
    delegations: list[Activity] = []
    running: dict[object, deque[Activity]] = defaultdict(deque)
    for event in sorted(events, key=lambda event: event.timestamp):
        is_tool, now = event.type.startswith("tool"), round(event.timestamp.timestamp() * 1000)
        args = arguments_of(as_data(field(event, "tool_args")))
        same = running[(event.tool_name, bytes(args)) if is_tool else event.call_id]
        # A call that fails before it starts has only its error event.
        if event.type.endswith("started") or not same:
            name = event.tool_name if is_tool else event.model or "llm"
            activity = Activity("tool" if is_tool else "model", name, now, args=args, agent_id=event.agent_role)
            delegations = [each for each in delegations if each.ended_ms is None]
            _siblings(activity, delegations, found).append(activity)
            same.append(activity)
            if is_tool and name.lower().replace(" ", "_") in _DELEGATIONS:
                delegations.append(activity)
        if not event.type.endswith("started"):
            _finish(same.popleft(), event, now)
    return found


def _siblings(activity: Activity, delegations: list[Activity], outermost: list[Activity]) -> list[Activity]:
    """The work of a coworker belongs inside the open delegation that names it."""
    role = " ".join((activity.agent_id or "").casefold().split())
    for tool in reversed(delegations):
        if role and role in " ".join(str(field(payload(tool.args), "coworker")).casefold().split()):
            tool.children = tool.children or [Activity("agent", activity.agent_id or role)]
            return tool.children[0].children
    return outermost


def _finish(activity: Activity, event: Any, now: int) -> None:
    activity.ended_ms = now
    if (error := field(event, "error") or field(event, "failure", "message")) is not None:
        activity.error = failure(error)
    elif activity.kind == "tool":
        activity.result = result_of(as_data(event.output))
    else:
        # The tools that it asks for have events of their own.
        activity.reply = [Message("assistant", as_data(event.response) if isinstance(event.response, str) else None)]
        activity.model, activity.omits_calls = event.model, True
        activity.spend = spend_of(event.usage, event.model)
