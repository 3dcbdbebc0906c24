"""Codex's session files ("rollouts"), and what `codex exec --json` prints.

A rollout has what the model saw as `response_item` lines, and repeats most of it as `event_msg` lines for the screen.
Those matter for one thing: recent models call every tool from inside a script, the `exec` tool, and only the events
show what the script ran. Each sub-agent has a rollout of its own, which may begin with a copy of its parent's.
The oldest rollouts have a header and then bare items, as lines or in one object.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import Line, as_record, checked, first_shape, lines_of, log_in, stem
from attestd.traces.formats.session import Session
from attestd.traces.messages import Call, Message, Result
from attestd.traces.messages.form import Members, first, list_in, object_in, other_members
from attestd.traces.messages.unknown import snake_case
from attestd.traces.records import Record, Shape, shape_of, text_in
from attestd.wire.values import as_text, payload

_BOOKKEEPING = (
    *("world_state", "dynamic_tools_updated", "security_risk_score", "id_allocation"),
    *("inter_agent_communication", "inter_agent_communication_metadata"),
)
_SILENT_ITEMS = (
    *("user_message", "agent_message", "reasoning", "plan", "context_compaction", "hook_prompt", "error"),
    *("sub_agent_activity", "web_search", "image_generation"),
)
INJECTED = re.compile(r"\s*(?:</?(?:[a-z]+_[a-z_]+|skill|image)[ >]|# AGENTS\.md instructions)")
_FAILED = re.compile(
    r"(?:(?:Chunk ID|Wall time).*\n)*(?:Process exited with code|Exit code:) -?[1-9]|Script (?:failed|terminated)"
    r"|(?:Wall time.*\n)?aborted|unsupported (?:custom tool )?call|(?:exec command|patch) rejected"
    r"|apply_patch verification failed|(?:exec_command|write_stdin) failed|execution error"
)
# A script's direct call of a tool, or any other way in which it could reach one.
_USES_TOOLS = re.compile(r"\btools\.(\w+)\s*\(|\b(?:tools|ALL_TOOLS|globalThis|eval|Function)\b")
_THREAD_ID = re.compile(rb'(?:agent_id|agent_thread_id|receiver_thread_ids)[\\":\s\[]{2,9}([0-9a-f-]{36})')
_THREAD_ID_LENGTH = 36


def _recognises(shape: Shape) -> bool:
    kind = text_in(shape, "type")
    is_line = ("payload" in shape and kind in ("session_meta", "response_item")) or kind == "thread.started"
    return is_line or _is_old_header(shape)


def _is_old_header(shape: Shape) -> bool:
    if shape.keys() == {"session", "items"}:
        return {"id", "timestamp"} <= shape_of(shape["session"]).keys()
    return shape.keys() - {"git"} == {"id", "timestamp", "instructions"}


def _in_todays_form(lines: list[Line]) -> list[Line]:
    (start, header), *rest = lines
    if "type" in header or not ("id" in header or "session" in header):
        return lines
    items = [*((start, object_in(item)) for item in list_in(header.get("items"))), *rest]
    return [
        (start, {"type": "session_meta", "payload": header.get("session", header)}),
        *(
            (number, {"type": "response_item", "payload": item})
            for number, item in items
            if item.get("record_type") != "state"
        ),
    ]


def _is_kept(shape: Shape) -> bool:
    return text_in(shape, "type") not in _BOOKKEEPING


def _split(values: Iterator[Record]) -> Iterator[Record]:
    runs: list[list[Record]] = []
    before = thread = ""
    for record, shape in checked(values, _is_kept):
        kind = text_in(shape, "type")
        starts = kind == "thread.started" or (
            kind == "session_meta" != before and bytes(shape.get("ordinal", b"0")) == b"0"
        )
        named = starts and (text_in(shape, "thread_id") or text_in(shape_of(shape.get("payload", b"")), "id"))
        if not runs or (named and named != thread) or (not kind and _is_old_header(shape)):
            runs.append([])
        runs[-1].append(record)
        before, thread = kind, named or thread
    yield from [as_record(lines, _agent_files(lines)) for lines in runs]


def _agent_files(lines: list[Record]) -> dict[str, list[Record]]:
    files: dict[str, list[Record]] = {}
    path, waiting = Path(lines[0].file).absolute(), [lines] if b"session_meta" in lines[0].text else []
    while waiting:
        for thread in [found.decode() for line in waiting.pop() for found in _THREAD_ID.findall(line.text)]:
            file = _rollouts(_sessions_folder(path)).get(thread)
            if file and thread not in files and _parent(file):
                files[thread] = lines_of(file, _is_kept)
                waiting.append(files[thread])
    return files


def _sessions_folder(path: Path) -> Path:
    """Rollouts are filed under YEAR/MONTH/DAY, and a sub-agent may start on a later day."""
    is_filed = len(path.parts) > 4 and all(part.isdecimal() for part in path.parts[-4:-1])
    return path.parents[3 if is_filed else 0]


@lru_cache(maxsize=4)
def _rollouts(folder: Path) -> dict[str, Path]:
    files = [*folder.glob("rollout-*.jsonl*"), *folder.glob("[0-9]*/[0-9]*/[0-9]*/rollout-*.jsonl*")]
    return {stem(file)[-_THREAD_ID_LENGTH:]: file for file in sorted(files, reverse=True)}


@lru_cache(maxsize=1024)
def _parent(path: Path) -> str:
    shape = first_shape(path)
    for key in ("payload", "source", "subagent", "thread_spawn"):
        shape = shape_of(shape.get(key, b""))
    return text_in(shape, "parent_thread_id")


def _part_of(path: Path) -> Path | None:
    is_child = path.name.startswith("rollout-") and _parent(path)
    return _rollouts(_sessions_folder(path)).get(_parent(path)) if is_child else None


def _ran(item: Members) -> tuple[str, Any, Any] | None:
    """The tool, arguments and result of an item for the screen, under the names that a model calls them by."""
    match snake_case(item.get("type")):
        case "command_execution":
            command = item.get("command")
            script = command[-1] if isinstance(command, list) and len(command) == 3 else command
            return "exec_command", {"cmd": script}, item.get("aggregated_output")
        case "file_change":
            return "apply_patch", {"changes": item.get("changes")}, item.get("stdout")
        case "image_view":
            return "view_image", {"path": item.get("path")}, None
        case "mcp_tool_call":
            return (
                f"mcp__{item.get('server')}__{item.get('tool')}",
                item.get("arguments"),
                first(item, "result", "error"),
            )
        case "collab_tool_call" | "collab_agent_tool_call":
            tool = "wait_agent" if item.get("tool") == "wait" else str(item.get("tool"))
            return tool, {"message": item["prompt"]} if item.get("prompt") else None, item.get("agents_states")
    return None


def _has_failed(item: Members) -> bool:
    return item.get("status") in ("failed", "declined") or bool(item.get("exit_code") or item.get("error"))


def _reports_failure(result: Result) -> bool:
    text = as_text(result.content[0] if isinstance(result.content, list) and result.content else result.content)
    exited = text.startswith('{"output":') and re.search(r'"metadata": ?\{"exit_code": ?-?[1-9]', text[-200:])
    return bool(exited or _FAILED.match(text[:400]))


class _Thread:
    def __init__(self, place: str, inherited: set[str]) -> None:
        """`inherited` has the ids of the calls that other threads have made."""
        self.session = Session()
        self.id = ""
        # By the id of each call that spawned a thread, that thread's id.
        self.spawned: dict[str, str] = {}
        self._place, self._inherited = place, inherited
        self.calls: set[str] = set()
        self._failed: set[str] = set()
        self._reply: Message | None = None
        # Whether more calls would be part of that reply.
        self._is_open = False
        # How often each tool is named in scripts, less how often the events show that it ran.
        self._scripted: Counter[str] = Counter()
        self._model = self._totals = None
        self._own_from = 0

    def read(self, lines: list[Line]) -> None:
        has_records = any(line.get("type") == "token_usage_record" for _, line in lines)
        for number, line in lines:
            kind, given = str(line.get("type")), object_in(line.get("payload"))
            if isinstance(ordinal := line.get("ordinal"), int) and ordinal < self._own_from:
                continue
            if kind == "session_meta":
                self._start(given, number)
            elif kind == "turn_context":
                self._model = given.get("model")
            elif kind == "response_item":
                self._item(given, number)
            elif kind == "token_usage_record":
                self._bill(given.get("usage"))
                self._is_open = False
            elif kind == "event_msg":
                self._event(given, number, has_records)
            elif kind == "compacted":
                self._compact(given, number)
            else:
                self.session.add_gap(f"{self._place} {number} has the unknown type {kind!r}")
        if lines and not self.id:
            self.session.starts_midway(f"{self._place} {lines[0][0]}")
        if unseen := next(iter(+self._scripted), None):
            remedy = "Codex logs only a script's commands, patches and MCP calls. Use a model that calls tools itself."
            self.session.add_gap(f"an `exec` script uses `{unseen}`, and the log does not show what it called", remedy)

    def _start(self, meta: Members, number: int) -> None:
        if not self.id:
            self.id, source, start = str(meta.get("id")), meta.get("source"), meta.get("subagent_history_start_ordinal")
            self.session.is_delegate = isinstance(source, dict) and "subagent" in source
            self.session.agent = str(first(meta, "agent_role", "agent_path", "agent_nickname") or "") or None
            self._own_from = start if isinstance(start, int) else 0
            if meta.get("history_base") and not self.session.is_delegate:
                self.session.starts_midway(f"{self._place} {number}")

    def _item(self, item: Members, number: int) -> None:
        kind = item.get("type")
        if kind in ("message", "agent_message") and item.get("role") != "assistant":
            self._told(item, number)
        elif kind in ("compaction", "compaction_summary", "context_compaction"):
            self._compact({}, number)
        elif kind != "ghost_snapshot" and str(item.get("call_id")) not in self._inherited:
            if str(item.get("namespace")).startswith("mcp__"):
                item = item | {"name": f"{str(item['namespace']).rstrip('_')}__{item.get('name')}"}
            item = other_members(item, "internal_chat_message_metadata_passthrough")
            for message in self.session.read(item, self._place, number):
                self._add(message)

    def _told(self, item: Members, number: int) -> None:
        self._is_open = False
        notes = object_in(item.get("internal_chat_message_metadata_passthrough"))
        blocks, kinds = list(map(object_in, list_in(item.get("content")))), list_in(notes.get("content_item_kinds"))
        if item.get("type") == "agent_message":
            text = "".join(str(block.get("text") or "") for block in blocks)
            self.session.add([Message("user", text)] * self.session.is_delegate)
        elif item.get("role") not in ("system", "developer"):
            typed = [
                block
                for block, kind in zip(
                    blocks, kinds if len(kinds) == len(blocks) else ["user."] * len(blocks), strict=True
                )
                if str(kind).startswith(("user.", "unknown")) and not INJECTED.match(str(block.get("text")))
            ]
            if typed:
                self.session.add(self.session.read({"role": item.get("role"), "content": typed}, self._place, number))

    def _add(self, message: Message) -> None:
        for call in message.calls:
            self._note(call)
        for result in message.results:
            result.is_error = result.is_error or result.id in self._failed or _reports_failure(result)
            if result.id in self.spawned and (found := _THREAD_ID.search(as_text(result.content).encode())):
                self.spawned[str(result.id)] = found[1].decode()
        if message.role != "assistant":
            self.session.add([message])
            self._is_open = False
        elif self._is_open and self._reply:
            self._reply.text = "\n\n".join(filter(None, [self._reply.text, message.text])) or None
            self._reply.calls += message.calls
            self._reply.gaps += message.gaps
        else:
            self._reply, self._is_open = self.session.add([message]), True

    def _note(self, call: Call) -> None:
        self.calls.add(str(call.id))
        if call.name == "spawn_agent":
            self.spawned[str(call.id)] = ""
        elif call.name == "exec" and isinstance(arguments := payload(call.args), dict):
            script = " ".join(map(as_text, arguments.values()))
            self._scripted.update(found[1] or found[0] for found in _USES_TOOLS.finditer(script))

    def _event(self, event: Members, number: int, has_records: bool) -> None:
        if event.get("type") == "token_count" and not has_records:
            info = object_in(event.get("info"))
            if info and info.get("total_token_usage") != self._totals:  # the same counts are sent again and again
                self._totals = info.get("total_token_usage")
                self._bill(info.get("last_token_usage"))
        elif event.get("type") == "item_completed":
            self._completed(object_in(event.get("item")), number)
        elif event.get("exit_code") or event.get("success") is False or "Err" in _keys(event.get("result")):
            self._failed.add(str(event.get("call_id")))
        elif event.get("type") == "entered_review_mode":
            self.session.add_agent(None)

    def _completed(self, item: Members, number: int) -> None:
        call_id, failed = str(item.get("id")), _has_failed(item)
        if call_id not in self.calls and call_id not in self._inherited and item.get("source") != "user_shell":
            if ran := _ran(item):
                # No reply of the model lies between a script and its calls, so it had seen none of their results.
                self._reply = self._reply or self.session.add([Message("assistant")])
                assert self._reply is not None
                self._note(self._reply.add_call(call_id, ran[0], ran[1]))
                self.session.add_result(call_id, ran[0], ran[2], failed)
                self._scripted[ran[0]] -= self._scripted[ran[0]] > 0
            elif snake_case(item.get("type")) not in _SILENT_ITEMS:
                self.session.add_gap(f"{self._place} {number} has an item of the unknown type {item.get('type')!r}")
        if failed:
            self._failed.add(call_id)
        threads = [item.get("agent_thread_id"), *list_in(item.get("receiver_thread_ids"))]
        if call_id in self.spawned and any(threads):
            self.spawned[call_id] = str(next(filter(None, threads)))

    def _bill(self, usage: Any) -> None:
        if isinstance(usage, dict) and usage.get("input_tokens"):
            if self._reply is None or self._reply.usage:
                self._reply = self.session.add([Message("assistant")])
            assert self._reply is not None
            self._reply.bill(self._model, usage | {"cache_write_tokens": usage.get("cache_write_input_tokens")})

    def _compact(self, given: Members, number: int) -> None:
        if not self.session.has_replied:
            self.session.starts_midway(f"{self._place} {number}")
        elif self._reply and self._reply.text and self._reply.text in str(given.get("message")):
            self._reply.text = None  # the summary was written for the model
        self._is_open = False


def _keys(value: Any) -> Members:
    return value if isinstance(value, dict) else {}


def _read_events(lines: list[Line]) -> Session:
    session, items = Session(), {}
    session.add_gap("`codex exec --json` leaves out the prompt and some calls", "Check the session's rollout file.")
    session.add([Message("user", withheld=True)])
    for _, line in [*lines, (0, {"type": "turn.completed"})]:
        if item := object_in(line.get("item")):
            items[str(item.get("id"))] = item
        if line.get("type") in ("turn.completed", "turn.failed"):
            for item in items.values():
                _add_item(session, item)
            items.clear()  # each turn numbers its items from the start
    return session


def _add_item(session: Session, item: Members) -> None:
    ran = ("web_search", {"query": item.get("query")}, None) if item.get("type") == "web_search" else _ran(item)
    if item.get("type") == "agent_message":
        session.add([Message("assistant", as_text(item.get("text")))])
    elif ran:
        session.add([call := Message("tool")])
        call.add_call(item.get("id"), ran[0], ran[1])
        if item.get("status") != "in_progress":
            session.add_result(item.get("id"), ran[0], ran[2], _has_failed(item))


def _read(value: Any, error_pattern: str | None) -> Run:
    log = log_in(value)
    if thread_id := log.lines[0][1].get("thread_id"):
        return Run(str(thread_id), _read_events(log.lines).trace(error_pattern))
    threads: dict[str, _Thread] = {}
    calls: set[str] = set()
    for name, lines in {"": _in_todays_form(log.lines), **log.files}.items():
        thread = _Thread(f"{name} line".lstrip(), calls)
        thread.read(lines)
        threads.setdefault(thread.id, thread)
        calls |= thread.calls
    root, *others = threads.values()
    for thread in threads.values():
        for call_id, child in thread.spawned.items():
            thread.session.delegates[call_id] = threads[child].session if child and child in threads else None
    root.session.others = [thread.session for thread in others]
    return Run(root.id, root.session.trace(error_pattern))


FORMAT = FileFormat("codex", "a Codex session", _recognises, _read, _split, _part_of)
"""A Codex `rollout-*.jsonl` under `~/.codex/sessions`, or the output of `codex exec --json`.

An `exec` script becomes the `exec` call, followed by each command, patch and MCP call that it made. The run is
incomplete if a script uses a tool whose calls the log omits. The output of `codex exec --json` is always incomplete.

Tested on real files from 0.177. The oldest rollouts, of bare items, are read from their documented shape only.
"""
