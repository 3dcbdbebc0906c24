"""What `attestd calibrate` prints about a sample."""

from heapq import nlargest

from msgspec.structs import asdict

from attestd.calibration.intervals import auc_interval, kappa_interval, rate_interval
from attestd.calibration.sample import Example, Sample
from attestd.calibration.threshold import FOLDS, best_threshold, held_out
from attestd.scoring.agreement import Confusion, agreement_of, confusion, roc_auc, rounded
from attestd.store.calibrations import counts_of
from attestd.wire.display import clip, counted
from attestd.wire.rows import ENOUGH_LABELS, POOR_KAPPA

# Of passes, and of failures. The gate asks the same share.
_ENOUGH_OF_EACH = ENOUGH_LABELS // 3
_WORST_SHOWN = 10


def analyse(sample: Sample) -> tuple[dict[str, object], list[str]]:
    """The figures, and what the reader should know about them."""
    labels, threshold, notes = [example.label for example in sample.examples], sample.threshold, [*sample.notes]
    counts = counts_of(labels)
    table, judge = confusion(counts, threshold), sample.judge
    has_both = table.good and table.bad
    enough = len(labels) >= ENOUGH_LABELS and min(table.good, table.bad) >= _ENOUGH_OF_EACH
    if not enough:
        notes.append(
            f"too few labels to trust these figures or to suggest a threshold: there are "
            f"{counted(int(table.good), 'pass')} and {counted(int(table.bad), 'failure')}, "
            f"and it takes {ENOUGH_LABELS} labels with {_ENOUGH_OF_EACH} of each"
        )
    if not has_both:
        notes.append("the labels are all of one kind, so cohen_kappa and roc_auc are not measured, and read 0")
    elif rounded(table.kappa) < POOR_KAPPA:
        notes.append(f"cohen_kappa is below {POOR_KAPPA}: at this threshold the judge agrees poorly with the labels")
    suggestion = None
    if enough and (best := best_threshold(counts)):
        tested = held_out(labels, threshold)
        figures = {"agreement": rounded(tested.agreed / len(labels)), "cohen_kappa": rounded(tested.kappa)}
        is_better = tested.kappa > table.kappa
        suggestion = {"threshold": best, "is_better": is_better, "folds": FOLDS, "held_out": figures | _errors(tested)}
    elif enough:
        notes.append("no threshold makes this judge agree with the labels more than chance would")
    return {
        "judge_provider": judge.provider,
        "judge_model": judge.model,
        "rubric_name": judge.rubric_name,
        "rubric_version": judge.rubric_version,
        "criteria_hash": judge.criteria_hash,
        "conditions": judge.conditions,
        "threshold": threshold,
        **asdict(agreement_of(counts, threshold)),
        "missing_judge": sample.missing,
        "enough_labels": enough,
        "intervals": {
            "agreement": rate_interval(table.agreed, len(labels)),
            "cohen_kappa": kappa_interval(table) if has_both else None,
            "roc_auc": auc_interval(roc_auc(counts), table.good, table.bad) if has_both else None,
        },
        **_errors(table),
        "suggested_threshold": suggestion,
        "worst_disagreements": [*map(_shown, _worst(sample))],
    }, notes


def _errors(table: Confusion) -> dict[str, object]:
    def rate(count: float, total: float) -> dict[str, object]:
        share = rounded(count / total) if total else None
        return {"count": count, "of": total, "rate": share, "interval": rate_interval(count, total)}

    return {
        "false_passes": rate(table.false_passes, table.bad),
        "false_failures": rate(table.false_failures, table.good),
    }


def _worst(sample: Sample) -> list[Example]:
    """Those whose scores are furthest from the label come first."""
    wrong = (it for it in sample.examples if (it.label.score >= sample.threshold) != it.label.good)
    return nlargest(_WORST_SHOWN, wrong, key=lambda it: rounded(abs(it.label.score - it.label.good)))


def _shown(example: Example) -> dict[str, object]:
    return {
        "place": example.place,
        "text": clip(example.text, 200),
        "label": "pass" if example.label.good else "fail",
        "judge_score": example.label.score,
        "explanation": clip(example.explanation, 300) or None,
    }
