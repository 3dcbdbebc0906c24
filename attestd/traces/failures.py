"""Marks a call as failed by its result, or by a user's error pattern in place of the rule for text."""

from typing import Any

from attestd.patterns import Regex
from attestd.wire.display import clip
from attestd.wire.failures import reports_failure
from attestd.wire.trace import Step, StepError, Trace, walk
from attestd.wire.values import as_text, payload


def mark_outcome(step: Step, content: Any, marked: bool | None, pattern: Regex | None) -> None:
    """`content` is the step's result as its source gave it. `marked` is whether its format says that it failed."""

    def matches(value: Any) -> bool:
        return pattern is not None and value is not None and pattern.matches(as_text(value).encode(errors="replace"))

    if pattern is None:
        failed = marked or reports_failure(step.result)
    else:
        failed = marked or matches(content) or reports_failure(step.result, matches)
        # The checks do not know the pattern, and would go by the text.
        step.succeeded = not (failed or step.error) and reports_failure(step.result)
    if failed and step.error is None:
        step.error = StepError("tool_error", clip("" if content is None else as_text(content)))


def apply_error_pattern(trace: Trace, error_pattern: str) -> None:
    """For a trace that no reader made."""
    pattern = Regex(error_pattern)
    for node in walk(trace):
        for step in node.trace.steps or ():
            if step.type == "tool_call" and not step.succeeded:
                mark_outcome(step, payload(step.result), None, pattern)
