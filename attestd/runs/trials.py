"""The verdict on a test whose body ran several times."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from attestd.wire.display import clip, printable
from attestd.wire.messages import Fraction

Outcome = Literal["pass", "fail", "skip"]

_MOST_TRIALS_SHOWN = 3


class TrialResult(Struct, omit_defaults=True):
    """One result in a trial, as the client's outcome table reads it."""

    outcome: Outcome
    # How many of its rows were not evaluated, by reason.
    reasons: dict[str, int] = {}
    diagnostics: str = ""
    # Whether this result alone was asked for in strict mode.
    strict: bool = False
    # As `explain_result` gave it.
    skip_cause: str = ""


class Trial(Struct, omit_defaults=True):
    results: list[TrialResult]
    # What the body raised, as "KeyError: 'id'", and where.
    error: str | None = None
    error_source: str | None = None


class TrialsParams(Struct, omit_defaults=True):
    trials: list[Trial]
    # More than were run, if the budget ended them.
    planned: int
    min_pass_rate: Fraction = 1.0
    strict: bool = False
    # What the runner calls strict mode.
    strict_name: str = "strict"


class TrialsVerdict(Struct):
    # "raise": nothing but errors came of the trials, so the first is raised again.
    outcome: Literal["pass", "fail", "skip", "raise"]
    message: str
    # For the test's record.
    summary: list[str]


def judge(params: TrialsParams) -> TrialsVerdict:
    trials, minimum = params.trials, params.min_pass_rate
    outcomes = [_outcome(trial) for trial in trials]
    passed, unproven = outcomes.count("pass"), outcomes.count("skip")
    summary = [f"{passed}/{len(trials) - unproven} trials passed ({unproven} not evaluated)"]
    if len(trials) < params.planned:
        summary.append(f"stopped after {len(trials)} of {params.planned} trials: test budget spent")
    if "fail" in outcomes and not any(trial.results for trial in trials):
        return TrialsVerdict("raise", "", summary)

    reasons: Counter[str] = Counter()
    for trial in trials:
        for result in trial.results if trial.error is None else ():
            reasons.update(result.reasons)
    reason = skip_reason(reasons, f"no assertions in {len(trials)} trials")
    failed = [number for number, outcome in enumerate(outcomes, 1) if outcome == "fail"]
    failed_strictly = [
        number
        for number, (trial, outcome) in enumerate(zip(trials, outcomes, strict=True), 1)
        if outcome == "skip" and (params.strict or any(it.strict and it.outcome == "skip" for it in trial.results))
    ]
    if not (decided := passed + len(failed) + len(failed_strictly)):
        causes = (result.skip_cause for trial in trials for result in trial.results)
        return TrialsVerdict("skip", reason + next(filter(None, causes), ""), summary)
    titles = [f"{params.strict_name}: {reason}"] if failed_strictly else []
    if passed or failed:
        if (rate := passed / decided) >= minimum:
            return TrialsVerdict("pass", "", summary)
        titles.insert(0, f"{passed}/{decided} trials passed (pass rate {rate:.2f}) below min pass rate {minimum:.2f}")
    culprits = failed or failed_strictly
    texts = [_explain(number, trials[number - 1]) for number in culprits[:_MOST_TRIALS_SHOWN]]
    if len(culprits) > _MOST_TRIALS_SHOWN:
        texts.append(f"... and {len(culprits) - _MOST_TRIALS_SHOWN} more trials")
    return TrialsVerdict("fail", "\n\n".join(["\n".join(titles), *texts]), summary)


def skip_reason(reasons: Mapping[str, int], otherwise: str = "no assertions") -> str:
    named = [reason if count == 1 else f"{reason} ×{count}" for reason, count in reasons.items()]
    return f"not evaluated: {', '.join(named) or otherwise}"


def what_it_raised(number: int, error: str) -> str:
    return f"trial {number} raised {printable(clip(error))}"


def _outcome(trial: Trial) -> Outcome:
    outcomes = {result.outcome for result in trial.results}
    return "fail" if trial.error is not None or "fail" in outcomes else "pass" if outcomes == {"pass"} else "skip"


def _explain(number: int, trial: Trial) -> str:
    if trial.error is not None:
        place = f"\n  at {printable(trial.error_source)}" if trial.error_source else ""
        return what_it_raised(number, trial.error) + place
    texts = [result.diagnostics for result in trial.results if result.outcome != "pass" and result.diagnostics]
    return f"Trial {number}: " + ("\n".join(texts) or "no assertions")
