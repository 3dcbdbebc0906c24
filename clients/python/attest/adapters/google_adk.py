"""Google's Agent Development Kit, through the events of a run."""

from collections.abc import Iterable
from typing import Any

from attest._proto.traces import Trace
from attest.adapters._values import as_data, assemble, begin, end, failure, field, framework, readable, spend_of
from attest.adapters.base import BaseAdapter
from attest.adapters.gemini import searches
from attestd.traces.activity import Activity
from attestd.traces.messages import Message, result_of
from attestd.wire.values import payload


class GoogleADKAdapter(BaseAdapter):
    async def capture_async(self, runner: Any, user_id: str, session_id: str, message: Any, **options: Any) -> Trace:
        """Runs one turn. `options` go to `runner.run_async`. The session's earlier turns are in the trace too."""
        types = framework("google.genai.types", "google-adk")
        content = types.Content(role="user", parts=[types.Part(text=message)]) if isinstance(message, str) else message
        ids = {"user_id": user_id, "session_id": session_id}
        session = await runner.session_service.get_session(app_name=runner.app_name, **ids)
        earlier = [event.content for event in field(session, "events") or () if event.content and not event.partial]
        run = begin("chain", "run")
        events = [event async for event in runner.run_async(new_message=content, **ids, **options)]
        end(run)
        run.prompt, run.conversation_id = readable([*earlier, content]), session_id
        return _trace(run, events, self._agent_id, _agent_tools(runner.agent))

    @classmethod
    def from_events(cls, events: Iterable[Any], agent_id: str | None = None, input_message: str = "") -> Trace:
        """`events` are those of one run, or all of a session's."""
        run = Activity("chain", "run", prompt=[Message("user", as_data(input_message))] if input_message else None)
        return _trace(run, list(events), agent_id, None)


def _trace(run: Activity, events: list[Any], agent_id: str | None, agent_tools: set[str] | None) -> Trace:
    runs = [run]
    for event in (event for event in events if not event.partial):
        parts = [*searches(event.grounding_metadata), *(field(event, "content", "parts") or ())]
        role = "user" if event.author == "user" else field(event, "content", "role") or "model"
        said = readable([{"role": role, "parts": parts}]) if parts else []
        if event.author == "user" and said and said[0].is_users:
            runs.append(Activity("chain", "run", prompt=said))
            continue
        for activity in _activities(event, said):
            activity.agent_id, activity.ended_ms = event.author, round(event.timestamp * 1000)
            runs[-1].children.append(activity)
    runs = [each for each in runs if each.children or each is runs[-1] or each is not run]
    authors = (event.author for event in events if event.author != "user")
    trace = assemble(runs, agent_id or next(authors, None))
    # An agent that is used as a tool keeps its events to itself.
    calls = [call for each in runs for model in each.children for reply in model.reply or () for call in reply.calls]
    if trace.metadata and any(_calls_an_agent(call.name, payload(call.args), agent_tools) for call in calls):
        trace.metadata.tool_calls_recorded, trace.metadata.total_tokens = False, None
    return trace


def _activities(event: Any, said: list[Message] | None) -> list[Activity]:
    found = []
    if said and said[0].role == "user":
        for result in said[0].results:
            tool = Activity("tool", result.name or "tool", result=result_of(result.content), call_id=result.id)
            tool.error = failure(result.content["error"]) if result.is_error else None
            found.append(tool)
    elif said != [] or event.usage_metadata or event.error_code:
        model = Activity("model", "generate_content", reply=said, model=event.model_version)
        model.spend = spend_of(event.usage_metadata)
        model.error = failure(event.error_message or event.error_code) if event.error_code else None
        found.append(model)
    if target := event.actions.transfer_to_agent:
        found.append(Activity("handoff", target))
    return found


def _calls_an_agent(name: str, args: Any, agent_tools: set[str] | None) -> bool:
    """Without the agent at hand, an AgentTool is known by its one default argument."""
    return list(args or ()) == ["request"] if agent_tools is None else name in agent_tools


def _agent_tools(agent: Any) -> set[str]:
    names = {tool.name for tool in field(agent, "tools") or () if field(tool, "agent") is not None}
    return names.union(*map(_agent_tools, field(agent, "sub_agents") or ()))
