"""What a client notes of a test that is one case of a file, and the summary of each set of cases."""

from typing import Literal

from msgspec import Struct

from attestd.gate.pass_rate import CaseCounts, judge_cases
from attestd.wire.display import excerpt, printable
from attestd.wire.messages import Fraction
from attestd.wire.report import CaseRow

Outcome = Literal["passed", "failed", "skipped"]

_MOST_CASES_SHOWN = 50
_MOST_LINES_OF_FAILURE = 5


class RecordedCase(Struct, omit_defaults=True, gc=False):
    # The test's id without the case's.
    set: str
    id: str
    min_pass_rate: Fraction | None = None
    # How many of the set were chosen to run.
    total: int = 0
    # It failed, but its set met the minimum, so it fails neither the run nor the gate.
    tolerated: bool = False
    # Why it failed or was skipped.
    message: str = ""

    def row(self, test_id: str, outcome: Outcome) -> CaseRow:
        return CaseRow(test_id, self.set, self.id, outcome, self.min_pass_rate, self.total, self.tolerated)


class SetSummary(Struct):
    counts: CaseCounts
    # The lines of each case that did not pass, and that the runner may not have shown as failed.
    unseen: list[list[str]] = []

    def note(self, case: RecordedCase, outcome: Outcome) -> None:
        setattr(self.counts, outcome, getattr(self.counts, outcome) + 1)
        if outcome == "skipped" or (outcome == "failed" and case.min_pass_rate is not None):
            reasons = [line for line in case.message.split("\n") if line.strip()][:_MOST_LINES_OF_FAILURE]
            self.unseen.append([f"  {outcome}: {excerpt(case.id)}", *(f"    {excerpt(line)}" for line in reasons)])

    def add(self, other: "SetSummary") -> None:
        self.counts.passed += other.counts.passed
        self.counts.failed += other.counts.failed
        self.counts.skipped += other.counts.skipped
        self.unseen += other.unseen

    def lines(self, name: str) -> list[str]:
        shown, left_out = sorted(self.unseen)[:_MOST_CASES_SHOWN], len(self.unseen) - _MOST_CASES_SHOWN
        title = printable(f"{name}: {judge_cases(self.counts).message}")
        return [title, *(line for case in shown for line in case), *[f"  ... and {left_out} more"] * (left_out > 0)]


def summary_of(case: RecordedCase, sets: dict[str, SetSummary]) -> SetSummary:
    return sets.setdefault(case.set, SetSummary(CaseCounts(case.min_pass_rate, total=case.total)))
