"""Google's Agent Development Kit, through the events of a run.

An AgentTool runs its agent in a session of its own, whose events the runner does not yield. It does pass the runner's
plugins on, so `capture_async` adds one that keeps those events under the id of the tool's call.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache
from typing import Any

from attest._proto.traces import Trace
from attest.adapters._values import (
    as_data,
    assemble,
    begin,
    end,
    failure,
    field,
    framework,
    readable,
    sdk_data,
    spend_of,
)
from attest.adapters.base import BaseAdapter
from attestd.traces.activity import Activity, calls_in
from attestd.traces.messages import Call, Message, result_of
from attestd.traces.messages.gemini import hosted_calls
from attestd.wire.trace import Gap

_PLUGIN = "attest"
_BUILT_IN = ("transfer_to_agent", "exit_loop", "set_model_response")
_GIVE_AGENT = "Give from_events the root agent, as agent=, or use capture_async."
_REMEDY = "Record the turn that calls it with capture_async, and leave the AgentTool's include_plugins on."


class _AgentTools:
    """Which tools are agents, and what they did."""

    def __init__(self, agent: Any, session_id: str | None = None) -> None:
        self.names = None if agent is None else _agent_tools(agent)
        self.events: dict[str | None, list[Any]] = defaultdict(list)
        self._session_id = session_id
        self._call_of_session: dict[str, str | None] = {}

    def keep(self, session_id: str, event: Any) -> None:
        if session_id != self._session_id:
            self.events[self._call_of_session.setdefault(session_id, _call_id.get())].append(event)

    def is_hidden(self, call: Call) -> bool:
        """Without the agent at hand, any tool but ADK's own may be an AgentTool: the events look the same."""
        is_agent = call.name not in _BUILT_IN if self.names is None else call.name in self.names
        return is_agent and call.id not in self.events


_capturing: ContextVar[_AgentTools | None] = ContextVar("attest_adk_capture", default=None)
_call_id: ContextVar[str | None] = ContextVar("attest_adk_call", default=None)


@cache
def _plugin_class() -> Any:
    class Plugin(framework("google.adk.plugins.base_plugin", "google-adk").BasePlugin):  # type: ignore[misc]
        async def before_tool_callback(self, *, tool_context: Any, **_: Any) -> None:
            _call_id.set(tool_context.function_call_id)

        async def on_event_callback(self, *, invocation_context: Any, event: Any) -> None:
            if tools := _capturing.get():
                tools.keep(invocation_context.session.id, event)

    return Plugin


class GoogleADKAdapter(BaseAdapter):
    async def capture_async(self, runner: Any, user_id: str, session_id: str, message: Any, **options: Any) -> Trace:
        """Runs one turn. `options` go to `runner.run_async`. The session's earlier turns are in the trace too."""
        types = framework("google.genai.types", "google-adk")
        content = types.Content(role="user", parts=[types.Part(text=message)]) if isinstance(message, str) else message
        ids = {"user_id": user_id, "session_id": session_id}
        session = await runner.session_service.get_session(app_name=runner.app_name, **ids)
        earlier = [said for event in field(session, "events") or () if not event.partial for said in _said(event)]
        if runner.plugin_manager.get_plugin(_PLUGIN) is None:
            # First, since a plugin that answers a callback keeps it from the later ones.
            runner.plugin_manager.plugins.insert(0, _plugin_class()(_PLUGIN))
        run, tools = begin("chain", "run"), _AgentTools(runner.agent, session_id)
        token = _capturing.set(tools)
        try:
            events = [event async for event in runner.run_async(new_message=content, **ids, **options)]
        finally:
            _capturing.reset(token)
        end(run)
        run.prompt, run.conversation_id = [*earlier, *readable([content], "the user's message")], session_id
        return _trace(run, events, self._agent_id, tools)

    @classmethod
    def from_events(
        cls, events: Iterable[Any], agent_id: str | None = None, input_message: str = "", *, agent: Any = None
    ) -> Trace:
        """`events` are those of one run, or all of a session's. The root `agent` shows which tools are agents."""
        run = Activity("chain", "run", prompt=[Message("user", as_data(input_message))] if input_message else None)
        return _trace(run, list(events), agent_id, _AgentTools(agent))


def _trace(run: Activity, events: list[Any], agent_id: str | None, tools: _AgentTools) -> Trace:
    runs = [run]
    run.doubt = _hidden_agent(run.prompt, tools)
    for event in (event for event in events if not event.partial):
        if event.author == "user" and (said := _said(event)) and said[0].is_users:
            runs.append(Activity("chain", "run", prompt=said))
        else:
            runs[-1].children += _activities(event, tools)
    runs = [each for each in runs if each.children or each is runs[-1] or each is not run]
    authors = (event.author for event in events if event.author != "user")
    return assemble(runs, agent_id or next(authors, None))


def _said(event: Any) -> list[Message]:
    hosted = hosted_calls(sdk_data(event.grounding_metadata), sdk_data(field(event, "url_context_metadata")))
    parts = [*hosted, *(field(event, "content", "parts") or ())]
    role = "user" if event.author == "user" else field(event, "content", "role") or "model"
    return readable([{"role": role, "parts": parts}], f"event {event.id}") if parts else []


def _activities(event: Any, tools: _AgentTools) -> list[Activity]:
    found, said = [], _said(event)
    if said and said[0].role == "user":
        for result in said[0].results:
            tool = Activity("tool", result.name or "tool", result=result_of(result.content), call_id=result.id)
            tool.error = failure(field(result.content, "error") or result.content) if result.is_error else None
            if inner := [each for each in tools.events.get(result.id, ()) if not each.partial]:
                steps = [activity for each in inner for activity in _activities(each, tools)]
                tool.children = [Activity("agent", inner[0].author, children=steps)]
            found.append(tool)
    elif said or event.usage_metadata or event.error_code:
        model = Activity("model", "generate_content", reply=said, model=event.model_version)
        model.spend = spend_of(event.usage_metadata, event.model_version, said)
        model.doubt = _hidden_agent(said, tools)
        model.error = failure(event.error_message or event.error_code) if event.error_code else None
        found.append(model)
    if target := event.actions.transfer_to_agent:
        found.append(Activity("handoff", target))
    for activity in found:
        activity.agent_id, activity.ended_ms = event.author, round(event.timestamp * 1000)
    return found


def _hidden_agent(messages: list[Message] | None, tools: _AgentTools) -> Gap | None:
    call = next(filter(tools.is_hidden, calls_in(messages)), None)
    if call is None:
        return None
    if tools.names is None:
        return Gap(f"the tool {call.name} may be an agent, whose own events would not be recorded", _GIVE_AGENT)
    return Gap(f"the tool {call.name} is an agent, whose own events are not recorded", _REMEDY)


def _agent_tools(agent: Any) -> set[str]:
    wrappers = [tool for tool in field(agent, "tools") or () if field(tool, "agent") is not None]
    agents = [*(field(agent, "sub_agents") or ()), *(tool.agent for tool in wrappers)]
    return {tool.name for tool in wrappers}.union(*map(_agent_tools, agents))
