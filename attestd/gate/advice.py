"""What would turn an inconclusive regression verdict into a decision."""

from collections import Counter

from attestd.gate.baseline import Entry
from attestd.gate.comparison import Comparison, Rates, Trial
from attestd.gate.wilson import trials_to_settle
from attestd.wire.display import clip, counted

_MAX_ASSERTIONS_SHOWN = 20


def advice(comparison: Comparison, rates: Rates) -> list[str]:
    unsettled = [trial for trial in rates.trials if trial.verdict == "inconclusive"]
    needed = [_needed(trial, rates.z) for trial in unsettled]
    notes = [
        _note(trial, comparison.now[trial.assertion_id], runs)
        for trial, runs in zip(unsettled[:_MAX_ASSERTIONS_SHOWN], needed, strict=False)
    ]
    if rest := needed[_MAX_ASSERTIONS_SHOWN:]:
        settled = [runs for runs in rest if runs]
        outlook = (
            f"about {max(settled)} trials would settle {len(settled)}" if settled else "no trials would settle any"
        )
        notes.append(f"inconclusive: {counted(len(rest), 'more assertion')}; at their rates {outlook} of them")
    for reason, count in sorted(Counter(rates.not_compared.values()).items()):
        remedy = "have them evaluated" if reason.endswith("report") else "pin the baseline again from a run with trials"
        notes.append(f"inconclusive: {count} not compared ({reason}); no number of trials would settle that: {remedy}")
    return notes


def _needed(trial: Trial, z: float) -> int | None:
    runs = trials_to_settle(trial.pass_rate, trial.line, z)
    return runs and max(runs, trial.evaluated + 1)


def _note(trial: Trial, entry: Entry, runs: int | None) -> str:
    name = clip(entry.title) + (f" in {clip(entry.scope_id)}" if entry.scope_id not in entry.title else "")
    observed = f"inconclusive: {name} passed {trial.passes}/{trial.evaluated} against a line of {trial.line:.3f}"
    if runs is None:
        return f"{observed}; that rate is on the line, so no number of trials would settle it"
    outcome = "pass" if trial.pass_rate > trial.line else "regressed"
    unit = "evaluated trials" if trial.not_evaluated else "trials"
    return f"{observed}; at that rate about {runs} {unit} would settle it as {outcome}"
