"""The rules that a trace must meet before any check reads it."""

import re

from attestd.wire.errors import InvalidTrace
from attestd.wire.limits import MAX_STEPS, MAX_SUB_TRACE_DEPTH
from attestd.wire.trace import Step, Trace

MAX_SCHEMA_VERSION = 2
_OPENS_NON_EMPTY_OBJECT = re.compile(rb'\{\s*"').match


class UnreadTrace(InvalidTrace):
    """A client left this trace for the engine to read, and that has not been done yet."""


def validate_trace(trace: Trace, depth: int = 0, path: str = "") -> None:
    """Raises InvalidTrace at the first rule that the trace or one of its sub-traces breaks."""
    where = f"in {path}" if path else ""
    if depth > MAX_SUB_TRACE_DEPTH:
        raise InvalidTrace(f"trace nesting depth {depth} exceeds maximum {MAX_SUB_TRACE_DEPTH}", where)
    if trace.unread_source:
        raise UnreadTrace("trace has an unread_source, which is not read here", where)
    if problem := _trace_problem(trace):
        raise InvalidTrace(problem, where)
    steps = trace.steps or []
    # One cheap pass shows that most traces have no step that needs a closer look.
    for step in steps:
        if step.sub_trace is not None or step.retry_of is not None or not step.name.strip():
            _validate_steps(steps, depth, path)
            return


def _validate_steps(steps: list[Step], depth: int, path: str) -> None:
    for index, step in enumerate(steps):
        if problem := _step_problem(index, step):
            raise InvalidTrace(problem, f"in {_step_path(path, index)}")
        if step.sub_trace is not None:
            validate_trace(step.sub_trace, depth + 1, f"{_step_path(path, index)}.sub_trace")


def _step_path(path: str, index: int) -> str:
    return f"{path}.steps[{index}]".lstrip(".")


def _trace_problem(trace: Trace) -> str | None:
    count = len(trace.steps or ())
    if not 0 <= (trace.schema_version or 0) <= MAX_SCHEMA_VERSION:
        return f"unsupported schema_version {trace.schema_version}: use 1 or {MAX_SCHEMA_VERSION}"
    if not (trace.trace_id and trace.trace_id.strip()):
        return "trace missing required field: trace_id"
    if not _OPENS_NON_EMPTY_OBJECT(trace.output):
        if not trace.output or bytes(trace.output) == b"null":
            return "trace missing required field: output"
        return "trace output must be a non-empty JSON object"
    if count > MAX_STEPS:
        return f"trace exceeds max steps: {count} > {MAX_STEPS}"
    return _reference_problem(trace, count) if trace.turns or trace.handoffs else None


def _reference_problem(trace: Trace, count: int) -> str | None:
    for position, turn in enumerate(trace.turns or ()):
        for index in turn.step_indices or ():
            if not 0 <= index < count:
                return f"trace turn {position} references step {index}, but there are {count} steps"
    for position, handoff in enumerate(trace.handoffs or ()):
        if not 0 <= handoff.step_index < count:
            return f"trace handoff {position} references step {handoff.step_index}, but there are {count} steps"
    return None


def _step_problem(index: int, step: Step) -> str | None:
    if not step.name.strip():
        return "trace step missing required field: name"
    if step.retry_of is not None and not 0 <= step.retry_of < index:
        return f"trace step {index} retry_of {step.retry_of} does not name an earlier step"
    return None
