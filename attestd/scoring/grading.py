"""Turns a measurement into a status, against a fixed threshold or the bar that the assertion's history sets."""

from attestd.scoring.drift import Baseline
from attestd.scoring.measures import Measurement
from attestd.scoring.specs import DEFAULT_THRESHOLD, DIGITS, ScoredSpec
from attestd.wire.rows import POOR_KAPPA, FailureClass, JudgeAgreement, Row

# A miss by no more than this could be chance.
_NEAR_MISS = 0.05

_ACTIONS: dict[FailureClass, str] = {
    "missing_trace_data": "History could not be read, so the fixed threshold decided. Run `attestd doctor`.",
    "flaky_judge": "The judge's runs disagree. Make the criteria more exact, or use a stronger judge model.",
    "bad_rubric": "This judge agrees poorly with your labels. Change its rubric, model or threshold.",
    "stochastic_variance": "This miss may be chance. Run several trials before you change the agent.",
    "broken_code": "Read the explanation, and correct the agent's prompt or tools.",
}


def grade(row: Row, spec: ScoredSpec, measured: Measurement, baseline: Baseline | None, negated: bool = False) -> None:
    """Fills in a row that starts as a pass. `baseline` is None if the threshold is fixed or history is unreadable."""
    score = measured.score
    if spec.threshold != "dynamic":
        bar, row.threshold_source = spec.threshold, "static"
    elif baseline is None:
        bar, row.threshold_source = DEFAULT_THRESHOLD, "dynamic_unavailable"
        row.explanation = f"[dynamic_unavailable: history cannot be read, so {bar:g} decides] {row.explanation}"
    else:
        bar, row.threshold_source = baseline.bar(DEFAULT_THRESHOLD), "dynamic"
    row.threshold, row.judge_metadata = bar, measured.judge_metadata
    row.expected = f"{'score' if measured.judge_metadata else 'similarity'} {'<' if negated else '>='} {bar:g}"
    if (score < bar and not measured.broken) if negated else score >= bar:
        return
    row.status = "soft_fail" if spec.soft and not measured.broken else "hard_fail"
    if baseline and baseline.active:
        row.explanation = (
            f"dynamic threshold: {score:g} is below {bar:g}, the bar set by {baseline.count} earlier scores "
            f"(mean {baseline.mean:.3g}, deviation {baseline.stddev:.2g}); {row.explanation}"
        )
        if row.status == "hard_fail":
            row.drift = baseline.report(row.assertion_id, score, DEFAULT_THRESHOLD)
    row.failure_class = _failure_class(row, bar)
    row.suggested_action = _ACTIONS[row.failure_class]


def add_calibration(row: Row, found: JudgeAgreement | None) -> None:
    """To a graded row with its own metadata. It can change why the row is said to fail, and never its status."""
    assert row.judge_metadata
    row.judge_metadata.calibration = found
    # Labels of one kind give a kappa of 0 whatever the judge does.
    is_poor = found and 0 < found.fail_labels < found.label_count and found.cohen_kappa < POOR_KAPPA
    if is_poor and row.failure_class in ("stochastic_variance", "broken_code"):
        row.failure_class, row.suggested_action = "bad_rubric", _ACTIONS["bad_rubric"]


def _failure_class(row: Row, bar: float) -> FailureClass:
    if row.threshold_source == "dynamic_unavailable":
        return "missing_trace_data"
    if row.judge_metadata and row.judge_metadata.high_variance:
        return "flaky_judge"
    if row.status == "soft_fail" or round(abs(bar - row.score), DIGITS) <= _NEAR_MISS:
        return "stochastic_variance"
    return "broken_code"
