"""What a framework saves of a run: the OpenAI Agents SDK's `RunState`, from either language, and a LangGraph state."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from attestd.traces.bills import Bill, add_totals
from attestd.traces.messages import Message, TranscriptError, read_messages
from attestd.traces.messages.form import WATCH_REMEDY, Members, first, list_in, object_in, other_members
from attestd.traces.messages.reader import INERT_MEMBERS
from attestd.traces.messages.unknown import possible_call, snake_case
from attestd.traces.transcript import read_transcript, trace_from_messages, trace_from_read
from attestd.wire.display import clip
from attestd.wire.trace import Gap, Trace, mark_incomplete

# Members of a graph's state that LangChain's own agents add. None holds a call.
_GRAPH_MEMBERS = ("messages", "__interrupt__", "structured_response", "structuredResponse", "todos", "files")


def is_run_state(members: Mapping[str, Any]) -> bool:
    return "$schemaVersion" in members and ("original_input" in members or "originalInput" in members)


def is_graph_state(members: Mapping[str, Any]) -> bool:
    """Whether it is a snapshot, or a paused graph's result. Any other state is a record with `messages`."""
    return ("values" in members and "next" in members) or ("messages" in members and "__interrupt__" in members)


def trace_from_state(state: Any, trace_id: str | None = None, error_pattern: str | None = None) -> Trace:
    """Takes a list of messages too. Raises ValueError."""
    if isinstance(state, dict) and is_run_state(state):
        return trace_from_run_state(state, trace_id, error_pattern)
    if isinstance(state, dict) and (is_graph_state(state) or "messages" in state):
        return _from_graph(state, trace_id, error_pattern)
    return trace_from_messages(state, trace_id, error_pattern)


def _from_graph(given: Members, trace_id: str | None, error_pattern: str | None) -> Trace:
    is_snapshot = "values" in given and "next" in given
    state = object_in(given["values"]) if is_snapshot else given
    messages = read_transcript(state.get("messages"))
    structured = first(state, "structured_response", "structuredResponse")
    trace = trace_from_read([*messages, Message("system", structured=structured)], trace_id, error_pattern)
    calls = [call for message in messages for call in message.calls]
    if name := possible_call(other_members(state, *_GRAPH_MEMBERS), calls, INERT_MEMBERS):
        mark_incomplete(trace, Gap(clip(f"the state's `{name}` is not read, and could hold a call"), WATCH_REMEDY))
    tasks = [object_in(task) for task in list_in(given.get("tasks"))] if is_snapshot else []
    pauses = [
        *list_in(state.get("__interrupt__")),
        *(each for task in tasks for each in list_in(task.get("interrupts"))),
    ]
    # A subgraph adds its messages only when it ends. An agent that waits for its own calls to be approved hides none.
    if any(task.get("state") for task in tasks) or not all(_awaits_approval(pause, messages) for pause in pauses):
        mark_incomplete(
            trace, Gap("the graph is paused inside a node, whose calls are not yet in its state", WATCH_REMEDY)
        )
    return trace


def _awaits_approval(pause: Any, messages: list[Message]) -> bool:
    value = pause.get("value") if isinstance(pause, dict) else None
    requests = first(value, "action_requests", "actionRequests") if isinstance(value, dict) else None
    waiting = messages[-1].calls if messages else []
    return isinstance(requests, list) and bool(requests) and possible_call({"requests": requests}, waiting) is None


def trace_from_run_state(
    given: Members, trace_id: str | None, error_pattern: str | None, models: Mapping[str, str | None] = {}
) -> Trace:
    """`models` has the name of each agent's model, which Python's state leaves out."""
    state = _snake_case(given)
    sent = state.get("original_input")
    messages = read_messages([{"role": "user", "content": sent}] if isinstance(sent, str) else sent, "its input")
    # A handoff's filter takes items out of `generated_items`.
    items = [_snake_case(item) for item in list_in(state.get("session_items") or state.get("generated_items"))]
    responses = [_snake_case(response) for response in list_in(state.get("model_responses"))]
    places = {_key(item.get("raw_item")): place for place, item in reversed(list(enumerate(items)))}
    lost: dict[int, list[Any]] = defaultdict(list)
    bills: list[Bill] = []
    place = len(items)
    for response in reversed(responses):
        output = list_in(response.get("output"))
        kept = [places[key] for key in map(_key, output) if key in places]
        lost[max(kept) + 1 if kept else place] += [item for item in reversed(output) if _key(item) not in places]
        place = min(kept, default=place)
        # A response of which nothing is left had the same agent as the items before it.
        speaker = items[place if kept else max(place - 1, 0)] if items else {}
        agent = object_in(first(speaker, "target_agent", "agent")).get("name")
        model = object_in(response.get("provider_data")).get("model") or models.get(str(agent))
        bills.append(Bill.of(model, response.get("usage"), read_messages(output, "a response", is_reply=True)))
    bills.reverse()
    messages += _with_lost(items, lost)
    if not messages:
        raise TranscriptError("the run has neither input nor items")
    trace = trace_from_read(messages, trace_id, error_pattern)
    add_totals(trace, bills, object_in(state.get("context")).get("usage"))
    if state.get("pending_agent_tool_runs"):
        mark_incomplete(trace, Gap("the run is paused inside an agent that is used as a tool", WATCH_REMEDY))
    if member := next((name for name in ("previous_response_id", "conversation_id") if state.get(name)), None):
        cause = f"the run continues a conversation that the provider keeps (`{member}`)"
        mark_incomplete(trace, Gap(cause, "Send the whole conversation as the run's input, or use a session."))
    return trace


def _with_lost(items: list[Members], lost: Mapping[int, list[Any]]) -> list[Message]:
    """`lost` has what the model said and a handoff's filter took out, last first, by the item that it came before."""
    restored: list[Members] = []
    agent = None
    for place, item in enumerate([*items, {}]):
        restored += [{"raw_item": each, "agent": agent} for each in reversed(lost.get(place, []))]
        restored += [item] * bool(item)
        agent = first(item, "target_agent", "agent") or agent
    messages = read_messages(restored, "its items", is_reply=True)
    missed = read_messages([each for place in lost for each in lost[place]], "a response", is_reply=True)
    if any(not call.name.startswith("transfer_to_") for message in missed for call in message.calls):
        cause = "the run's items lack some of its calls and their results, as after a handoff's filter"
        messages.append(Message("system", gaps=[Gap(cause, WATCH_REMEDY)]))
    for before, after in pairwise(message for message in messages if message.speaker):
        before.hands_to = before.hands_to or (after.speaker if after.speaker != before.speaker else None)
    return messages


def _key(item: Any) -> str:
    """Chat Completions give every item the same id, so their words have to tell them apart."""
    members = object_in(item)
    content = members.get("content")
    words = [block.get("text") for block in content if isinstance(block, dict)] if isinstance(content, list) else None
    return str((members.get("type"), first(members, "call_id", "callId") or (members.get("id"), words)))


def _snake_case(value: Any) -> Members:
    return {snake_case(name): member for name, member in object_in(value).items()}
