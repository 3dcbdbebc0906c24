"""The bar that an assertion's own history sets for its next score."""

from collections.abc import Sequence
from statistics import fmean, pstdev

from attestd.scoring.specs import DIGITS
from attestd.store.history import History
from attestd.wire.rows import DriftReport

BASELINE_SCORES = 50
# With fewer scores, only the static threshold applies.
MIN_BASELINE_SCORES = 10
# Without a floor, a run of identical scores would make any dip a failure.
_MIN_STDDEV = 0.02


class Baseline:
    def __init__(self, scores: Sequence[float]) -> None:
        self.count = len(scores)
        self.active = self.count >= MIN_BASELINE_SCORES
        self.mean = round(fmean(scores), DIGITS) if scores else 0.0
        self.stddev = pstdev(scores) if scores else 0.0

    def bar(self, static_threshold: float) -> float:
        if not self.active:
            return static_threshold
        return max(static_threshold, round(self.mean - 2 * max(self.stddev, _MIN_STDDEV), DIGITS))

    def report(self, assertion_id: str, score: float, static_threshold: float) -> DriftReport:
        drifted = self.active and score < self.bar(static_threshold)
        deviation = round(score - self.mean, DIGITS) if self.count else 0.0
        return DriftReport(
            assertion_id, self.mean, self.stddev, self.count, score, deviation, "drift_detected" if drifted else "ok"
        )


def latest_drift(history: History, owner: str, project: str, assertion_id: str, static_threshold: float) -> DriftReport:
    """The newest score against the baseline before it. Blocks on the store."""
    newest = history.newest(owner, project, assertion_id)
    scores = history.accepted_scores(owner, project, assertion_id, BASELINE_SCORES, before=newest) if newest else []
    return Baseline(scores).report(assertion_id, newest.score if newest else 0.0, static_threshold)
