"""What one attempt at a test has evaluated. Rows and charges stay as the engine wrote them."""

import os
import threading
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from msgspec import Raw
from msgspec.json import decode, encode

from attest._scope import Scope
from attest._values import to_json
from attest.assertion_id import IdScope
from attest.result import AgentResult
from attestd.wire.messages import Charge, ReplayUse
from attestd.wire.trace_room import Room
from attestd.wire.variables import is_on

_CREATING = threading.Lock()
_ROOM = Room()


@dataclass
class BodyRun:
    """One run of the test's body: the plain one with its fixtures, or a trial."""

    # Counted from 1 for a trial.
    number: int = 0
    results: list[AgentResult] = field(default_factory=list)
    batches: list[dict[str, Raw]] = field(default_factory=list)
    error: str | None = None
    error_source: str | None = None


class Attempt:
    def __init__(self, scope: Scope) -> None:
        self._budget = scope.budget
        # Held from sending a batch until its charge is noted, so that two batches cannot spend the same remainder.
        self.lock = threading.RLock()
        self.charges: list[Raw] = []
        # What each watch's live calls have reserved or cost, by its trace's id.
        self.watched: dict[str, float] = {}
        self.replays: list[ReplayUse] = []
        self.budget_spent = False
        self.ids = IdScope(scope.test_id)
        self.body = self.current = BodyRun()
        self.trials: list[BodyRun] = []
        self.trial_summary: list[str] = []
        # The batches that have a result, which that of a replay miss has not.
        self._evaluated: list[tuple[AgentResult, dict[str, Raw]]] = []

    @staticmethod
    def of(scope: Scope) -> "Attempt":
        with _CREATING:
            attempt: Attempt = scope.attempt or Attempt(scope)
            scope.attempt = attempt
            return attempt

    def start_trial(self) -> "Attempt":
        """The attempt as its next trial sees it: with the trial's own rows and ids, and the charges of all."""
        view = copy(self)
        view.current, view.ids = BodyRun(len(self.trials) + 1), self.ids.copy()
        self.trials.append(view.current)
        return view

    def results(self) -> list[AgentResult]:
        return [result for each in (self.body, *self.trials) for result in each.results]

    def has_unreserved_cost(self) -> bool:
        """Whether an agent spent money that no watch had reserved."""
        charges = [decode(charge, type=Charge) for charge in self.charges]
        return any(charge.agent_usd and charge.trace_id not in self.watched for charge in charges)

    @property
    def is_in_trial(self) -> bool:
        return self.current is not self.body

    def spending(self) -> dict[str, Any]:
        """The `test` of the next batch."""
        if self._budget is None:
            return {}
        watched = [Charge(None, name, usd, watched=True) for name, usd in list(self.watched.items())]
        return {"budgets": [self._budget], "charges": [*self.charges, *watched]}

    def add(self, result: AgentResult, rows: Raw) -> None:
        batch = {"rows": rows}
        if not self.current.batches:
            batch["input_hash"] = Raw(encode(sha256(to_json(result.trace.input, "input")).hexdigest()[:16]))
        if is_on(os.environ.get("ATTEST_REPORT_TRACES")):
            batch["trace"] = Raw(to_json(result.trace.to_dict(), "trace"))
        self.current.results.append(result)
        self.current.batches.append(batch)
        self._evaluated.append((result, batch))
        for row in result.assertion_results if self.is_in_trial else ():
            row.trial = self.current.number

    def offer_traces(self, is_passing: bool) -> None:
        """Adds the traces that a local store keeps without being asked, beginning with those that did not pass."""
        # A report needs those of a failed test too: they show which secrets its error may quote.
        if (is_passing and is_on(os.environ.get("ATTEST_NO_RECORDING"))) or is_on(
            os.environ.get("ATTEST_REPORT_TRACES")
        ):
            return
        passed = is_passing and all(result.passed for result, _ in self._evaluated)
        for result, batch in sorted(self._evaluated, key=lambda pair: pair[0].passed):
            if _ROOM.is_left(passed):
                # The test may have changed the trace since it was evaluated.
                with suppress(TypeError, ValueError):
                    if _ROOM.take(len(trace := to_json(result.trace.to_dict(), "trace")), passed):
                        batch["local_trace"] = Raw(trace)

    def as_text(self, with_diagnostics: bool) -> str:
        """An `attestd.runs.records.Attempt`."""
        record: dict[str, Any] = {"batches": self.body.batches}
        if self.trials:
            trials = [{"batches": trial.batches, "error": trial.error} for trial in self.trials]
            record["trial_runs"] = [{"trials": trials, "summary": self.trial_summary}]
        if self.replays:
            record["replays"] = self.replays
        if with_diagnostics:
            record["diagnostics"] = [result.render_diagnostics() for result in self.results() if not result.passed]
        return encode(record).decode()
