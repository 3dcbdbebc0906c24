"""An agent's run with its verdicts, and the table that turns verdicts into a test outcome."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal, Protocol, cast, runtime_checkable

from attest._proto.types import AssertionResult, Trace, Usage
from attest.cli.diagnostics import render_diagnostics
from attest.trace_tree import TraceTree
from attestd.runs.diagnostics import skip_cause
from attestd.runs.trials import skip_reason
from attestd.wire.rows import Row

Outcome = Literal["pass", "fail", "skip"]
OUTCOME_PASS: Final = "pass"
OUTCOME_FAIL: Final = "fail"
OUTCOME_SKIP: Final = "skip"


@runtime_checkable
class Verdict(Protocol):
    """Anything that `attest.enforce` accepts."""

    @property
    def not_evaluated_reasons(self) -> dict[str, int]: ...

    def outcome(self, *, strict: bool = False) -> Outcome: ...

    def skip_reason(self) -> str: ...

    def render_diagnostics(self, *, color: bool = False) -> str: ...


def skip_cause_of(verdict: object) -> str:
    """What follows `skip_reason()` in a skipped test's message: what was not recorded, and how to record it."""
    if isinstance(verdict, AgentResult):
        return skip_cause(cast("list[Row]", verdict.assertion_results))
    return next(filter(None, map(skip_cause_of, getattr(verdict, "results", ()))), "")


def outcome_of(*, failed: bool, unproven: bool, strict: bool) -> Outcome:
    if failed or (unproven and strict):
        return OUTCOME_FAIL
    return OUTCOME_SKIP if unproven else OUTCOME_PASS


@dataclass
class AgentResult:
    """A trace and, once it is evaluated, one row for each assertion."""

    trace: Trace
    assertion_results: list[AssertionResult] = field(default_factory=list)
    total_cost: float = 0.0
    total_duration_ms: int = 0
    usage: Usage = field(default_factory=Usage)
    budget_exceeded: bool = False
    # The file and line that added each assertion, by its id.
    sources: Mapping[str, tuple[str, int]] = field(default_factory=dict, repr=False, compare=False)

    def _rows(self, *statuses: str) -> list[AssertionResult]:
        return [row for row in self.assertion_results if row.status in statuses]

    @property
    def passed(self) -> bool:
        """Whether there are rows and every one is `pass`. A soft failure makes it false."""
        return 0 < self.pass_count == len(self.assertion_results)

    @property
    def failed_assertions(self) -> list[AssertionResult]:
        return self._rows("hard_fail", "soft_fail")

    @property
    def hard_failures(self) -> list[AssertionResult]:
        return self._rows("hard_fail")

    @property
    def soft_failures(self) -> list[AssertionResult]:
        return self._rows("soft_fail")

    @property
    def not_evaluated(self) -> list[AssertionResult]:
        return self._rows("not_evaluated")

    @property
    def not_evaluated_reasons(self) -> dict[str, int]:
        """How often each reason occurs, in the order first seen."""
        return dict(Counter(row.reason or "unknown" for row in self.not_evaluated))

    @property
    def pass_count(self) -> int:
        return len(self._rows("pass"))

    @property
    def fail_count(self) -> int:
        return len(self.failed_assertions)

    @property
    def pass_rate(self) -> float | None:
        """Over the evaluated rows only. None when there are none."""
        evaluated = self.pass_count + self.fail_count
        return self.pass_count / evaluated if evaluated else None

    def outcome(self, *, strict: bool = False) -> Outcome:
        """A hard failure fails. Otherwise a row that was not evaluated, or no row at all, skips (strict: fails)."""
        statuses = {row.status for row in self.assertion_results}
        return outcome_of(
            failed="hard_fail" in statuses, unproven="not_evaluated" in statuses or not statuses, strict=strict
        )

    def skip_reason(self) -> str:
        return skip_reason(self.not_evaluated_reasons)

    def trace_tree(self) -> TraceTree:
        return TraceTree(self.trace)

    def render_diagnostics(self, *, color: bool = False) -> str:
        """Every row that failed or was not evaluated, for people to read."""
        return render_diagnostics(self, color=color)
