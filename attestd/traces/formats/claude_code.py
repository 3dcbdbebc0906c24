"""Claude Code's session files, and what `claude -p --output-format stream-json` and the Agent SDK print.

Each content block of a reply is a line of its own, with the reply's id and usage repeated. A sub-agent's lines are in
`SESSION/subagents/agent-ID.jsonl`. Older versions put that file beside the session's, or the lines in the session's
own file. The stream marks them with `parent_tool_use_id`.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import Line, as_record, beside, checked, first_shape, lines_of, log_in, stem
from attestd.traces.formats.session import Session, not_the_user, total
from attestd.traces.messages import Message
from attestd.traces.messages.form import CUT_OFF, Members, first, list_in, object_in
from attestd.traces.messages.unknown import possible_call
from attestd.traces.records import Record, Shape, text_in
from attestd.wire.values import payload

# Copies of what other lines say. They are most of a file, so they never reach a worker.
_COPIES = ("api-request", "file-history-", "stream_event")
_BOOKKEEPING = frozenset(
    {"summary", "progress", "queue-operation", "content-replacement", "attribution-snapshot", "rate_limit_event"}
    | {"tool_progress", "tool_use_summary", "auth_status", "prompt_suggestion", "control_request", "control_response"}
)
STARTS_AN_AGENT = ("Agent", "Task", "Workflow")
_NEVER_RAN = ("<tool_use_error>", "The user doesn't want to proceed")
_NOT_TYPED = ("isMeta", "isCompactSummary", "isSynthetic", "isVisibleInTranscriptOnly")
INJECTED = re.compile(
    r"\s*(?:<(?:system-reminder|local-command-|command-name|bash-|ide_|task-notification|teammate-message"
    r"|user-prompt-submit-hook|tick>)|\[Request interrupted|Caveat: The messages below|Stop hook feedback:"
    r"|This session is being continued from a previous conversation)"
)
_PROMPT_COMMAND = re.compile(r"<command-message>[^<]*</command-message>\s*<command-name>([^<]*)</command-name>\s*")
_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def _recognises(shape: Shape) -> bool:
    kind = text_in(shape, "type")
    if kind == "file-history-snapshot" or (kind == "summary" and "leafUuid" in shape):
        return True
    if "sessionId" in shape:
        return "parentUuid" in shape or kind in ("queue-operation", "api-request-route")
    return "session_id" in shape and ("parent_tool_use_id" in shape or (kind == "system" and "subtype" in shape))


def _is_kept(shape: Shape) -> bool:
    return not text_in(shape, "type").startswith(_COPIES)


def _split(values: Iterator[Record]) -> Iterator[Record]:
    """A resumed session may hold the lines of an earlier one, so another id alone starts no run."""
    runs: list[tuple[str, list[Record]]] = []
    for record, shape in checked(values, _is_kept):
        session = text_in(shape, "sessionId") or text_in(shape, "session_id")
        is_first = bytes(shape.get("parentUuid", b"")) == b"null" and "logicalParentUuid" not in shape
        starts = is_first or text_in(shape, "subtype") == "init"
        if not runs or (starts and runs[-1][0] not in ("", session)):
            runs.append(("", []))
        runs[-1][1].append(record)
        if session and "uuid" in shape:
            runs[-1] = (session, runs[-1][1])
    yield from [as_record(lines, _agent_files(Path(lines[0].file), session, len(runs))) for session, lines in runs]


def _agent_files(path: Path, session: str, runs: int) -> dict[str, list[Record]]:
    if path.name.startswith("agent-") or str(path) == "-":
        return {}
    names = {stem(path)} if runs == 1 else set()
    names |= {session} if re.fullmatch(r"[\w-]{1,100}", session) else set()
    found = [file for name in names for file in (path.parent / name / "subagents").rglob("agent-*.json*")]
    found += _older_agent_files(path.parent.absolute()).get(session, [])
    return {stem(file): lines_of(file, _is_kept) for file in sorted(found)}


@lru_cache(maxsize=4)
def _older_agent_files(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for file in folder.glob("agent-*.jsonl*"):
        if "isSidechain" in (shape := first_shape(file)):
            found[text_in(shape, "sessionId")].append(file)
    return found


def _part_of(path: Path) -> Path | None:
    for folder in path.parents:
        if folder.name in ("subagents", "tool-results") and folder.parent.name:
            return beside(folder.parent.with_name(f"{folder.parent.name}.jsonl"))
    if path.name.endswith(".meta.json") and path.name.startswith("agent-"):
        return beside(path.with_name(path.name.replace(".meta.json", ".jsonl")))
    if path.name.startswith("agent-") and (session := text_in(first_shape(path), "sessionId")):
        return beside(path.parent / f"{session.replace('/', '')}.jsonl")
    return None


class _Reader:
    def __init__(self) -> None:
        self.root = Session()
        self.id = ""
        # Under its agent's id, or the id of the call that started it, or the uuid of its first line.
        self._agents: dict[str, Session] = {}
        self._owners: dict[str, Session] = {}
        # The calls that start an agent: who made each, its arguments, and the agent's key if it is known.
        self._starts: dict[str, tuple[Session, Members]] = {}
        self._started: dict[str, str] = {}
        self._is_stream = self._has_ended = self._has_prompt = False

    def add_file(self, lines: list[Line], name: str = "") -> None:
        key = name.removeprefix("agent-").removesuffix(".meta")
        for number, line in lines:
            if name.endswith(".meta"):
                self._agent(key).agent = str(line.get("agentType") or "") or None
                self._started[str(line.get("toolUseId"))] = key
            elif str(uuid := line.get("uuid")) not in self._owners:  # a resumed or forked session repeats lines
                session = self._agent(key) if name else self._owner(line)
                if not self._owners and uuid and line.get("parentUuid"):
                    session.starts_midway(f"line {number}")
                if uuid:
                    self._owners[str(uuid)] = session
                self._add(session, line, f"{name} line".lstrip(), number)

    def _agent(self, key: str) -> Session:
        return self._agents.setdefault(key, Session(is_delegate=True))

    def _owner(self, line: Members) -> Session:
        if call_id := line.get("parent_tool_use_id"):
            return self._agent(self._started.setdefault(str(call_id), str(call_id)))
        if not line.get("isSidechain"):
            return self.root
        if line.get("agentId"):
            return self._agent(str(line["agentId"]))
        parent = self._owners.get(str(line.get("parentUuid")), self.root)
        return self._agent(str(line.get("uuid"))) if parent is self.root else parent

    def _add(self, session: Session, line: Members, place: str, number: int) -> None:
        kind = line.get("type")
        if place == "line" and "uuid" in line:
            self.id = str(first(line, "sessionId", "session_id") or self.id)
        self._is_stream |= "session_id" in line and "sessionId" not in line
        if kind == "assistant":
            self._reply(session, line, place, number)
        elif kind == "user":
            self._user(session, line, place, number)
        elif kind == "attachment":
            queued = object_in(line.get("attachment"))  # what the user typed while the agent was working
            if queued.get("type") == "queued_command" and queued.get("commandMode") in (None, "prompt"):
                self._user(session, queued | {"message": {"content": queued.get("prompt")}}, place, number)
        elif kind == "system":
            if line.get("subtype") == "compact_boundary":
                session.has_unbilled_call = True
                if not session.has_replied:
                    session.starts_midway(f"{place} {number}")
        elif kind in ("result", "cost-state") and session is self.root:
            usages = map(object_in, object_in(line.get("modelUsage")).values())
            session.stated_tokens = total(*(usage.get(name) for usage in usages for name in _TOKENS))
            if not line.get("hasUnknownModelCost"):
                session.stated_cost = first(line, "total_cost_usd", "totalCostUSD")
            self._has_ended, self._has_prompt = True, False
        # The session's own settings and titles have no uuid, and every version adds kinds of them.
        elif str(kind) not in _BOOKKEEPING and ("uuid" in line or possible_call({"line": line}, ())):
            session.add_gap(f"{place} {number} has the unknown type {kind!r}")

    def _reply(self, session: Session, line: Members, place: str, number: int) -> None:
        given = object_in(line.get("message"))
        if given.get("model") == "<synthetic>":  # such as the text of an API error
            return
        if place == "line":  # the totals so far lack this reply
            self.root.stated_tokens = self.root.stated_cost = None
        if self._is_stream and session is self.root:
            if not self._has_prompt:
                session.add([Message("user", withheld=True)])
            self._has_ended, self._has_prompt = False, True
        messages = session.read({"role": "assistant", "content": given.get("content")}, place, number)
        for call in (call for message in messages for call in message.calls if call.name in STARTS_AN_AGENT):
            arguments = payload(call.args)
            self._starts[str(call.id)] = session, arguments if isinstance(arguments, dict) else {}
        if reply := session.add(messages, given.get("id") and (given["id"], line.get("requestId"))):
            # The stream gives the usage from before the reply was written.
            reply.bill(given.get("model"), None if self._is_stream else given.get("usage"))
            reply.gaps += [CUT_OFF] * (given.get("stop_reason") == "max_tokens")

    def _user(self, session: Session, line: Members, place: str, number: int) -> None:
        content = object_in(line.get("message")).get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list_in(content)
        if line.get("isCompactSummary") and not session.has_replied:
            session.starts_midway(f"{place} {number}")
        if not (blocks := [block for block in map(_as_typed, blocks) if block]):
            return
        messages = session.read({"role": "user", "content": blocks}, place, number)
        results = [result for message in messages for result in message.results]
        origin = line["origin"].get("kind") if isinstance(line.get("origin"), dict) else "human"
        if results or origin != "human" or line.get("rowSource") == "harness" or any(map(line.get, _NOT_TYPED)):
            not_the_user(messages)
        elif session is self.root:
            self._has_prompt = True
        session.add(messages)
        details = first(line, "toolUseResult", "tool_use_result")
        for result in results[:1]:
            if isinstance(details, dict) and details.get("agentId"):
                self._started.setdefault(str(result.id), str(details["agentId"]))
                self._starts.setdefault(str(result.id), (session, {}))
            elif result.is_error and (line.get("toolDenialKind") or str(result.content).startswith(_NEVER_RAN)):
                self._starts.pop(str(result.id), None)

    def finish(self) -> Session:
        if self._is_stream and not self._has_ended:
            self.root.add_gap("the stream stops before its `result`", "Record it to the end.")
        agents = {key: agent for key, agent in self._agents.items() if agent.messages}
        if not self.root.messages and len(agents) == 1:
            return agents.popitem()[1]
        claimed = set(self._started.values())
        by_prompt: dict[str | None, deque[str]] = defaultdict(deque)
        for key, agent in agents.items():
            if key not in claimed:
                by_prompt[agent.messages[0].text].append(key)
        for call_id, (caller, arguments) in self._starts.items():
            waiting = by_prompt[str(arguments.get("prompt"))]
            key = self._started.get(call_id) or (waiting.popleft() if waiting else "")
            if delegate := caller.delegates.setdefault(call_id, agents.get(key)):
                delegate.agent = delegate.agent or str(arguments.get("subagent_type") or "") or None
        self.root.others = list(agents.values())
        return self.root


def _as_typed(block: Any) -> Any:
    """None for text that Claude Code put into the user's message."""
    if not isinstance(block, dict) or not isinstance(text := block.get("text"), str):
        return block
    if command := _PROMPT_COMMAND.match(text):
        arguments = text[command.end() :].removeprefix("<command-args>").removesuffix("</command-args>")
        return {"type": "text", "text": f"{command[1]} {arguments}".rstrip()}
    return None if INJECTED.match(text) else block


def _read(value: Any, error_pattern: str | None) -> Run:
    log, reader = log_in(value), _Reader()
    reader.add_file(log.lines)
    for name, lines in log.files.items():
        reader.add_file(lines, name)
    return Run(reader.id, reader.finish().trace(error_pattern))


FORMAT = FileFormat("claude-code", "a Claude Code session", _recognises, _read, _split, _part_of)
"""A Claude Code session file under `~/.claude/projects`, or the output of `--output-format stream-json`.

Tested on real files from 2.1.358. Older layouts of sub-agents are read from their documented shape only.
"""
