"""What one test has evaluated and spent so far."""

import math
import os
import threading
from typing import NamedTuple

from attest._proto.types import BatchBudget, Trace
from attest._runner.record import Totals
from attest._scope import Scope
from attest._values import to_json
from attest.assertion_id import IdScope
from attest.config import is_on
from attest.result import AgentResult

_CREATING = threading.Lock()


class Evaluation(NamedTuple):
    result: AgentResult
    # The trace's JSON as it was evaluated, if the report is to embed it.
    trace: bytes | None


class Tally:
    def __init__(self, scope: Scope) -> None:
        self._max_judge_calls = scope.max_judge_calls
        self._max_cost_usd = scope.max_cost_usd
        self._agent_costs: dict[str, float] = {}
        # Held from working out what is left of the budget until the batch is recorded, so that it is spent once.
        self.spending = threading.Lock()
        self.ids = IdScope(scope.test_id)
        self.evaluations: list[Evaluation] = []
        self.totals = Totals()
        # The trial that is running, counted from 1.
        self.trial: int | None = None
        self.trials_run: int | None = None
        self.trial_lines: list[str] = []

    @staticmethod
    def of(scope: Scope) -> "Tally":
        with _CREATING:
            if scope.tally is None:
                scope.tally = Tally(scope)
            return scope.tally

    def budget_for(self, trace: Trace) -> BatchBudget | None:
        """What is left of the test's budget, once the agent's cost for this trace is taken off too."""
        if self._max_judge_calls is None and self._max_cost_usd is None:
            return None
        cost = float(getattr(trace.metadata, "cost_usd", None) or 0)
        if math.isfinite(cost):
            self._agent_costs[trace.trace_id] = max(cost, self._agent_costs.get(trace.trace_id, 0))
        calls = None if self._max_judge_calls is None else max(self._max_judge_calls - self.totals.usage.judge_calls, 0)
        return BatchBudget(calls, self.dollars_left)

    @property
    def dollars_left(self) -> float | None:
        if self._max_cost_usd is None:
            return None
        # Rounded, so that ten runs at 0.1 leave nothing of 1.
        return max(round(self._max_cost_usd - self.totals.cost - sum(self._agent_costs.values()), 12), 0.0)

    def add(self, result: AgentResult, simulated: bool) -> None:
        if self.trial is not None:
            for row in result.assertion_results:
                row.trial = self.trial
        embedded = to_json(result.trace.to_dict(), "trace") if is_on(os.environ.get("ATTEST_REPORT_TRACES")) else None
        self.evaluations.append(Evaluation(result, embedded))
        self.totals = self.totals.plus(Totals(result.usage, result.total_cost, simulated, result.budget_exceeded))
