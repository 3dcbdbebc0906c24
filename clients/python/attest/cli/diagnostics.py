"""Explains a result: which assertion, on which line, expected against actual, and the calls around it."""

import linecache
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from attest._proto.types import AssertionResult, JudgeMetadata, Step, Trace
from attest._values import to_json
from attest.exceptions import UnencodableValueError
from attest.result import AgentResult
from attestd.wire.display import printable

_MAX_VALUE_CHARACTERS = 280
_MAX_ARGS_CHARACTERS = 100
_CALLS_ON_EACH_SIDE = 3
_LABEL_WIDTH = len("trace path: ")
# status: (label, ANSI colour)
_STYLES = {"hard_fail": ("FAIL", 31), "soft_fail": ("SOFT", 33), "not_evaluated": ("SKIP", 36), "pass": ("PASS", 32)}
_STEP_IN_PATH = re.compile(r"steps\[(?:(\d+)|\?name=='([^']*)')\]")


def render_diagnostics(result: AgentResult, *, color: bool = False) -> str:
    """Every row that failed or was not evaluated."""
    total, unproven = len(result.assertion_results), len(result.not_evaluated)
    title = f"Attest diagnostic — {result.fail_count} of {total} assertions failed"
    if unproven:
        title += f", {unproven} not evaluated"
    blocks = [
        render_assertion_failure(row, color=color, trace=result.trace, source=result.sources.get(row.assertion_id))
        for row in (*result.hard_failures, *result.soft_failures, *result.not_evaluated)
    ]
    return f"{title}:\n" + "\n\n".join(blocks) if blocks else title


def render_summary(result: AgentResult) -> str:
    """The counts, on one line."""
    return (
        f"{result.pass_count} passed, {len(result.hard_failures)} failed, {len(result.soft_failures)} soft, "
        f"{len(result.not_evaluated)} not evaluated · ${result.total_cost:.6f} · {result.total_duration_ms} ms"
    )


def render_assertion_failure(
    row: AssertionResult, *, color: bool = False, trace: Trace | None = None, source: tuple[str, int] | None = None
) -> str:
    """One row. With its `trace`, the tool calls around the offending step are shown too."""
    label, code = _STYLES[row.status]
    if color:
        label = f"\x1b[{code}m{label}\x1b[0m"
    scored = row.status != "not_evaluated" and (row.layer > 4 or 0 < row.score < 1)
    fields = {
        "reason": row.reason,
        "trace path": row.trace_node_path,
        "score": f"{row.score:.2f}" if scored else None,
        "expected": row.expected,
        "actual": row.actual,
        "detail": row.explanation,
        "threshold": None if row.threshold_source == "static" else row.threshold_source,
        "class": row.failure_class,
        "judge": row.judge_metadata and _judge(row.judge_metadata),
        "hint": row.suggested_action,
        "cost/lat": f"${row.cost:.6f} / {row.duration_ms} ms" if row.cost or scored else None,
        "source": source and render_source(*source),
    }
    lines = [f"  {label} {_short(row.assertion_id)} — L{row.layer} {_short(row.type or 'assertion')}"]
    lines += [f"    {name + ':':{_LABEL_WIDTH}}{_short(value)}" for name, value in fields.items() if value]
    if trace is not None:
        for position, call in enumerate(_calls_near(row, trace)):
            lines.append(f"    {'' if position else 'tool calls:':{_LABEL_WIDTH}}{call}")
    return "\n".join(lines)


def _short(text: str, limit: int = _MAX_VALUE_CHARACTERS) -> str:
    shown = printable(text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def _judge(judge: JudgeMetadata) -> str:
    parts = [judge.model or "", f"rubric {judge.rubric_name}" if judge.rubric_name else ""]
    if len(judge.sample_scores) > 1:
        parts.append("scores " + " ".join(f"{score:.2f}" for score in judge.sample_scores))
    if judge.high_variance:
        parts.append("high variance")
    parts += [f"{probe.name} bias {probe.delta:+.2f}" for probe in judge.bias_probes]
    return ", ".join(filter(None, parts))


def render_source(file: str, line: int) -> str:
    code = linecache.getline(file, line).strip()
    with suppress(ValueError, OSError):  # on another drive, or the current folder is gone
        file = min(file, os.path.relpath(file), key=len)
    return f"{file}:{line}  {code}".rstrip()


def _offending_step(path: str, trace: Trace) -> tuple[list[Step], int | None]:
    """The steps of the trace that `path` ends in, and the index of the step that it names."""
    steps, index = trace.steps, None
    for number, name in _STEP_IN_PATH.findall(path):
        if index is not None:
            if (sub_trace := steps[index].sub_trace) is None:
                break
            steps = sub_trace.steps
        index = int(number) if number else next((at for at, step in enumerate(steps) if step.name == name), None)
        if index is None or index >= len(steps):
            return steps, None
    return steps, index


def _calls_near(row: AssertionResult, trace: Trace) -> Iterator[str]:
    path = row.trace_node_path or ""
    if row.failure_class == "spec_error" or not (row.type == "trace" or path.startswith("steps[")):
        return
    if not all(isinstance(step, Step) for step in trace.steps):
        return
    steps, offender = _offending_step(path, trace)
    calls = [index for index, step in enumerate(steps) if step.type != "llm_call" or index == offender]
    start = 0 if offender is None else max(calls.index(offender) - _CALLS_ON_EACH_SIDE, 0)
    end = start + 2 * _CALLS_ON_EACH_SIDE + 1
    if not calls:
        yield "none"
    if start:
        yield f"  ... {start} earlier"
    for index in calls[start:end]:
        yield f"{'>' if index == offender else ' '} [{index}] {_call(steps[index])}"
    if len(calls) > end:
        yield f"  ... {len(calls) - end} later"


def _call(step: Step) -> str:
    args = ""
    with suppress(UnencodableValueError):
        args = "" if step.args is None else to_json(step.args, "args").decode()
    failure = "" if step.error is None else f" failed: {_short(_error_text(step), _MAX_ARGS_CHARACTERS)}"
    return f"{_short(step.name, _MAX_ARGS_CHARACTERS)}({_short(args, _MAX_ARGS_CHARACTERS)}){failure}"


def _error_text(step: Step) -> str:
    error = step.to_dict()["error"]
    return str(error.get("message") or error.get("type"))
