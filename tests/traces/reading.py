"""Reads a file as the commands do, and sums up its traces."""

from attestd.traces.inputs import files_named, read_records
from attestd.traces.runs import read_run
from attestd.wire.trace import walk
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import payload


def runs_in(path):
    found = []
    for record in (record for file in files_named([str(path)]) for record in read_records(file)):
        if record.problem:
            raise ValueError(f"{record.line}: {record.problem}")
        found.append(run := read_run(record))
        validate_trace(run.trace)
    return found


def trace_in(path):
    [run] = runs_in(path)
    return run.trace


def calls(trace):
    """`!` marks a failure, and a sub-agent's calls are in brackets."""
    return " ".join(
        step.name + "!" * bool(step.error) + (f"[{calls(step.sub_trace)}]" if step.sub_trace else "")
        for step in trace.steps
        if step.type != "llm_call"
    )


def said(trace, side="input"):
    return [payload(getattr(turn, side))["message"] for turn in trace.turns if getattr(turn, side)]


def gaps(trace):
    return " / ".join(
        gap.cause for n in walk(trace) for gap in (n.trace.metadata and n.trace.metadata.recording_gaps) or ()
    )
