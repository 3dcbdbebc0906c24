"""A result's traces as lists of steps, with the steps that its failures point at marked."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec
from msgspec import Raw, Struct

from attestd.results.archive import Archive
from attestd.results.records import Result
from attestd.results.trends import figure
from attestd.store.results import key_of
from attestd.wire.display import clip
from attestd.wire.trace import Step, Trace

# A longer trace shows its start, its end and what surrounds each mark.
MOST_STEPS = 200
MOST_TRACES = 5
_CONTEXT_STEPS = 10
_PAYLOAD_BYTES = 4000
_MARKED_PAYLOAD_BYTES = 100_000
_PREVIEW_CHARACTERS = 160
_BY_INDEX = re.compile(r"(?:steps\[\d+\]\.sub_trace\.)*steps\[\d+\]|turns\[\d+\]\.(?:input|output)")
_BY_NAME = re.compile(r"steps\[\?name=='([^']+)'\]")


class Moment(Struct):
    """A step, a message of a conversation, or the trace's input or output."""

    path: str
    kind: str
    name: str
    # Its index, after those of the steps that delegated to it: "2.0".
    label: str = ""
    depth: int = 0
    payloads: dict[str, Raw] = {}
    error: str | None = None
    start_ms: float | None = None
    end_ms: float | None = None
    # The assertions that point at it.
    marks: list[str] = []
    left_out_before: int = 0

    @property
    def anchor(self) -> str:
        return re.sub(r"\W+", "-", self.label or self.path)

    @property
    def texts(self) -> dict[str, str]:
        limit = _MARKED_PAYLOAD_BYTES if self.marks else _PAYLOAD_BYTES
        return {name: clip(text, limit) for name, payload in self.payloads.items() if (text := readable(payload))}

    @property
    def preview(self) -> str:
        order = ("args", "result") if self.kind != "llm_call" else ("result", "args")
        payload = next(filter(None, map(self.payloads.get, (*order, "text"))), None)
        return " ".join(readable(payload)[: 4 * _PREVIEW_CHARACTERS].split())[:_PREVIEW_CHARACTERS] if payload else ""


class Timeline(Struct):
    key: str
    trace: Trace
    moments: list[Moment]
    step_count: int
    start_ms: float
    span_ms: float


def timelines(archive: Archive, recording: int | None, result: Result) -> list[Timeline]:
    """The traces with marks come first."""
    paths: dict[str, dict[str, str]] = {}
    for state, name, entry in result.assertions:
        if isinstance(key := entry.get("trace_id"), str):
            marks = paths.setdefault(key, {})
            if state != "pass" or "override" in entry:
                marks[name] = str(entry.get("trace_node_path") or "")
    found = []
    for key in sorted(paths, key=lambda key: not paths[key])[:MOST_TRACES]:
        if recording is not None and (deflated := archive.results.trace(recording, key_of(key))):
            # A report's traces are stored unread, and one that is not valid has no timeline.
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                found.append(timeline_of(key, msgspec.json.decode(zlib.decompress(deflated), type=Trace), paths[key]))
    return found


def timeline_of(key: str, trace: Trace, paths: dict[str, str]) -> Timeline:
    """`paths` has the `trace_node_path` of each assertion to mark."""
    steps = list(_steps(trace, "", "", 0))
    moments = [*_with_messages(trace, steps), _message("output", "Output", trace.output)]
    if trace.input and not trace.turns:
        moments.insert(0, _message("input", "Input", trace.input))
    by_path = {moment.path: moment for moment in moments}
    for name, path in paths.items():
        if moment := by_path.get(_path_of_step(path, trace)):
            moment.marks.append(name)
    times = [time for step in steps for time in (step.start_ms, step.end_ms) if time is not None] or [0.0]
    return Timeline(key, trace, _shortened(moments), len(steps), min(times), max(times) - min(times))


def _steps(trace: Trace, path: str, label: str, depth: int) -> Iterator[Moment]:
    for index, step in enumerate(trace.steps or ()):
        here = f"{path}steps[{index}]"
        payloads = {"args": step.args, "result": step.result}
        times = figure(step.started_at_ms), figure(step.ended_at_ms)
        yield Moment(here, step.type, step.name, f"{label}{index}", depth, payloads, _error(step), *times)
        if step.sub_trace:
            yield from _steps(step.sub_trace, f"{here}.sub_trace.", f"{label}{index}.", depth + 1)


def _message(path: str, name: str, text: Raw) -> Moment:
    return Moment(path, "message", name, payloads={"text": text})


def _with_messages(trace: Trace, steps: list[Moment]) -> Iterator[Moment]:
    """The steps in their order, with what was said before and after those of each turn."""
    position_of = {step.path: position for position, step in enumerate(steps)}
    shown = 0
    for number, turn in enumerate(trace.turns or ()):
        own = turn.step_indices or []
        start = max(shown, position_of.get(f"steps[{min(own)}]", shown)) if own else shown
        end = max(start, position_of.get(f"steps[{max(own) + 1}]", len(steps))) if own else start
        yield from steps[shown:start]
        if turn.input:
            yield _message(f"turns[{number}].input", "User", turn.input)
        yield from steps[start:end]
        if turn.output:
            yield _message(f"turns[{number}].output", "Agent", turn.output)
        shown = end
    yield from steps[shown:]


def _error(step: Step) -> str | None:
    if step.error is None:
        return None
    return clip(": ".join(filter(None, [step.error.type, step.error.message]))) or "failed"


def _path_of_step(path: str, trace: Trace) -> str:
    if found := _BY_INDEX.match(path):
        return found[0]
    if found := _BY_NAME.match(path):
        return next((f"steps[{index}]" for index, step in enumerate(trace.steps or ()) if step.name == found[1]), "")
    return path.partition(".")[0]


def _shortened(moments: list[Moment]) -> list[Moment]:
    if len(moments) <= MOST_STEPS:
        return moments
    anchors = [0, len(moments) - 1, *(index for index, moment in enumerate(moments) if moment.marks)]
    near = {index for anchor in anchors for index in range(anchor - _CONTEXT_STEPS, anchor + _CONTEXT_STEPS + 1)}
    shown = sorted(near & set(range(len(moments))))
    for earlier, index in pairwise(shown):
        moments[index].left_out_before = index - earlier - 1
    return [moments[index] for index in shown]


def readable(payload: Raw) -> str:
    """Text as it stands, also when it is an object's only member, and anything else as indented JSON."""
    try:
        value = msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return bytes(payload).decode(errors="replace")
    match value:
        case str():
            return value
        case {"message": text} | {"completion": text} if len(value) == 1 and isinstance(text, str | None):
            return text or ""
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
