"""Gemini CLI's chat files: one JSON object in older versions, and lines in newer ones.

A message is written again, under its id, each time that one of its calls advances. Lines such as `$patch` and
`$rewindTo` edit what the model will be shown, and undo nothing. A sub-agent's chat is in `chats/SESSION/AGENT.jsonl`.
"""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.gemini_stream import STARTS_AN_AGENT, opens_stream, read_stream
from attestd.traces.formats.lines import Line, as_record, checked, lines_of, log_in, stem
from attestd.traces.formats.session import Session, not_the_user, total
from attestd.traces.messages import Message
from attestd.traces.messages.form import Members, first, list_in, object_in
from attestd.traces.records import Record, Shape, text_in

INJECTED = re.compile(r"\s*(?:<(?:session_context|hook_context|state_snapshot)>|System: |Please continue\.\Z)")
_UNTRUSTED = ("<untrusted_context>\n", "\n</untrusted_context>")
# A command that fails is still a `success`. These lines follow its output.
_EXITED = re.compile(
    r"^(?:Exit Code: -?[1-9]\d*|Signal: [1-9A-Z]\w*)(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*\Z", re.M
)


def _recognises(shape: Shape) -> bool:
    return ("sessionId" in shape and "projectHash" in shape) or opens_stream(shape)


def _split(values: Iterator[Record]) -> Iterator[Record]:
    runs: list[tuple[str, list[Record]]] = []
    for record, shape in checked(values):
        session = text_in(shape, "sessionId") or text_in(shape, "session_id")
        if not runs or (_recognises(shape) and session != runs[-1][0]):
            runs.append((session, []))
        runs[-1][1].append(record)
    yield from [as_record(lines, _agent_files(Path(lines[0].file), session)) for session, lines in runs]


def _agent_files(path: Path, session: str) -> dict[str, list[Record]]:
    files = (path.parent / session).rglob("*.json*") if re.fullmatch(r"[\w-]{1,100}", session) else ()
    return {stem(file): lines_of(file) for file in sorted(files)}


def _part_of(path: Path) -> Path | None:
    if path.parent.parent.name != "chats":
        return None
    return max(path.parent.parent.glob(f"session-*-{glob.escape(path.parent.name[:8])}.json*"), default=None)


def _latest_messages(lines: list[Line], session: Session, place: str) -> Iterator[tuple[int, Members]]:
    found: dict[str, tuple[int, Members]] = {}
    for number, line in lines:
        if "$set" in line:
            for message in map(object_in, list_in(object_in(line["$set"]).get("messages"))):
                found.setdefault(str(message.get("id")), (number, message))
        elif "projectHash" in line:
            session.is_delegate = line.get("kind") == "subagent"
            for position, message in enumerate(map(object_in, list_in(line.get("messages")))):
                found[str(message.get("id", (number, position)))] = number, message
        elif "id" in line:
            found[str(line["id"])] = number, line
        elif "$patch" not in line and "$rewindTo" not in line:
            session.add_gap(f"{place} {number} is of an unknown kind")
    return iter(found.values())


def _parts(content: Any) -> list[Members]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [{"text": part} if isinstance(part, str) else object_in(part) for part in parts]


def _id_in(part: Members, member: str) -> str | None:
    return str(object_in(part[member]).get("id")) if member in part else None


