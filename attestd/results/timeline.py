"""A result's traces as lists of steps, with the steps that its failures point at marked."""

import re
import zlib
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from msgspec import Raw, Struct

from attestd.results.archive import Archive
from attestd.results.records import Result, result_of
from attestd.results.stored_report import reported
from attestd.results.trends import figure
from attestd.store.results import Stored, key_of
from attestd.wire.display import clip
from attestd.wire.rows import CallPair
from attestd.wire.trace import Step, Trace

# A longer trace shows its start, its end and what surrounds each mark.
MOST_STEPS = 200
# How far `last_passing` looks.
_RESULTS_BACK = 200
_CONTEXT_STEPS = 10
_PAYLOAD_BYTES = 4000
_MARKED_PAYLOAD_BYTES = 100_000
_PREVIEW_CHARACTERS = 160
_BY_INDEX = re.compile(r"(?:steps\[\d+\]\.sub_trace\.)*steps\[\d+\]|turns\[\d+\]\.(?:input|output)")
_BY_NAME = re.compile(r"steps\[\?name=='([^']+)'\]")

# For each assertion, the paths of what it objects to.
Marks = dict[str, list[str]]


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
    # The payloads as text, whether one of them was cut short, and a line that stands for them.
    texts: dict[str, str] = {}
    is_cut: bool = False
    preview: str = ""

    @property
    def anchor(self) -> str:
        return re.sub(r"\W+", "-", self.label or self.path)

    def spell_out(self, whole: bool) -> None:
        """Only for a moment that is shown, since it reads the payloads."""
        texts = {name: text for name, payload in self.payloads.items() if payload and (text := readable(payload))}
        limit = _MARKED_PAYLOAD_BYTES if self.marks else _PAYLOAD_BYTES
        self.texts = texts if whole else {name: clip(text, limit) for name, text in texts.items()}
        self.is_cut, self.payloads = self.texts != texts, {}
        order = ("args", "result") if self.kind != "llm_call" else ("result", "args")
        first = next(filter(None, map(texts.get, (*order, "text"))), "")
        self.preview = " ".join(first[: 4 * _PREVIEW_CHARACTERS].split())[:_PREVIEW_CHARACTERS]


class Timeline(Struct):
    key: str
    # Only its id and its metadata.
    trace: Trace
    moments: list[Moment]
    step_count: int
    start_ms: float
    span_ms: float
    # Those of the first check that found other calls in it than the expected ones.
    call_pairs: list[CallPair] = []


class Beside(Struct):
    """A passing result of the same test. If its trace is no longer stored, `timeline` is None."""

    result: Result
    timeline: Timeline | None


def trace_marks(stored: Stored) -> dict[str, Marks]:
    """The key of each trace that a result was evaluated on, with its marks. Those that have marks come first."""
    result, by_trace = result_of(stored), dict[str, Marks]()
    for row in reported(stored)[1]:
        if isinstance(row.trace_id, str):
            marks = by_trace.setdefault(row.trace_id, {})
            if row.status != "pass" or "override" in result.metrics.get(row.assertion_id, ()):
                marks.setdefault(row.assertion_id, []).extend([row.trace_node_path or "", *(row.other_paths or ())])
    return dict(sorted(by_trace.items(), key=lambda trace: not trace[1]))


def timelines(archive: Archive, stored: Stored, whole: bool = False) -> Iterator[Timeline]:
    """Those of a result's traces that are stored, each read when it is reached. `whole` leaves out no step or text."""
    pairs = {row.trace_id: row.call_pairs for row in reversed(reported(stored)[1]) if row.call_pairs}
    for key, marks in trace_marks(stored).items():
        deflated = archive.traces.get(stored.recording, key_of(key))
        if deflated and (timeline := read_timeline(key, deflated, marks, None if whole else MOST_STEPS)):
            timeline.call_pairs = pairs.get(key, [])
            yield timeline


def read_timeline(key: str, deflated: bytes, marks: Marks, most_steps: int | None) -> Timeline | None:
    try:
        trace = msgspec.json.decode(zlib.decompress(deflated), type=Trace)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None  # a report's traces are not validated, and one that is not valid has no timeline
    return timeline_of(key, trace, marks, most_steps)


def last_passing(archive: Archive, stored: Stored, whole: bool = False) -> Beside | None:
    """The test's last result before this one that passed, or that a reviewer passed.

    Only a test's newest passing trace is kept, so a later result stands in for one whose trace has gone.
    """
    candidates = []
    for until in (stored, None):
        results = archive.results.history(stored.project, stored.entry.test_key, _RESULTS_BACK, until)
        candidates += [each for each in results if each.entry.status == "Pass" and each.id != stored.id][-1:]
    for candidate in candidates:
        if timeline := next(timelines(archive, candidate, whole), None):
            return Beside(result_of(candidate), timeline)
    return Beside(result_of(candidates[0]), None) if candidates else None


def timeline_of(key: str, trace: Trace, marks: Marks, most_steps: int | None = MOST_STEPS) -> Timeline:
    """With None for `most_steps`, no step or text is left out."""
    steps = list(_steps(trace, "", "", 0))
    moments = [*_with_messages(trace, steps), _message("output", "Output", trace.output)]
    if trace.input and not trace.turns:
        moments.insert(0, _message("input", "Input", trace.input))
    by_path = {moment.path: moment for moment in moments}
    for name, paths in marks.items():
        for path in dict.fromkeys(_path_of_step(path, trace) for path in paths):
            if moment := by_path.get(path):
                moment.marks.append(name)
    moments = moments if most_steps is None or len(moments) <= most_steps else _shortened(moments)
    for moment in moments:
        moment.spell_out(whole=most_steps is None)
    times = [time for step in steps for time in (step.start_ms, step.end_ms) if time is not None] or [0.0]
    return Timeline(
        key, Trace(trace.trace_id, metadata=trace.metadata), moments, len(steps), min(times), max(times) - min(times)
    )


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
