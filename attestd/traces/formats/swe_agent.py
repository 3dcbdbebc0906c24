"""SWE-agent's `.traj` files. Its `history` gives every observation, and the task too, as the user's or a tool's."""

from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.session import Session, total
from attestd.traces.messages import Message
from attestd.traces.messages.form import Members, list_in, object_in
from attestd.traces.records import Shape
from attestd.wire.values import as_text

# An action that the model wrote as text runs in the shell, whichever command it is.
_SHELL = "bash"


def _recognises(shape: Shape) -> bool:
    return {"trajectory", "history", "info"} <= shape.keys() and "messages" not in shape


def _add_attempt(session: Session, given: Members) -> None:
    actions, has_task = 0, False
    waiting: list[str | None] = []
    for position, entry in enumerate(map(object_in, list_in(given.get("history")))):
        role, content = entry.get("role"), entry.get("content")
        if entry.get("is_demo") or role == "system":
            continue
        if role == "assistant":
            reply = _reply(session, entry, position)
            waiting = [call.id for call in reply.calls]
            actions += bool(entry.get("action") or reply.calls)
        elif role not in ("user", "tool"):
            session.add_gap(f"history[{position}] has the unknown role {role!r}")
        elif waiting or role == "tool":
            session.add_result((list_in(entry.get("tool_call_ids")) or waiting or [None])[0], None, content)
            waiting = waiting[1:]
        elif not has_task:
            session.add(session.read({"role": "user", "content": content}, "history", position))
            has_task = True
    if sum(bool(object_in(step).get("action")) for step in list_in(given.get("trajectory"))) > actions:
        session.add_gap("`trajectory` has actions that `history` lacks", "Keep the file as SWE-agent wrote it.")


def _reply(session: Session, entry: Members, position: int) -> Message:
    if entry.get("action") and not entry.get("tool_calls"):
        reply = Message("assistant", as_text(entry.get("thought") or "") or None)
        reply.add_call(f"action-{position}", _SHELL, {"command": as_text(entry["action"]).strip()})
    else:
        chat = {name: entry.get(name) for name in ("role", "content", "tool_calls")}
        reply, *_ = session.read(chat, "history", position)
    session.add([reply])
    return reply


def _read(value: Any, error_pattern: str | None) -> Run:
    given, session = object_in(value), Session()
    # An agent that retries repeats its best attempt at the top.
    for attempt in list_in(given.get("attempts")) or [given]:
        _add_attempt(session, object_in(attempt))
    stats = object_in(object_in(given.get("info")).get("model_stats"))
    session.stated_tokens = total(stats.get("tokens_sent"), stats.get("tokens_received"))
    session.stated_cost = stats.get("instance_cost")
    return Run("", session.trace(error_pattern))


FORMAT = FileFormat("swe-agent", "a SWE-agent trajectory", _recognises, _read)
"""A SWE-agent `.traj` file. An action that the model wrote as text becomes a call of `bash` with a `command`. The file
records no exit codes.

Written from the documented shape, and not tested on real files.
"""
