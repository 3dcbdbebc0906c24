"""`attestd trace show`: a run as a conversation that a person can read."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Raw

from attestd.checks.completeness import own_gap, unrecorded_agent, unrecorded_agents
from attestd.checks.timeline import Timeline
from attestd.checks.totals import total_of
from attestd.traces.formats.form import Run
from attestd.wire.display import clip, counted, printable
from attestd.wire.trace import Gap, Step, Trace
from attestd.wire.values import as_text, payload

_SHORT_BYTES = 300


def run_lines(run: Run, where: str, format_title: str, full: bool) -> Iterator[str]:
    """Unless `full`, long texts are cut."""
    timeline = Timeline.of(run.trace)
    calls = [step for step in timeline.steps if step.type != "llm_call"]
    tokens, costs = (
        total_of(timeline.runs, figure, timeline.unrecorded_agent) for figure in ("total_tokens", "cost_usd")
    )
    facts = [counted(len(calls), "call")]
    facts += [] if tokens.doubt else [f"{tokens.known} tokens"]
    facts += [] if costs.doubt else [f"${Decimal(costs.known or 0):.4f}"]
    facts += [f"group {run.group}"] * (run.group is not None)
    facts += [f"labelled {'pass' if run.good else 'fail'}"] * (run.good is not None)
    missing = [f"incomplete: {gap.cause}. {gap.remedy}" for each in timeline.runs for gap in _gaps(each.trace)]
    absent = ["tokens"] * bool(tokens.doubt) + ["cost"] * bool(costs.doubt)
    missing += [f"not recorded: {', '.join(absent)}"] * bool(absent)
    heading = [f"{clip(run.name, 200)} ({where})", f"{format_title}: {', '.join(facts)}", ""]
    yield from map(printable, [*heading, *_conversation(run.trace, full), *[""] * bool(missing), *missing])


def _gaps(trace: Trace) -> Iterator[Gap]:
    if gap := own_gap(trace):
        yield from (trace.metadata and trace.metadata.recording_gaps) or [gap]
    yield from (unrecorded_agent(name) for _, name in unrecorded_agents(trace))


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
            speaker = steps[index].agent_id or speaker if steps[index].type == "llm_call" else speaker
        yield from _entry(speaker, _words(turn.output), full)
    for index in range(shown, len(steps)):
        yield from _step(index, steps[index], full)
    if _words(trace.output) != next((_words(turn.output) for turn in reversed(turns) if turn.output), None):
        yield from _entry("output" if turns else speaker, _words(trace.output), full)


def _step(index: int, step: Step, full: bool) -> Iterator[str]:
    lines: list[str] = []
    if step.type != "llm_call":
        lines += _entry(
            f"step {index}", f"{'agent ' * (step.type == 'agent_call')}{step.name} {_text(step.args) or ''}", full
        )
    if step.sub_trace is not None and step.sub_trace.steps == [] and own_gap(step.sub_trace):
        lines.append("  | (not recorded)")
    elif step.sub_trace is not None:
        lines += (f"  | {line}" for line in _conversation(step.sub_trace, full, "task"))
    if step.error is not None:
        lines += _entry("  failed", step.error.message or _text(step.result) or "no message", full)
    elif step.type in ("tool_call", "retrieval") or (step.type == "agent_call" and step.result):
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
        first, *rest = (
            (text if full else clip(text, _SHORT_BYTES)).rstrip().replace("\r\n", "\n").expandtabs(4).split("\n")
        )
        yield f"{label}: {first}"
        yield from (f"{' ' * len(label)}> {line}" for line in rest)
