"""How far a judge's scores agree with people's labels."""

from math import copysign, floor
from typing import NamedTuple

from attestd.store.calibrations import Counts, Judge
from attestd.wire.rows import JudgeAgreement, JudgeMetadata


class Confusion(NamedTuple):
    """The judge's verdicts, and whether people gave the same."""

    true_passes: float
    false_failures: float
    false_passes: float
    true_failures: float

    @property
    def good(self) -> float:
        return self.true_passes + self.false_failures

    @property
    def bad(self) -> float:
        return self.false_passes + self.true_failures

    @property
    def agreed(self) -> float:
        return self.true_passes + self.true_failures

    @property
    def kappa(self) -> float:
        """Cohen's. It is 0 where chance alone would give full agreement."""
        passed, failed = self.true_passes + self.false_passes, self.false_failures + self.true_failures
        room = self.good * failed + self.bad * passed
        return room and 2 * (self.true_passes * self.true_failures - self.false_failures * self.false_passes) / room


def confusion(counts: Counts, threshold: float) -> Confusion:
    cells = [0, 0, 0, 0]
    for score, good, bad in counts:
        failed = score < threshold
        cells[failed] += good
        cells[2 + failed] += bad
    return Confusion(*cells)


def roc_auc(counts: Counts) -> float:
    """The chance that a good run scores above a bad one, with ties as half. It is 0 unless there are both."""
    wins, all_good, lower_bad = 0.0, 0, 0
    for _, good, bad in counts:
        wins += good * (lower_bad + bad / 2)
        all_good += good
        lower_bad += bad
    return wins and wins / (all_good * lower_bad)


def rounded(figure: float) -> float:
    """To three places, with halves away from zero."""
    size = floor(abs(figure) * 1000 + 0.5) / 1000
    return size and copysign(size, figure)


def agreement_of(counts: Counts, threshold: float) -> JudgeAgreement:
    table = confusion(counts, threshold)
    total = sum(table)
    agreement, kappa, auc = map(rounded, (table.agreed / total, table.kappa, roc_auc(counts)))
    return JudgeAgreement(int(total), agreement, kappa, auc, int(table.bad))


def judge_of(found: JudgeMetadata) -> Judge:
    names = found.provider, found.model, found.rubric_name, found.rubric_version, found.criteria_hash
    return Judge(*(name or "" for name in (*names, found.conditions or "default")))
