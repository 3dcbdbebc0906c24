"""`--attest-faults`: the test's body runs once as it is, and then once for each fault that could have struck it.

Each run is a trial, so it has worlds of its own or rewound ones.
"""

from collections.abc import Callable
from typing import Any

import pytest

from attest._runner.attempt import Attempt
from attest._runner.trials import end_as, run_round, trial_of
from attest._scope import Scope, visible_worlds
from attestd.runs.fault_runs import FaultRun, FaultRunsParams, judge_faults
from attestd.world.faults import FaultPlace, FaultReport


class _Injection:
    """One run's fault. Each world that the run can see joins it."""

    def __init__(self, place: FaultPlace | None) -> None:
        self._place = place
        self._served: list[Any] = []
        self.reports: list[FaultReport] = []

    def join(self, world: Any) -> None:
        world._served.inject(self._place)
        self._served.append(world._served)

    def run(self, body: Callable[[], None]) -> None:
        assert Scope.current
        Scope.current.on_world, Scope.current.fault = self.join, self._place.label if self._place else ""
        for world in visible_worlds():
            self.join(world)
        try:
            body()
        finally:
            self.reports = [served.end_injection() for served in self._served]


def run_faults(body: Callable[[], None], scope: Scope, strict: bool) -> None:
    """Ends as the verdict on all the runs says."""
    attempt, errors = Attempt.of(scope), list[Exception]()

    def run(place: FaultPlace | None) -> tuple[FaultRun, list[FaultReport]]:
        injection = _Injection(place)
        errors.extend(run_round(lambda: injection.run(body), scope, 1))
        if failures := [stop for stop in scope.stops if not isinstance(stop, pytest.skip.Exception)]:
            raise failures[0]  # such as a replay miss, which says nothing of how the agent takes the fault
        has_struck = any(report.has_struck for report in injection.reports)
        return FaultRun(trial_of(attempt.trials[-1]), place.label if place else "", has_struck), injection.reports

    first, reports = run(None)
    places = {label: place for report in reports for label, place in report.places.items()}
    runs = [first]
    if not errors and all(result.outcome == "pass" for result in first.trial.results):
        runs += [run(place)[0] for place in places.values() if not attempt.budget_spent]
    params = FaultRunsParams(runs, len(places), scope.needs_faults, strict, "--attest-strict")
    end_as(judge_faults(params), attempt, errors)
