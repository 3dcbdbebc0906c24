"""`--attest-trials N`: the test's body runs N times, and its pass rate decides."""

import os
import sysconfig
import traceback
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeGuard

import pytest

from attest._runner.attempt import Attempt, BodyRun
from attest._runner.concurrency import error_of, run_together
from attest._runner.outcomes import fail, skip
from attest._scope import Scope
from attest.cli.diagnostics import render_source
from attest.result import skip_cause_of
from attestd.runs.trials import Trial, TrialResult, TrialsParams, TrialsVerdict, judge
from attestd.wire.display import clip, printable


def _last_own_line(error: Exception) -> tuple[str, int]:
    """The innermost line of the traceback that is in no installed library."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    libraries = (
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        str(Path(__file__).parents[1]) + os.sep,
        "<",
    )
    return next((place for place in reversed(places) if not place[0].startswith(libraries)), places[-1])


def run_trials(body: Callable[[], None], scope: Scope, options: Namespace, strict: bool, at_once: int = 1) -> None:
    """Ends as the trials' verdict says."""
    attempt, planned = Attempt.of(scope), options.attest_trials
    has_cap = (scope.budget or {}).get("max_cost_usd") is not None
    errors: list[Exception] = []
    while (left := planned - len(attempt.trials)) and not attempt.budget_spent:
        # A cost that is known only afterwards would pass the cap once for each trial that is under way.
        is_alone = at_once == 1 or (has_cap and (not attempt.trials or attempt.has_unreserved_cost()))
        errors += run_round(body, scope, 1 if is_alone else min(at_once, left), is_alone)
    minimum = options.attest_min_pass_rate if scope.min_pass_rate is None else scope.min_pass_rate
    verdict = judge(TrialsParams(list(map(trial_of, attempt.trials)), planned, minimum, strict, "--attest-strict"))
    end_as(verdict, attempt, errors)


def run_round(body: Callable[[], None], scope: Scope, count: int, is_alone: bool = True) -> list[Exception]:
    """Runs this many trials at once, and returns what they raised."""
    attempt, errors = Attempt.of(scope), list[Exception]()
    trials = [scope.for_trial(attempt.start_trial()) for _ in range(count)]
    if is_alone:
        raised = [error_of(partial(_run_alone, body, trials[0]))]
    else:
        raised = run_together([(trial, body) for trial in trials])
    for trial, error in zip(trials, raised, strict=True):
        attempt.budget_spent |= trial.attempt.budget_spent
        if error is None:  # else it had no chance to evaluate its own
            scope.chains |= trial.chains
        elif _is_trials_own(error):
            errors.append(error)
            trial.attempt.current.error = f"{type(error).__name__}: {printable(clip(str(error)))}"
            trial.attempt.current.error_source = render_source(*_last_own_line(error))
    if endings := [error for error in raised if error is not None and not _is_trials_own(error)]:
        raise min(endings, key=lambda ending: isinstance(ending, pytest.skip.Exception))
    return errors


def end_as(verdict: TrialsVerdict, attempt: Attempt, errors: list[Exception]) -> None:
    attempt.trial_summary = verdict.summary
    if verdict.outcome == "raise" and errors:
        raise errors[0]
    if verdict.outcome != "pass":
        (skip if verdict.outcome == "skip" else fail)(verdict.message)


def _is_trials_own(error: BaseException) -> TypeGuard[Exception]:
    """pytest.skip and pytest.fail are no Exceptions, and end the whole test."""
    return isinstance(error, Exception) and not isinstance(error, pytest.exit.Exception)


def _run_alone(body: Callable[[], None], trial: Scope) -> None:
    outer, Scope.current = Scope.current, trial
    try:
        with trial.cleaning_up():
            body()
    finally:
        if Scope.current is trial:  # else the test timed out, and a later one is running
            Scope.current = outer


def trial_of(trial: BodyRun) -> Trial:
    results = [
        TrialResult(it.outcome(), it.not_evaluated_reasons, it.render_diagnostics(), skip_cause=skip_cause_of(it))
        for it in trial.results
    ]
    return Trial(results, trial.error, trial.error_source)
