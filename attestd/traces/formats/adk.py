"""Google ADK's sessions, or the events of one as a list or as lines. Its names are in snake_case or camelCase."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import as_record, checked, is_log
from attestd.traces.formats.session import Session, not_the_user
from attestd.traces.messages import Message
from attestd.traces.messages.form import CUT_OFF, Members, list_in, object_in
from attestd.traces.messages.gemini import hosted_calls
from attestd.traces.messages.unknown import snake_case
from attestd.traces.records import Record, Shape, shape_of
from attestd.wire.values import payload

# ADK asks the client for a confirmation or a credential with calls of its own.
_OWN_CALLS = "adk_request_"
_BUILT_IN = ("transfer_to_agent", "exit_loop", "set_model_response", "finish_task")
_SHOW_TOOLS = "Record the run with GoogleADKAdapter or as spans. A plain function can return a dict instead."


def _is_session(shape: Shape) -> bool:
    return "events" in shape and ("app_name" in shape or "appName" in shape)


def _recognises(shape: Shape) -> bool:
    return _is_session(shape) or ("author" in shape and ("invocation_id" in shape or "invocationId" in shape))


def _split(values: Iterator[Record]) -> Iterator[Record]:
    head = next(values)
    if _is_session(shape_of(head.text)):
        yield from chain([head], values)
    else:
        yield as_record([record for record, _ in checked(chain([head], values))])


def _members(value: Any) -> Members:
    return {snake_case(name): member for name, member in object_in(value).items() if member is not None}


def _read_event(session: Session, event: Members, position: int) -> None:
    author, actions = str(event.get("author")), _members(event.get("actions"))
    parts = list_in(object_in(event.get("content")).get("parts"))
    for name in ("input_transcription", "output_transcription"):
        parts += [{"text": text}] if (text := object_in(event.get(name)).get("text")) else []
    is_model = author != "user" and not event.get("input_transcription")
    is_reply = is_model and object_in(event.get("content")).get("role") != "user"
    if hosted := hosted_calls(event.get("grounding_metadata")):
        parts = hosted + parts
    messages = session.read({"role": "model" if is_reply else "user", "parts": parts}, "events", position)
    waiting = {
        *object_in(actions.get("requested_tool_confirmations")),
        *object_in(actions.get("requested_auth_configs")),
    }
    for message in not_the_user(messages) if is_model or any(each.results for each in messages) else messages:
        message.calls = [call for call in message.calls if not call.name.startswith(_OWN_CALLS)]
        message.results = [
            result
            for result in message.results
            if result.id not in waiting and not str(result.name).startswith(_OWN_CALLS)
        ]
        if event.get("usage_metadata"):
            message.role = "assistant" if not parts else message.role  # a compaction
            message.bill(event.get("model_version"), event["usage_metadata"])
        if event.get("finish_reason") in ("MAX_TOKENS", "MALFORMED_FUNCTION_CALL"):
            message.gaps.append(CUT_OFF)
        if is_model:
            message.speaker, message.hands_to = author, str(actions.get("transfer_to_agent") or "") or None
        if _has_content(message) or (parts and message.role == "user"):
            session.add([message])


def _doubt_agent_tools(session: Session, shown: set[str]) -> None:
    """An AgentTool's events are never stored. `shown` has the ids of the calls whose agent's events are there.

    By default it has one argument, `request`. With a schema for its input, it looks like any tool that returns text.
    """
    results = (result for message in session.messages for result in message.results)
    gave_text = {result.id or result.name for result in results if _is_text(result.content)}
    for call in (call for message in session.messages for call in message.calls if call.id not in shown):
        if isinstance(arguments := payload(call.args), dict) and arguments.keys() == {"request"}:
            session.delegates[str(call.id)] = None
        elif call.name not in _BUILT_IN and not gave_text.isdisjoint([call.id, call.name]):
            session.add_gap(f"{call.name!r} returned text, so it may be an AgentTool that made calls", _SHOW_TOOLS)


def _is_text(response: Any) -> bool:
    return isinstance(response, dict) and response.keys() == {"result"} and isinstance(response["result"], str)


def _has_content(message: Message) -> bool:
    return bool(message.text or message.calls or message.results or message.gaps or message.usage or message.hands_to)


def _keep_last_results(session: Session) -> None:
    """A long-running tool answers its call more than once."""
    answered: set[str | None] = set()
    for message in reversed(session.messages):
        message.results = [result for result in message.results if result.id is None or result.id not in answered]
        answered.update(result.id for result in message.results)
        answered.difference_update(call.id for call in message.calls)


def _read(value: Any, error_pattern: str | None) -> Run:
    given, session = object_in(value), Session()
    is_session = not is_log(given)
    if is_session and "events" not in given:
        raise ValueError("it has no `events`")
    events = list_in(given["events"]) if is_session else [event for _, event in given["lines"]]
    unfinished: dict[str, int] = {}
    # The branch of a sub-agent that is called like a tool ends in the id of that call.
    branches: set[str] = set()
    for position, event in enumerate(map(_members, events)):
        if "author" not in event:
            session.add_gap(f"events[{position}] has no author")
        elif event.get("partial"):  # a streamed fragment, which a whole event repeats
            unfinished[str(event["author"])] = position
        else:
            unfinished.pop(str(event["author"]), None)
            branches.add(str(event.get("branch")).rpartition("@")[2])
            _read_event(session, event, position)
    for position in unfinished.values():
        session.add_gap(f"events[{position}] is a fragment of a reply that never ends", CUT_OFF.remedy)
    # ADK can give only a session's recent events. A list of one run's events never has the user's message.
    if is_session and session.messages and session.messages[0].role != "user":
        session.starts_midway("its first event")
    _keep_last_results(session)
    _doubt_agent_tools(session, branches)
    return Run(str(given.get("id") or ""), session.trace(error_pattern))


FORMAT = FileFormat("adk", "a Google ADK session", _recognises, _read, _split)
"""A Google ADK session as JSON, or its events.

ADK never stores the work of an `AgentTool`, nor which tools are agents. So a session is incomplete if a call has the
one argument `request`, or returns text. An `AgentTool` with both an input and an output schema looks exactly like a
function, and its calls are missed. Record such a run with the ADK adapter.

Tested on real files from 2.17.
"""
