"""`--attest-trials N`: the test's body runs N times, and its pass rate decides."""

import inspect
import os
import sysconfig
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from attest._proto.types import AssertionResult
from attest._runner.outcomes import fail, skip
from attest._runner.tally import Evaluation, Tally
from attest._scope import Scope
from attest.cli.diagnostics import render_source
from attest.result import AgentResult, Outcome, describe_reasons
from attestd.wire.display import clip, printable

_MAX_TRIALS_SHOWN = 3


@dataclass
class _Trial:
    number: int
    evaluations: list[Evaluation]
    error: Exception | None

    @property
    def rows(self) -> list[AssertionResult]:
        return [row for result, _ in self.evaluations for row in result.assertion_results]

    @property
    def outcome(self) -> Outcome:
        outcomes = {result.outcome() for result, _ in self.evaluations}
        return "fail" if self.error or "fail" in outcomes else "pass" if outcomes == {"pass"} else "skip"

    @property
    def what_it_raised(self) -> str:
        return f"trial {self.number} raised {type(self.error).__name__}: {printable(clip(str(self.error)))}"

    def explain(self) -> str:
        if self.error:
            return f"{self.what_it_raised}\n  at {render_source(*_last_own_line(self.error))}"
        texts = [result.render_diagnostics() for result, _ in self.evaluations if result.outcome() != "pass"]
        return f"Trial {self.number}: " + ("\n".join(texts) or "no assertions")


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
        _judge(_run(body, scope, options.attest_trials), Tally.of(scope), minimum, strict)

    vars(item)["runtest"] = run_trials
    try:
        yield
    finally:
        del vars(item)["runtest"]


def _run(body: Callable[[], None], scope: Scope, count: int) -> list[_Trial]:
    tally = Tally.of(scope)
    ids_after_setup, from_setup = tally.ids, list(tally.evaluations)
    trials: list[_Trial] = []
    try:
        for number in range(1, count + 1):
            if trials and tally.dollars_left == 0:
                tally.trial_lines.append(f"stopped after {len(trials)} of {count} trials: test budget spent")
                break
            tally.trial = tally.trials_run = number
            tally.ids, tally.evaluations, chains = ids_after_setup.copy(), [], set(scope.chains)
            trials.append(trial := _Trial(number, tally.evaluations, None))
            try:
                body()
            except pytest.exit.Exception:
                raise
            except Exception as error:  # pytest.skip and pytest.fail are no Exceptions, and end the whole test
                trial.error = error
                scope.chains &= chains  # it had no chance to evaluate its own
    finally:
        tally.trial = None
        _blame_errors(trials)
        tally.evaluations = from_setup + [evaluation for trial in trials for evaluation in trial.evaluations]
    return trials


def _blame_errors(trials: list[_Trial]) -> None:
    """A trial that raised fails every assertion of the test, so that pass rates in the report count it."""
    known = {row.assertion_id: row for trial in trials for row in trial.rows}
    any_trace = next((result.trace for trial in trials for result, _ in trial.evaluations), None)
    for trial in trials:
        if trial.error and any_trace:
            rows = {
                name: AssertionResult(
                    name,
                    "hard_fail",
                    0.0,
                    trial.what_it_raised,
                    layer=row.layer,
                    type=row.type,
                    failure_class="broken_code",
                    trial=trial.number,
                    scope_id=row.scope_id,
                    spec_hash=row.spec_hash,
                )
                for name, row in known.items()
            }
            for row in trial.rows:  # what it spent before it raised stays in the report
                rows[row.assertion_id].cost += row.cost
            no_trace = replace(any_trace, trace_id="", steps=[])
            trial.evaluations = [Evaluation(AgentResult(no_trace, list(rows.values())), None)]


def _judge(trials: list[_Trial], tally: Tally, minimum: float, strict: bool) -> None:
    errors = [trial.error for trial in trials if trial.error]
    if errors and not any(trial.rows for trial in trials):
        raise errors[0]
    outcomes = Counter(trial.outcome for trial in trials)
    passed, unproven = outcomes["pass"], outcomes["skip"]
    evaluated = len(trials) - unproven
    tally.trial_lines.insert(0, f"{passed}/{evaluated} trials passed ({unproven} not evaluated)")
    reasons = Counter(
        row.reason or "unknown" for trial in trials for row in trial.rows if row.status == "not_evaluated"
    )
    reason = describe_reasons(reasons, f"no assertions in {len(trials)} trials")
    if not evaluated and not strict:
        skip(reason)
    counted = len(trials) if strict else evaluated
    if evaluated and passed / counted >= minimum:
        return
    title = f"{passed}/{counted} trials passed (pass rate {passed / counted:.2f}) below min pass rate {minimum:.2f}"
    if not evaluated:
        title = f"--attest-strict: {reason}"
    elif strict and unproven:
        title += f"\n--attest-strict: {reason}"
    culprits = [trial for trial in trials if trial.outcome == "fail"] or [
        trial for trial in trials if trial.outcome == "skip"
    ]
    texts = [trial.explain() for trial in culprits[:_MAX_TRIALS_SHOWN]]
    if len(culprits) > _MAX_TRIALS_SHOWN:
        texts.append(f"... and {len(culprits) - _MAX_TRIALS_SHOWN} more trials")
    fail("\n\n".join([title, *texts]))