class _Chat:
    def __init__(self, session: Session, place: str, agents: dict[str, Session]) -> None:
        self._session, self._place, self._agents = session, place, agents
        self._called: set[str] = set()
        self._answered: set[str] = set()
        # The latest reply, while it has no call. Its calls may follow as a message of their own.
        self._open: Message | None = None

    def read(self, lines: list[Line]) -> None:
        for number, message in _latest_messages(lines, self._session, self._place):
            if message.get("type") == "gemini":
                self._reply(message, number)
            elif message.get("type") == "user":
                self._user(message, number)
            elif message.get("type") not in ("info", "error", "warning"):
                self._session.add_gap(f"{self._place} {number} has the unknown type {message.get('type')!r}")

    def _user(self, given: Members, number: int) -> None:
        session, self._open = self._session, None
        parts = _parts(first(given, "displayContent", "content"))  # the first is as typed, without the @files
        has_results = any("functionResponse" in part for part in parts)
        if any("<state_snapshot>" in str(part.get("text")) for part in parts):
            session.has_unbilled_call = True
            if not session.has_replied:
                session.starts_midway(f"{self._place} {number}")
        parts = [part for part in parts if _id_in(part, "functionResponse") not in self._answered]
        if parts := [part for part in parts if not INJECTED.match(str(part.get("text")))]:
            messages = session.read({"role": "user", "parts": parts}, self._place, number)
            session.add(not_the_user(messages) if has_results else messages)

    def _reply(self, given: Members, number: int) -> None:
        session, tokens = self._session, object_in(given.get("tokens"))
        calls = [object_in(call) for call in list_in(given.get("toolCalls"))]
        self._called.update(str(call["id"]) for call in calls if call.get("id"))
        parts = [part for part in _parts(given.get("content")) if _id_in(part, "functionCall") not in self._called]
        is_copy = isinstance(given.get("content"), list) and not (calls or tokens or given.get("model"))
        if is_copy and not any("functionCall" in part for part in parts):  # written when the history is rebuilt
            return
        reply = self._open if not (parts or tokens) else None
        reply = reply or session.add(session.read({"role": "model", "parts": parts}, self._place, number))
        assert reply is not None
        if tokens:
            sent, received = (
                total(tokens.get("input"), tokens.get("tool")),
                total(tokens.get("output"), tokens.get("thoughts")),
            )
            usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": tokens.get("total")}
            reply.bill(given.get("model"), usage | {"cached_tokens": tokens.get("cached")})
        for call in calls:
            self._call(reply, call)
        self._open = None if reply.calls else reply

    def _call(self, reply: Message, call: Members) -> None:
        call_id, name, failed = call.get("id"), call.get("name"), call.get("status") in ("error", "cancelled")
        reply.add_call(call_id, name, call.get("args") or {})
        # A rebuilt history gives each call the results of all that were made with it.
        responses = [
            object_in(part["functionResponse"]) for part in _parts(call.get("result")) if "functionResponse" in part
        ]
        response = next((each.get("response") for each in responses if each.get("id") in (call_id, None)), None)
        if isinstance(response, dict) and response.keys() == {"output"}:
            response = response["output"]
        if isinstance(response, str):
            if response.startswith(_UNTRUSTED[0]) and response.count(_UNTRUSTED[1]) == 1:
                response = response.removeprefix(_UNTRUSTED[0]).replace(_UNTRUSTED[1], "")
            failed |= name == "run_shell_command" and bool(_EXITED.search(response[-400:]))
        if response is not None or failed or call.get("status") == "success":
            self._session.add_result(call_id, name, response if responses else call.get("result"), failed)
            self._answered.add(str(call_id))
        shown = call.get("resultDisplay")
        if (
            call.get("agentId")
            or name in STARTS_AN_AGENT
            or (isinstance(shown, dict) and "isSubagentProgress" in shown)
        ):
            delegate = self._session.delegates[str(call_id)] = self._agents.get(str(call.get("agentId")))
            if delegate and isinstance(call.get("args"), dict):
                delegate.agent = str(call["args"].get("agent_name") or name)


def _read(value: Any, error_pattern: str | None) -> Run:
    log, root = log_in(value), Session()
    if log.lines[0][1].get("type") == "init":
        return Run(str(log.lines[0][1].get("session_id") or ""), read_stream(log.lines).trace(error_pattern))
    agents = {name: Session() for name in log.files}
    _Chat(root, "line", agents).read(log.lines)
    for name, lines in log.files.items():
        _Chat(agents[name], f"{name} line", agents).read(lines)
    root.others = list(agents.values())
    if "projectHash" not in log.lines[0][1]:
        root.starts_midway("its first line")
    return Run(str(log.lines[0][1].get("sessionId") or ""), root.trace(error_pattern))


FORMAT = FileFormat("gemini-cli", "a Gemini CLI session", _recognises, _read, _split, _part_of)
"""A Gemini CLI `session-*.jsonl` or `.json` under `~/.gemini/tmp/PROJECT/chats`, or the output of `--output-format
stream-json`. The stream has no exit codes, and has results only for MCP tools and failed calls.

Tested on real files from 0.72. The stream, the older `.json`, shell and MCP results, compression and rewinding are
written from its source only.
"""
