"""The verdict on a test that ran once as it is, and then once for each place where a fault could strike."""

from msgspec import Struct

from attestd.runs.trials import Trial, TrialsParams, TrialsVerdict, judge
from attestd.wire.display import clip, printable

_MOST_EXPLAINED = 3


class FaultRun(Struct, omit_defaults=True):
    trial: Trial
    # The place's label. The first run has none.
    fault: str = ""
    has_struck: bool = False


class FaultRunsParams(Struct, omit_defaults=True):
    runs: list[FaultRun]
    # How many the first run found. Fewer were tried if it did not pass, or the budget ended them.
    places: int
    # Whether the test is not evaluated if there is no place.
    is_required: bool = False
    strict: bool = False
    strict_name: str = "strict"


def judge_faults(params: FaultRunsParams) -> TrialsVerdict:
    first, *runs = params.runs or [FaultRun(Trial([]))]
    if first.trial.error is not None:
        return TrialsVerdict("raise", "", [])
    if any(result.outcome == "fail" for result in first.trial.results):
        return TrialsVerdict("fail", "\n".join(["it fails with no fault injected", *_details(first.trial)]), [])
    if _doubts(first.trial):
        verdict = judge(TrialsParams([first.trial], 1, 1, params.strict, params.strict_name))
        return TrialsVerdict(verdict.outcome, verdict.message, [])
    broken = [run for run in runs if run.trial.error or any(it.outcome == "fail" for it in run.trial.results)]
    summary = [f"{len(broken)} of {len(runs)} faults broke the test"] if runs else []
    if broken:
        lines = [f"  {run.fault}{_remark(run)}" for run in broken]
        details = ["\n".join([f"With {run.fault}:", *_details(run.trial)]) for run in broken[:_MOST_EXPLAINED]]
        return TrialsVerdict("fail", "\n\n".join(["\n".join([f"{summary[0]}:", *lines]), *details]), summary)
    doubts = [f"{run.fault} never struck, since that run made other requests" for run in runs if not run.has_struck]
    doubts += [f"{reason} with {run.fault}" for run in runs for reason in _doubts(run.trial)]
    if len(runs) < params.places:
        doubts.append(f"the test's budget was spent after {len(runs)} of {params.places} faults")
    if params.is_required and not params.places:
        doubts.append("no world got a request that a fault could strike")
    if not doubts:
        return TrialsVerdict("pass", "", summary)
    reason = "not evaluated: " + clip("; ".join(doubts), 1000)
    if params.strict or any(it.strict and it.outcome == "skip" for run in runs for it in run.trial.results):
        return TrialsVerdict("fail", f"{params.strict_name}: {reason}", summary)
    return TrialsVerdict("skip", reason, summary)


def _doubts(trial: Trial) -> list[str]:
    return [", ".join(result.reasons) or "no assertions" for result in trial.results if result.outcome == "skip"]


def _remark(run: FaultRun) -> str:
    raised = f": raised {printable(clip(run.trial.error, 100))}" if run.trial.error else ""
    return raised + " (the fault never struck)" * (not run.has_struck)


def _details(trial: Trial) -> list[str]:
    texts = [result.diagnostics for result in trial.results if result.outcome == "fail"]
    if trial.error is not None:
        texts.append(f"raised {printable(clip(trial.error))}")
    return texts + ([f"  at {printable(trial.error_source)}"] if trial.error_source else [])
