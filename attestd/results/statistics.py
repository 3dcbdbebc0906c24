"""Figures about runs. They count stored statuses, reviews included, and never look at a metric."""

from math import floor

from msgspec import Struct
from msgspec.structs import asdict

from attestd.results.reviews import iso_time
from attestd.store.result_runs import Counts, Run
from attestd.wire.display import counted


class Statistics(Struct):
    total: int
    passed: int
    failed: int
    errors: int
    # Of the results that passed or failed, in percent. 0 when there are none.
    pass_rate: float
    reviewed_tests: int
    corrected_tests: int

    @property
    def rate_text(self) -> str:
        """Rounded down, so that only a run without failures shows 100%. Beside errors, it says of how many."""
        decided = self.passed + self.failed
        if not decided:
            return "n/a"
        return f"{floor(1000 * self.passed / decided) / 10:g}%" + f" ({decided:,} of {self.total:,} decided)" * bool(
            self.errors
        )

    @property
    def line(self) -> str:
        counts = f"{self.passed:,} passed, {self.failed:,} failed, {counted(self.errors, 'error')}"
        reviews = f"; {self.reviewed_tests:,} reviewed, {self.corrected_tests:,} corrected" * bool(self.reviewed_tests)
        return f"{counts}; pass rate {self.rate_text}{reviews}"


class RunSummary(Statistics):
    test_run_id: str
    # The run's place in the page's addresses.
    number: int
    # Completed without errors, Failed with nothing else, and otherwise Partial.
    state: str
    source: str
    created_at: str
    cost_usd: float
    simulated: bool
    budget_exceeded: bool
    # These are empty where they are not known.
    project: str
    suite: str
    branch: str
    commit: str

    @property
    def title(self) -> str:
        """Such as `shop · main · 1a2b3c4`, or else its id."""
        parts = (self.project.rpartition("/")[2], self.branch, self.commit[:7])
        return " · ".join(filter(None, parts)) or self.test_run_id

    @property
    def caveats(self) -> list[str]:
        return ["simulated"] * self.simulated + ["budget exceeded"] * self.budget_exceeded


def statistics_of(counts: Counts) -> Statistics:
    decided = counts.passed + counts.failed
    rate = round(100 * counts.passed / decided, 2) if decided else 0.0
    total = decided + counts.errors
    return Statistics(total, counts.passed, counts.failed, counts.errors, rate, counts.reviewed, counts.corrected)


def summary_of(run: Run) -> RunSummary:
    figures, facts = statistics_of(run.counts), run.facts
    return RunSummary(
        **asdict(figures),
        test_run_id=facts.run_id,
        number=run.seq,
        state="Failed" if figures.errors == figures.total else "Partial" if figures.errors else "Completed",
        source=facts.source,
        created_at=iso_time(facts.ran_at),
        cost_usd=facts.cost_usd,
        simulated=facts.simulated,
        budget_exceeded=facts.budget_exceeded,
        project=facts.project,
        suite=facts.suite,
        branch=facts.branch,
        commit=facts.commit_id,
    )
