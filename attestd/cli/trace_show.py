"""`attestd trace show`: a run as a conversation that a person can read."""

from collections.abc import Iterator

from msgspec import Raw

from attestd.traces.formats.form import Run
from attestd.wire.display import clip, printable
from attestd.wire.trace import Step, Trace, walk
from attestd.wire.values import as_text, payload

_SHORT_BYTES = 300


def run_lines(run: Run, where: str, format_title: str, full: bool) -> Iterator[str]:
    """Unless `full`, long texts are cut."""
    nodes = walk(run.trace)
    calls = [step for node in nodes for step in node.trace.steps or () if step.type != "llm_call"]
    figures = [node.trace.metadata for node in nodes if node.trace.metadata]
    tokens = [each.total_tokens for each in figures if each.total_tokens is not None]
    costs = [each.cost_usd for each in figures if each.cost_usd is not None]
    facts = [f"{len(calls)} call{'s' * (len(calls) != 1)}"]
    facts += [f"{sum(tokens)} tokens"] * bool(tokens) + [f"${sum(costs):.4f}"] * bool(costs)
    facts += [f"group {run.group}"] * (run.group is not None)
    facts += [f"labelled {'pass' if run.good else 'fail'}"] * (run.good is not None)
    missing = [line for node in nodes for line in _missing(node.trace)]
    absent = ["tokens"] * (not tokens) + ["cost"] * (not costs)
    missing += [f"not recorded: {', '.join(absent)}"] * bool(absent)
    heading = [f"{clip(run.name, 200)} ({where})", f"{format_title}: {', '.join(facts)}", ""]
    yield from map(printable, [*heading, *_conversation(run.trace, full), *[""] * bool(missing), *missing])


def _missing(trace: Trace) -> Iterator[str]:
    gaps = (trace.metadata and trace.metadata.recording_gaps) or []
    yield from (f"incomplete: {gap.cause}. {gap.remedy}" for gap in gaps)
    if not gaps and (trace.steps is None or (trace.metadata and trace.metadata.tool_calls_recorded is False)):
        yield "incomplete: the trace does not record its calls."


def _conversation(trace: Trace, full: bool, asker: str = "user") -> Iterator[str]:
    steps, turns, shown = trace.steps or [], trace.turns or [], 0
    speaker = trace.agent_id or "assistant"
    if not any(turn.input for turn in turns):
        yield from _entry("input" if turns else asker, _words(trace.input), full)
    for turn in turns:
        indices = turn.step_indices or ()
        yield from _entry(asker, _words(turn.input), full)
        for index in range(shown, shown := max(shown, max(indices, default=-1) + 1)):
            yield from _step(index, steps[index], full)
        yield from _entry(speaker, _words(turn.output), full)
    for index in range(shown, len(steps)):
        yield from _step(index, steps[index], full)
    if _words(trace.output) != next((_words(turn.output) for turn in reversed(turns) if turn.output), None):
        yield from _entry("output" if turns else speaker, _words(trace.output), full)


def _step(index: int, step: Step, full: bool) -> Iterator[str]:
    lines: list[str] = []
    if step.type != "llm_call":
        lines += _entry(f"step {index}", f"{step.name} {_text(step.args) or ''}".rstrip(), full)
    if step.sub_trace is not None:
        lines += (f"  | {line}" for line in _conversation(step.sub_trace, full, "task"))
    if step.error is not None:
        lines += _entry("  failed", step.error.message or _text(step.result) or "no message", full)
    elif step.type != "llm_call":
        lines += _entry("  result", _text(step.result), full) if step.result else ["  no result recorded"]
    yield from (f"  {line}" for line in lines)


def _text(value: Raw) -> str | None:
    return as_text(payload(value)) if value else None


def _words(value: Raw) -> str | None:
    found = payload(value)
    if isinstance(found, dict) and found.keys() == {"message"}:
        return "(not recorded)" if found["message"] is None else as_text(found["message"])
    return _text(value)


def _entry(label: str, text: str | None, full: bool) -> Iterator[str]:
    """Later lines are indented and marked, so that no text can pass for another speaker's."""
    if text is not None:
        label = clip(label, 60)
        first, *rest = (text if full else clip(text, _SHORT_BYTES)).replace("\r\n", "\n").split("\n")
        yield f"{label}: {first}"
        yield from (f"{' ' * len(label)}> {line}" for line in rest)
