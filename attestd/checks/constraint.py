"""Layer 2: a number about the run against a limit."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import model_validator

from attestd.checks.base import COMPARE, SYMBOLS, Check, Comparison, Finding, Number, from_text, no_evidence
from attestd.checks.targets import not_recorded
from attestd.checks.view import TraceView
from attestd.wire.display import clip, did_you_mean
from attestd.wire.trace import STEP_TYPES


class Measure(Struct, frozen=True):
    name: str
    read: Callable[[TraceView], int | float | None]
    hint: str


def _metadata(member: str, hint: str) -> Measure:
    return Measure(f"metadata.{member}", lambda view: getattr(view.trace.metadata, member, None), hint)


def _steps_of(kind: str) -> Measure:
    def count(view: TraceView) -> int | None:
        if kind == "tool_call" and view.hides_tool_calls:
            return None
        return sum([step.type == kind for step in view.steps])

    return Measure(f"steps[?type=='{kind}'].length", count, f"Look at the {kind} steps for repeats or gaps.")


_MEASURES = {
    measure.name: measure
    for measure in [
        _metadata("cost_usd", "Look at which model calls the run made, and how long their prompts were."),
        _metadata("total_tokens", "Look at the length of the prompts, and of the tool results that feed them."),
        _metadata("latency_ms", "Look for the slowest steps, and for retries."),
        Measure(
            "steps.length",
            lambda view: None if view.hides_tool_calls else len(view.steps),
            "Look at the steps for repeats or gaps.",
        ),
        *map(_steps_of, sorted(STEP_TYPES)),
    ]
}


def _measure(name: str) -> Measure:
    if name not in _MEASURES:
        raise ValueError(f"{clip(name, 100)!r} cannot be measured{did_you_mean(name, _MEASURES) or _known()}")
    return _MEASURES[name]


def _known() -> str:
    return f"; use one of {', '.join(_MEASURES)}"


class Constraint(Check):
    field: Annotated[Measure, from_text(_measure)]
    operator: Literal[Comparison, "between"]
    value: Number | None = None
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _has_its_bounds(self) -> Self:
        if self.operator == "between" and (self.min is None or self.max is None):
            raise ValueError("between needs min and max")
        if self.operator != "between" and self.value is None:
            raise ValueError(f"{self.operator} needs value")
        return self

    def evaluator(self) -> Callable[[TraceView], Finding]:
        name, read, hint = self.field.name, self.field.read, self.field.hint
        if self.operator == "between":
            expected, limits = f"between {self.min} and {self.max}", {"gte": self.min, "lte": self.max}
        else:
            expected, limits = f"{SYMBOLS[self.operator]} {self.value}", {self.operator: self.value}
        # Measured figures are floats, so a fraction is compared as the float that it is written as.
        bounds = [(COMPARE[op], float(limit) if isinstance(limit, Decimal) else limit) for op, limit in limits.items()]

        def evaluate(view: TraceView) -> Finding:
            measured = read(view)
            if measured is None:
                if name.startswith("steps"):
                    return not_recorded("steps")
                return no_evidence(f"{name} absent", f"Record {name} in the trace; 0 counts as a value.", name)
            actual = str(measured)
            for compare, bound in bounds:
                if not compare(measured, bound):
                    return Finding("miss", f"{name} is {actual}, expected {expected}", expected, actual, name, hint)
            return Finding("pass", f"{name} is {actual}", expected, actual, name)

        return evaluate
