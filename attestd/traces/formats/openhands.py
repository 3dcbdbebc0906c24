"""OpenHands' events: as a list, as lines, as the `history` of an evaluation's record, or one to a file in `events/`.

The SDK's events (version 1) have a `kind`. Earlier ones are an `action` or an `observation`, and a delegate's events
lie among its parent's.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import as_record, checked, first_shape, is_log, lines_of, log_in
from attestd.traces.formats.session import Session, total
from attestd.traces.messages import Message
from attestd.traces.messages.form import Members, first, list_in, object_in, other_members
from attestd.traces.records import Record, Shape, shape_of, text_in

_EVENT_FILE = re.compile(r"(?:event-)?(\d{1,9})(?:-[\w-]+)?\.json")
_SOURCES = ("user", "agent", "environment", "hook")
_STATE = "base_state.json"
_SILENT_KINDS = (
    *("SystemPromptEvent", "Condensation", "CondensationRequest", "CondensationSummaryEvent", "StreamingDeltaEvent"),
    *("ConversationErrorEvent", "ConversationStateUpdateEvent", "LLMCompletionLogEvent", "HookExecutionEvent"),
    *("SecurityAnalysisEvent", "PauseEvent", "InterruptEvent", "TokenEvent"),
)
_SILENT_ACTIONS = (
    *("system", "null", "start", "pause", "resume", "stop", "change_agent_state", "recall", "loop_recovery"),
    *("condensation", "condensation_request"),
)


def _is_event(shape: Shape) -> bool:
    if text_in(shape, "source") not in _SOURCES or "id" not in shape:
        return False
    return (
        text_in(shape, "kind").endswith("Event")
        or {"action", "args"} <= shape.keys()
        or {"observation", "extras"} <= shape.keys()
    )


def _is_evaluation(shape: Shape) -> bool:
    return {"instance_id", "history", "test_result"} <= shape.keys() and "messages" not in shape


def _recognises(shape: Shape) -> bool:
    return _is_event(shape) or _is_evaluation(shape) or {"agent", "stuck_detection", "stats"} <= shape.keys()


@lru_cache(maxsize=4)
def _event_files(folder: Path) -> dict[int, Path]:
    found = {int(name[1]): file for file in folder.glob("*.json") if (name := _EVENT_FILE.fullmatch(file.name))}
    return dict(sorted(found.items()))


def _events_folder(path: Path) -> Path | None:
    if path.parent.name == "events" and _EVENT_FILE.fullmatch(path.name):
        return path.parent
    return path.with_name("events") if path.name == _STATE else None


def _part_of(path: Path) -> Path | None:
    """The first event stands for the conversation."""
    folder = _events_folder(path)
    if path.parent.name == "event_cache" or path.name in ("metadata.json", "init.json"):
        folder = path.parents[path.parent.name == "event_cache"] / "events"
    first_file = next(iter(_event_files(folder).values()), None) if folder else None
    return first_file if first_file and _opens_conversation(first_file) else None


@lru_cache(maxsize=4)
def _opens_conversation(path: Path) -> bool:
    return _is_event(first_shape(path))


def _split(values: Iterator[Record]) -> Iterator[Record]:
    head = next(values)
    if _is_evaluation(shape_of(head.text)):
        yield from chain([head], values)
    elif folder := _events_folder(Path(head.file).absolute()):
        files, state = _event_files(folder), folder.with_name(_STATE)
        if not files or list(files) != list(range(len(files))):
            raise ValueError(f"some events are missing from {folder}")
        record = as_record(
            [line for file in files.values() for line in lines_of(file)] or [head],
            {folder.parent.name: lines_of(state) if state.is_file() else []},
        )
        yield Record(head.file, 1, record.text, offset=head.offset)
    else:
        runs: list[list[Record]] = []
        for record, shape in checked(chain([head], values)):
            # Each conversation numbers its events from 0, or in the SDK opens with the system prompt.
            if not runs or bytes(shape.get("id", b"")) == b"0" or text_in(shape, "kind") == "SystemPromptEvent":
                runs.append([])
            runs[-1].append(record)
        yield from map(as_record, runs)


def _add_sdk_event(session: Session, event: Members, position: int) -> None:
    kind, call_id, tool = event["kind"], event.get("tool_call_id"), event.get("tool_name")
    if kind == "MessageEvent":
        content = object_in(event.get("llm_message")).get("content")
        if event.get("source") == "agent" or (event.get("source") == "user" and not event.get("sender")):
            role = "user" if event["source"] == "user" else "assistant"
            session.add(session.read({"role": role, "content": content}, "events", position))
    elif kind == "ActionEvent":
        message, *_ = session.read({"role": "assistant", "content": event.get("thought")}, "events", position)
        given = object_in(event.get("tool_call"))
        message.add_call(call_id, tool, object_in(given.get("function") or given).get("arguments"))
        reply = session.add([message], event.get("llm_response_id"))
        if reply and tool == "finish" and (answer := object_in(event.get("action")).get("message")):
            reply.text = str(answer)
        if tool in ("delegate", "task") and event.get("action"):
            session.delegates[str(call_id)] = None
    elif kind == "ObservationEvent":
        seen = object_in(event.get("observation"))
        failed = bool(seen.get("is_error")) or seen.get("exit_code") not in (None, 0, -1)  # -1: it is still running
        session.add_result(call_id, tool, first(seen, "content", "output") or other_members(seen, "kind"), failed)
    elif kind in ("AgentErrorEvent", "UserRejectObservation"):
        session.add_result(call_id, tool, first(event, "error", "rejection_reason"), True)
    elif kind not in _SILENT_KINDS:
        session.add_gap(f"events[{position}] has the unknown kind {kind!r}")


class _Stream:
    """The events of versions before the SDK."""

    def __init__(self, root: Session) -> None:
        self._sessions = [root]
        # By the id of each action of the agent, the id of its call.
        self._calls: dict[str, str] = {}
        self._replies: dict[object, Message] = {}

    def add(self, event: Members, position: int) -> None:
        session = self._sessions[-1]
        if metrics := object_in(event.get("llm_metrics")):
            _state_totals(self._sessions[0], [metrics])
        if "observation" in event:
            self._observe(event)
        elif "action" not in event:
            session.add_gap(f"events[{position}] is neither an action nor an observation")
        elif event["action"] == "message":
            role = {"agent": "assistant", "user": "user"}.get(str(event.get("source")), "system")
            content = object_in(event.get("args")).get("content")
            session.add(session.read({"role": role, "content": content}, "events", position))
        elif event.get("source") == "agent" and event["action"] not in _SILENT_ACTIONS:
            self._act(session, event, position)

    def _act(self, session: Session, event: Members, position: int) -> None:
        about, arguments = object_in(event.get("tool_call_metadata")), object_in(event.get("args"))
        call_id = self._calls[str(event.get("id"))] = str(about.get("tool_call_id") or f"event-{position}")
        response = object_in(about.get("model_response"))
        if choices := list_in(response.get("choices")):
            # Every action repeats the whole reply that it came from.
            given = object_in(object_in(choices[0]).get("message"))
            messages = session.read({**given, "role": "assistant"}, "events", position)
            key = (str(response.get("id")), *(call.id for call in messages[0].calls))
            reply = self._replies[key] = self._replies.get(key) or session.add(messages) or messages[0]
            reply.bill(response.get("model"), response.get("usage"))
        else:
            session.add([reply := Message("assistant")])
        if all(call.id != call_id for call in reply.calls):
            reply.add_call(call_id, about.get("function_name") or event["action"], other_members(arguments, "thought"))
        if event["action"] == "finish":
            answer = arguments.get("final_thought") or object_in(arguments.get("outputs")).get("content")
            reply.text = str(answer) if answer else reply.text
        elif event["action"] == "delegate":
            self._sessions.append(Session(arguments.get("agent"), is_delegate=True))
            session.delegates[call_id] = self._sessions[-1]

    def _observe(self, event: Members) -> None:
        kind, extras = event["observation"], object_in(event.get("extras"))
        if kind == "delegate" and len(self._sessions) > 1:
            self._sessions.pop()
        call_id = self._calls.pop(str(event.get("cause")), None)
        if call_id := object_in(event.get("tool_call_metadata")).get("tool_call_id") or call_id:
            exit_code = object_in(extras.get("metadata") or extras).get("exit_code")
            failed = kind in ("error", "user_rejected") or exit_code not in (None, 0, -1)
            self._sessions[-1].add_result(call_id, None, event.get("content"), failed)


def _state_totals(session: Session, metrics: list[Members]) -> None:
    usages = [object_in(each.get("accumulated_token_usage")) for each in metrics]
    session.stated_tokens = total(
        *(usage.get(name) for usage in usages for name in ("prompt_tokens", "completion_tokens"))
    )
    session.stated_cost = total(*(each.get("accumulated_cost") for each in metrics))


def _read(value: Any, error_pattern: str | None) -> Run:
    given, session = object_in(value), Session()
    if is_log(given):
        log = log_in(given)
        events: list[Any] = [event for _, event in log.lines]
        name = next(iter(log.files), "")
        stats = [object_in(state.get("stats")).get("usage_to_metrics") for _, state in log.files.get(name, [])]
        metrics = [object_in(each) for by_use in stats for each in object_in(by_use).values()]
    else:
        # The oldest records pair each action with its observation.
        events = [
            event for each in list_in(given.get("history")) for event in (each if isinstance(each, list) else [each])
        ]
        name, metrics = (
            str(given.get("instance_id") or ""),
            [object_in(given["metrics"])] if given.get("metrics") else [],
        )
    stream = _Stream(session)
    for position, event in enumerate(map(object_in, events)):
        if event.get("source") not in _SOURCES:
            session.add_gap(f"events[{position}] has the unknown source {event.get('source')!r}")
        elif "kind" in event:
            _add_sdk_event(session, event, position)
        else:
            stream.add(event, position)
    if metrics:
        _state_totals(session, metrics)
    resolved = object_in(given.get("report")).get("resolved")
    case = name if "instance_id" in given else ""
    return Run(
        name,
        session.trace(error_pattern),
        group=case or None,
        good=resolved if isinstance(resolved, bool) else None,
        id=case,
    )


FORMAT = FileFormat("openhands", "an OpenHands conversation", _recognises, _read, _split, _part_of)
"""An OpenHands conversation's folder, a list of its events, or an evaluation's `output.jsonl`.

In an evaluation, the instance is the run's `group` and `id`. The `label` is `pass` if `report.resolved` is true.

Tested on real files from SDK 1.58. Version 0.62 is written from its source only, and evaluations from their documented
shape.
"""
