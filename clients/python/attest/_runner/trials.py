"""`--attest-trials N`: the test's body runs N times, and its pass rate decides."""

import inspect
import os
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from attest._runner.attempt import Attempt, Pass
from attest._runner.outcomes import fail, skip
from attest._scope import Scope
from attest.cli.diagnostics import render_source
from attest.result import skip_cause_of
from attestd.runs.trials import Trial, TrialResult, TrialsParams, judge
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


@contextmanager
def as_trials(item: pytest.Item, scope: Scope, strict: bool) -> Iterator[None]:
    """While this is open, running the item runs its trials."""
    body, options = item.runtest, item.config.option
    minimum = options.attest_min_pass_rate if scope.min_pass_rate is None else scope.min_pass_rate
    # An event loop's plugin may have wrapped the function already.
    function = getattr(item, "obj", None)
    is_async = any(map(inspect.iscoroutinefunction, (function, function and inspect.unwrap(function))))

    def run_trials() -> None:
        if is_async:
            fail("--attest-trials supports synchronous tests; in an async test, use attest.simulation.repeat")
        attempt = Attempt.of(scope)
        first_error = _run(body, scope, attempt, options.attest_trials)
        trials = [_trial_of(each) for each in attempt.trials]
        verdict = judge(TrialsParams(trials, options.attest_trials, minimum, strict, "--attest-strict"))
        attempt.trial_summary = verdict.summary
        if verdict.outcome == "raise" and first_error:
            raise first_error
        if verdict.outcome != "pass":
            (skip if verdict.outcome == "skip" else fail)(verdict.message)

    vars(item)["runtest"] = run_trials
    try:
        yield
    finally:
        del vars(item)["runtest"]


def _run(body: Callable[[], None], scope: Scope, attempt: Attempt, count: int) -> Exception | None:
    """Returns the first error that a trial raised."""
    ids_after_setup, first_error = attempt.ids, None
    for _ in range(count):
        attempt.trials.append(trial := Pass())
        attempt.current, attempt.ids, chains = trial, ids_after_setup.copy(), set(scope.chains)
        try:
            with scope.ending_replays():
                body()
        except pytest.exit.Exception:
            raise
        except Exception as error:  # pytest.skip and pytest.fail are no Exceptions, and end the whole test
            first_error = first_error or error
            trial.error = f"{type(error).__name__}: {printable(clip(str(error)))}"
            trial.error_source = render_source(*_last_own_line(error))
            scope.chains &= chains  # it had no chance to evaluate its own
        finally:
            attempt.current = attempt.body
        if attempt.budget_spent:
            break
    return first_error


def _trial_of(trial: Pass) -> Trial:
    results = [
        TrialResult(it.outcome(), it.not_evaluated_reasons, it.render_diagnostics(), skip_cause=skip_cause_of(it))
        for it in trial.results
    ]
    return Trial(results, trial.error, trial.error_source)
