"""The Agent Trajectory Interchange Format, which Harbor writes for every agent that it runs.

A trajectory may point to those of its sub-agents, and to its own continuation, in files beside it.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attestd.traces.formats import claude_code, codex, gemini_cli, gemini_stream
from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import as_record, beside, lines_of, log_in
from attestd.traces.formats.session import Session, not_the_user, total
from attestd.traces.messages.form import Members, list_in, object_in, other_members
from attestd.traces.messages.unknown import possible_call
from attestd.traces.records import Record, Shape, text_in
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH

_REFERENCE = re.compile(rb'"(?:trajectory_path|continued_trajectory_ref)"\s*:\s*"([\w./-]{1,250}\.json)"')
_COMPANION = re.compile(r"(.+?)\.(?:cont|summarization)-\d.*\.json(?:\.gz)?")
# Harbor converts these agents' own logs. For each: what it writes under the user's role, and the tools whose own calls
# the conversion leaves out.
_CONVERTED = {
    "claude-code": (claude_code.INJECTED, claude_code.STARTS_AN_AGENT),
    "codex": (codex.INJECTED, ("spawn_agent", "exec")),
    "gemini-cli": (gemini_cli.INJECTED, gemini_stream.STARTS_AN_AGENT),
}
_READ = ("message", "reasoning_content", "tool_calls", "observation", "metrics")


def _recognises(shape: Shape) -> bool:
    return text_in(shape, "schema_version").startswith("ATIF")


def _split(values: Iterator[Record]) -> Iterator[Record]:
    for record in values:
        folder, waiting = Path(record.file).absolute().parent, [record]
        files: dict[str, list[Record]] = {}
        while waiting:
            for name in map(bytes.decode, _REFERENCE.findall(waiting.pop().text)):
                path = beside(folder / name)
                # A log is not trusted to name files elsewhere on the machine.
                if name not in files and os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve()):
                    files[name] = lines_of(path)[:1]
                    waiting += files[name]
        yield as_record([record], files) if record.problem is None else record


def _part_of(path: Path) -> Path | None:
    found = _COMPANION.fullmatch(path.name)
    return beside(path.with_name(f"{found[1]}.json")) if found else None


def _text(content: Any) -> Any:
    """Pictures and sound are files of their own."""
    if isinstance(content, list):
        return [part for part in content if object_in(part).get("type") not in ("image", "audio")] or None
    return content


def _mend_conversion(session: Session, given: Members) -> None:
    if session.agent in _CONVERTED:
        injected, starts_an_agent = _CONVERTED[session.agent]
        not_the_user([message for message in session.messages if injected.match(message.text or "")])
        if not any(object_in(step.get("extra")).get("is_sidechain") for step in list_in(given.get("steps"))):
            for call in (
                call for message in session.messages for call in message.calls if call.name in starts_an_agent
            ):
                session.delegates.setdefault(str(call.id), None)


class _Reader:
    def __init__(self, files: dict[str, Members]) -> None:
        self._files, self._has_files = files, bool(files)
        self._sessions: dict[int, Session] = {}

    def session(self, given: Members, depth: int = 0) -> Session:
        if id(given) in self._sessions:
            return self._sessions[id(given)]
        if not isinstance(given.get("steps"), list):
            raise ValueError("a trajectory has no `steps`")
        session = self._sessions[id(given)] = Session(object_in(given.get("agent")).get("name"), bool(depth))
        part: Members | None = given
        while part is not None and depth <= MAX_SUB_TRACE_DEPTH:
            self._add(session, part, depth)
            following = part.get("continued_trajectory_ref")
            if (part := self._files.pop(str(following), None)) is None and following:
                session.add_gap(f"it continues in {following!r}, which is not there", "Keep that file beside it.")
        return session

    def _add(self, session: Session, given: Members, depth: int) -> None:
        embedded = {
            str(each.get("trajectory_id")): each for each in map(object_in, list_in(given.get("subagent_trajectories")))
        }
        model = object_in(given.get("agent")).get("model_name")
        for position, step in enumerate(map(object_in, list_in(given.get("steps")))):
            if isinstance(number := step.get("step_id"), int) and number > position + 1:
                session.add_gap("its `step_id`s show that steps are missing", "Check the whole trajectory.")
            if not step.get("is_copied_context"):
                self._step(session, step, position, model)
                for result in map(object_in, list_in(object_in(step.get("observation")).get("results"))):
                    self._delegates(session, result, embedded, depth)
            elif not depth and not session.has_replied:
                session.starts_midway(f"steps[{position}]")
        _mend_conversion(session, given)
        for each in embedded.values():
            if id(each) not in self._sessions:
                session.add_agent(self.session(each, depth + 1))
                session.add_gap("no step refers to one of `subagent_trajectories`", "Name it in the step that ran it.")
        # Producers differ on whether the totals include sub-agents and earlier parts.
        totals = object_in(None if session.delegates or self._has_files else given.get("final_metrics"))
        session.stated_tokens = total(totals.get("total_prompt_tokens"), totals.get("total_completion_tokens"))
        session.stated_cost = totals.get("total_cost_usd")

    def _step(self, session: Session, step: Members, position: int, model: object) -> None:
        source, notes, where = step.get("source"), object_in(step.get("extra")), f"steps[{position}]"
        role = {"agent": "assistant"}.get(str(source), source)
        message, *_ = session.read({"role": role, "content": _text(step.get("message"))}, "steps", position)
        for call in map(object_in, list_in(step.get("tool_calls"))):
            message.add_call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
        if notes.get("is_sidechain"):  # Harbor puts the words of Claude Code's sub-agents among their parent's
            message.role, message.text = "assistant" if source == "agent" else "tool", None
        if metrics := object_in(step.get("metrics")):
            usage = {name: metrics.get(name) for name in ("prompt_tokens", "completion_tokens", "cached_tokens")}
            message.bill(step.get("model_name") or model, usage | {"cost": metrics.get("cost_usd")})
        if step.get("llm_call_count") == 0 and message.role == "assistant" and not message.text:
            message.role = "tool"
        session.add([message])
        if name := possible_call(other_members(step, *_READ), message.calls):
            session.add_gap(f"{where}.{name} is not read, and could hold a call")
        results = [object_in(result) for result in list_in(object_in(step.get("observation")).get("results"))]
        answered = {str(result.get("source_call_id")) for result in results}
        # One screen of output may follow several commands. Only the last of them can be said to have given it.
        unanswered = [call.id for call in message.calls if call.id not in answered][-1:]
        for result in results:
            marks = object_in(result.get("extra")) | (notes if len(results) == 1 else {})
            failed = bool(marks.get("is_error") or marks.get("tool_result_is_error"))
            if call_id := result.get("source_call_id") or (unanswered and unanswered.pop()):
                session.add_result(call_id, None, _text(result.get("content")), failed)
            elif source == "agent" and not message.calls and result.get("content"):
                session.add_gap(f"{where} has an observation but no call", "Record each action in `tool_calls`.")

    def _delegates(self, session: Session, result: Members, embedded: dict[str, Members], depth: int) -> None:
        for reference in map(object_in, list_in(result.get("subagent_trajectory_ref"))):
            found = embedded.get(str(reference.get("trajectory_id"))) or self._files.get(
                str(reference.get("trajectory_path"))
            )
            delegate = self.session(found, depth + 1) if found else None
            if (call_id := result.get("source_call_id")) and str(call_id) not in session.delegates:
                session.delegates[str(call_id)] = delegate
            else:
                session.add_agent(delegate)


def _read(value: Any, error_pattern: str | None) -> Run:
    log = log_in(value)
    given = log.lines[0][1]
    session = _Reader({name: lines[0][1] for name, lines in log.files.items() if lines}).session(given)
    return Run(str(given.get("trajectory_id") or given.get("session_id") or ""), session.trace(error_pattern))


FORMAT = FileFormat("atif", "an ATIF trajectory", _recognises, _read, _split, _part_of)
"""A `trajectory.json` in the Agent Trajectory Interchange Format, which Harbor writes.

Tested on real files from Harbor 0.25. Sub-agents' files and continuations are written from its source only.
"""
