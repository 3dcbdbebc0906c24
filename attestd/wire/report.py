"""The report-v2 format. What a verdict rests on is required; the other members may be absent."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, field

from attestd.wire.rows import LARGEST, Amount, Row, Totals, Usage

Count = Annotated[int, Meta(ge=0, le=LARGEST)]
Score = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
AssertionId = Annotated[str, Meta(min_length=1)]


class LenientRow(Row):
    """A Row as it is decoded from a report, where other writers omit members and use words that we do not know.

    `parse_report` then settles `status` and `reason`. Everything after it takes the row as a Row.
    """

    assertion_id: AssertionId
    status: str  # type: ignore[assignment]
    score: Score | None = None  # type: ignore[assignment]
    explanation: str | None = None  # type: ignore[assignment]
    cost: Amount = 0.0
    duration_ms: Count = 0
    layer: Annotated[int, Meta(ge=0, le=8)] | None = None
    threshold_source: str | None = None  # type: ignore[assignment]
    reason: str | None = None  # type: ignore[assignment]
    failure_class: str | None = None  # type: ignore[assignment]
    judge_metadata: dict[str, Any] | None = None  # type: ignore[assignment]
    drift: dict[str, Any] | None = None  # type: ignore[assignment]
    line: Count | None = None


class TestReplay(Struct, omit_defaults=True, gc=False):
    fixtures: tuple[str, ...] = ()
    mode: str | None = None
    replayed: Count = 0
    live: Count = 0
    misses: Count = 0
    miss: str | None = None


class CaseRow(Struct, omit_defaults=True, gc=False):
    """A test that is one case of a file."""

    test_id: str
    # The test's id without the case's.
    set: str
    id: str
    outcome: Literal["passed", "failed", "skipped"]
    min_pass_rate: Annotated[float, Meta(ge=0, le=1)] | None = None
    # How many of the set were chosen to run.
    total: Count = 0
    # It failed, but its set met the minimum.
    tolerated: bool = False


class TestRow(Struct, omit_defaults=True, gc=False):
    """Once read, `outcome` is passed, failed or skipped."""

    outcome: str
    test_id: str = ""
    name: str = ""
    file: str = ""
    line: Count = 0
    assertion_ids: tuple[str, ...] = ()
    not_evaluated_reasons: tuple[str, ...] = ()
    duration_ms: Count | None = None
    trials: Count | None = None
    replay: TestReplay | None = None
    # The format allows no further members here, so a file has these two in `cases` and `runner_messages`.
    case: CaseRow | None = None
    # Redacted. It is set only if the test failed for a cause other than its checks, such as an exception.
    message: str | None = None


class RunnerMessage(Struct, gc=False):
    test_id: str
    message: str


class ReplayTotals(Totals, gc=False):
    replayed: Count = 0
    live: Count = 0
    misses: Count = 0
    live_cost_usd: Amount = 0.0
    unpriced_live_calls: Count = 0

    def as_line(self) -> str:
        unpriced = f" (+{self.unpriced_live_calls} unpriced)" if self.unpriced_live_calls else ""
        misses = f" · {self.misses} replay misses" if self.misses else ""
        return f"{self.replayed} replayed · {self.live} live model calls · ${self.live_cost_usd:.2f}{unpriced}{misses}"


class Summary(Struct):
    """No rule reads the row counts. They only show whether rows were lost."""

    total: Count = 0
    passed: Count = 0
    soft_fail: Count = 0
    hard_fail: Count = 0
    not_evaluated: Count = 0
    usage: Usage | None = None
    replay: ReplayTotals | None = None


class Report(Struct):
    report_version: int
    results: list[LenientRow]
    tests: list[TestRow]
    timestamp: str | None = None
    id_scheme: Literal[1, 2] = 1
    effect_world_excluded: bool = False
    budget_exceeded: bool = False
    simulated: bool = False
    summary: Summary = field(default_factory=Summary)
    tests_collected: Count = 0
    total_cost: Amount = 0.0
    total_duration_ms: Count = 0
    # `parse_report` moves these two to their tests.
    cases: list[CaseRow] = []
    runner_messages: list[RunnerMessage] = []
    # Each trace's JSON, by the key in its rows' `trace_id`.
    traces: dict[str, Raw] = {}
