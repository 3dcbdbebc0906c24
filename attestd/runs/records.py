"""What a client notes of a run, as JSON lines. A line is an array of the entries that share a test id."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from attestd.runs.cases import RecordedCase
from attestd.runs.trials import what_it_raised
from attestd.wire.messages import Charge, ReplayUse
from attestd.wire.rows import Row
from attestd.wire.trace import ABSENT


class RecordedBatch(Struct, omit_defaults=True, gc=False):
    rows: list[Row]
    # Only if the report is to embed it.
    trace: Raw = ABSENT
    # Any hash of the trace's input. A test's first one tells a second attempt from another case with the same id.
    input_hash: str | None = None
    # In place of `trace`, for a local store alone.
    local_trace: Raw = ABSENT


class RecordedTrial(Struct, omit_defaults=True, gc=False):
    batches: list[RecordedBatch] = []
    error: str | None = None


class RecordedTrials(Struct, omit_defaults=True, gc=False):
    trials: list[RecordedTrial] = []
    # As `judge_trials` gave it.
    summary: list[str] = []


class Attempt(Struct, omit_defaults=True, gc=False):
    """What a test evaluated in its last attempt."""

    batches: list[RecordedBatch] = []
    trial_runs: list[RecordedTrials] = []
    # For the summary, if the user asked for them.
    diagnostics: list[str] = []
    replays: list[ReplayUse] = []


class RunnerTest(Struct, omit_defaults=True, gc=False):
    test_id: str
    name: str
    file: str
    line: int
    outcome: Literal["passed", "failed", "skipped"]
    duration_ms: int | None = None
    # Why it failed, in the runner's words. Not for a failure that is only Attest's verdict on its checks.
    message: str | None = None


class RunEntry(Struct, omit_defaults=True, gc=False):
    """A test, or charges alone."""

    test: RunnerTest | None = None
    attempt: Attempt = field(default_factory=Attempt)
    # Whether its result is stored even without rows, as for a test that broke before it could evaluate.
    uses_attest: bool = False
    # Of every attempt, since each one spent money.
    charges: list[Charge] = []
    case: RecordedCase | None = None


read_lines = Decoder(list[RunEntry]).decode_lines


def batches_of(attempt: Attempt) -> Iterator[tuple[RecordedBatch, int | None]]:
    """Each batch as it is reported, with the number of its trial."""
    for batch in attempt.batches:
        yield batch, None
    for run in attempt.trial_runs:
        known = {row.assertion_id: row for trial in run.trials for batch in trial.batches for row in batch.rows}
        for number, trial in enumerate(run.trials, 1):
            for batch in trial.batches if trial.error is None else [_blamed(trial, number, known)]:
                yield batch, number


def _blamed(trial: RecordedTrial, number: int, known: dict[str, Row]) -> RecordedBatch:
    """A trial that raised fails every assertion of its test, so that a crash cannot improve a pass rate."""
    rows = {
        name: Row(
            assertion_id=name,
            status="hard_fail",
            score=0.0,
            explanation=what_it_raised(number, trial.error or ""),
            cost=0.0,
            duration_ms=0,
            type=row.type,
            layer=row.layer,
            label=row.label,
            spec_hash=row.spec_hash,
            scope_id=row.scope_id,
            failure_class="broken_code",
        )
        for name, row in known.items()
    }
    for batch in trial.batches:  # what it spent before it raised stays in the report
        for row in batch.rows:
            rows[row.assertion_id].cost += row.cost
    return RecordedBatch(list(rows.values()), input_hash=trial.batches[0].input_hash if trial.batches else "")
