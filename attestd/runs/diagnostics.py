"""Explains a result: which assertion, expected against actual, and the calls around it.

Every value is shown on one line, after a label, so an agent's text cannot pass for a command in a CI log.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from attestd.once import once
from attestd.traffic.quotations import MOST_FOUND, Quotations, secrets_in_json
from attestd.wire.display import clip, printable
from attestd.wire.rows import JudgeMetadata, Row
from attestd.wire.trace import Step, Trace
from attestd.wire.values import encode

LABELS = {"hard_fail": "FAIL", "soft_fail": "SOFT", "not_evaluated": "SKIP", "pass": "PASS"}

_MAX_VALUE_CHARACTERS = 280
_MAX_ARGS_CHARACTERS = 100
_READ_ARGS_BYTES = 2000
_CALLS_ON_EACH_SIDE = 3
_LABEL_WIDTH = len("trace path: ")
_STEP_IN_PATH = re.compile(r"steps\[(?:(\d{1,9})|\?name=='([^']*)')\]")


class Calls:
    """A trace's calls. Each agent's are listed once, however many rows show some of them."""

    def __init__(self, trace: Trace, secrets: Sequence[str] = ()) -> None:
        self._trace = trace
        self._secrets = secrets
        self._indexes: dict[int, list[int]] = {}

    @once
    def quotations(self) -> Quotations:
        return Quotations([*self._secrets, *secrets_in_json(encode(self._trace))[:MOST_FOUND]])

    def near(self, path: str) -> Iterator[str]:
        steps, offender = _offending_step(path, self._trace)
        if id(steps) not in self._indexes:
            self._indexes[id(steps)] = [index for index, step in enumerate(steps) if step.type != "llm_call"]
        calls = self._indexes[id(steps)]
        start = max(bisect_left(calls, offender or 0) - _CALLS_ON_EACH_SIDE, 0)
        end = start + 2 * _CALLS_ON_EACH_SIDE + 1
        # An offending model call is shown among the tool calls.
        shown = sorted({*calls[start:end], *([] if offender is None else [offender])})
        if not shown:
            yield "none"
        if start:
            yield f"  ... {start} earlier"
        for index in shown:
            yield f"{'>' if index == offender else ' '} [{index}] {_call(steps[index], self.quotations)}"
        if len(calls) > end:
            yield f"  ... {len(calls) - end} later"


def explain(
    rows: Sequence[Row],
    trace: Trace | None = None,
    sources: Mapping[str, str] | None = None,
    labels: Mapping[str, str] = LABELS,
    secrets: Sequence[str] = (),
) -> str:
    """Every row that failed or was not evaluated. `sources` has the line that added each assertion, by its id.

    `secrets` are the test's own, which the engine did not know when it made the rows.
    """
    hard, soft, unproven = (
        [row for row in rows if row.status == status] for status in ("hard_fail", "soft_fail", "not_evaluated")
    )
    title = f"Attest diagnostic — {len(hard) + len(soft)} of {len(rows)} assertions failed"
    if unproven:
        title += f", {len(unproven)} not evaluated"
    calls, sources = Calls(trace, secrets) if trace else None, sources or {}
    quotations = Quotations(secrets)
    shown = hard + soft + unproven
    blocks = [explain_row(row, calls, sources.get(row.assertion_id), labels, quotations) for row in shown]
    return f"{title}:\n" + "\n\n".join(blocks) if blocks else title


def skip_cause(rows: Sequence[Row]) -> str:
    """What follows a skipped test's reasons. Of those, only `missing_evidence` does not name its own cause."""
    lacking = {row.explanation: row.suggested_action for row in rows if row.reason == "missing_evidence"}
    if not lacking:
        return ""
    cause, remedy = next(iter(lacking.items()))
    others = f" (1 of {len(lacking)} causes)" if len(lacking) > 1 else ""
    return f" — {_short(cause)}{others}. {_short(remedy or '')}".rstrip()


def explain_row(
    row: Row,
    calls: Calls | None,
    source: str | None,
    labels: Mapping[str, str] = LABELS,
    quotations: Quotations | None = None,
) -> str:
    """With `calls`, the tool calls around the offending step are shown too."""
    redacted = (quotations or Quotations()).text
    score, layer = row.score or 0, row.layer or 0
    is_scored = row.status != "not_evaluated" and (layer > 4 or 0 < score < 1)
    fields = {
        "reason": row.reason,
        "trace path": row.trace_node_path,
        "score": f"{score:.2f}" if is_scored else None,
        "expected": row.expected and redacted(row.expected),
        "actual": row.actual and redacted(row.actual),
        "detail": row.explanation and redacted(row.explanation),
        "threshold": None if row.threshold_source == "static" else row.threshold_source,
        "class": row.failure_class,
        "judge": row.judge_metadata and _judge(row.judge_metadata),
        "hint": row.suggested_action and redacted(row.suggested_action),
        "cost/lat": f"${row.cost:.6f} / {row.duration_ms} ms" if row.cost or is_scored else None,
        "source": source,
    }
    lines = [f"  {labels[row.status]} {_short(row.assertion_id)} — L{layer} {_short(row.type or 'assertion')}"]
    lines += [f"    {name + ':':{_LABEL_WIDTH}}{_short(value)}" for name, value in fields.items() if value]
    if calls is not None and shows_calls(row):
        for position, call in enumerate(calls.near(row.trace_node_path or "")):
            lines.append(f"    {'' if position else 'tool calls:':{_LABEL_WIDTH}}{call}")
    return "\n".join(lines)


def shows_calls(row: Row) -> bool:
    """Whether the row's explanation needs the trace."""
    is_about_steps = row.type == "trace" or (row.trace_node_path or "").startswith("steps[")
    return is_about_steps and row.failure_class != "spec_error"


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
    if found := judge.calibration:
        figures = f"agreement={found.agreement:.2f}, κ={found.cohen_kappa:.2f}"
        parts.append(f"calibrated: {found.label_count} labels, {figures}")
    return ", ".join(filter(None, parts))


def _offending_step(path: str, trace: Trace) -> tuple[list[Step], int | None]:
    """The steps of the trace that `path` ends in, and the index of the step that it names."""
    steps, index = trace.steps or [], None
    for number, name in _STEP_IN_PATH.findall(path):
        if index is not None:
            if (sub_trace := steps[index].sub_trace) is None:
                break
            steps = sub_trace.steps or []
        index = int(number) if number else next((at for at, step in enumerate(steps) if step.name == name), None)
        if index is None or index >= len(steps):
            return steps, None
    return steps, index


def _call(step: Step, quotations: Quotations) -> str:
    # Redacted before they are cut to size, since a few characters of a secret are not recognised.
    head = bytes(memoryview(step.args)[:_READ_ARGS_BYTES]).decode(errors="ignore")
    args = quotations.text(head + "..." * (len(step.args) > _READ_ARGS_BYTES))
    shown = f"{_short(step.name, _MAX_ARGS_CHARACTERS)}({_short(args, _MAX_ARGS_CHARACTERS)})"
    if step.error is None:
        return shown
    error = quotations.text(clip(step.error.message or step.error.type or "", _READ_ARGS_BYTES))
    return f"{shown} failed: {_short(error, _MAX_ARGS_CHARACTERS)}"
