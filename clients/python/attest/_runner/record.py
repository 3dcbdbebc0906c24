"""What a test, and a process, leave for the summary and the report. It travels as JSON text."""

from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import msgspec

from attest._proto.types import Usage

if TYPE_CHECKING:
    from attest._runner.tally import Tally


class Totals(msgspec.Struct):
    """Attempts that were rerun count too, since their money was spent."""

    usage: Usage = msgspec.field(default_factory=Usage)
    cost: float = 0.0
    simulated: bool = False
    budget_exceeded: bool = False

    def plus(self, other: "Totals") -> Self:
        return type(self)(
            self.usage + other.usage,
            self.cost + other.cost,
            self.simulated or other.simulated,
            self.budget_exceeded or other.budget_exceeded,
        )

    def as_text(self) -> str:
        return msgspec.json.encode(self).decode()


def sum_of_totals(texts: Iterable[str]) -> Totals:
    return reduce(Totals.plus, (msgspec.json.decode(text, type=Totals) for text in texts), Totals())


class Batch(msgspec.Struct, omit_defaults=True):
    # In report-v2's shape.
    rows: list[dict[str, Any]]
    trace_id: str
    # Only with ATTEST_REPORT_TRACES.
    trace: msgspec.Raw = msgspec.Raw()


class TestRecord(msgspec.Struct, omit_defaults=True):
    batches: list[Batch]
    soft_failures: int = 0
    trials: int | None = None
    trial_lines: list[str] = []
    diagnostics: list[str] = []


def record_of(tally: "Tally", with_diagnostics: bool) -> str:
    record = TestRecord([], trials=tally.trials_run, trial_lines=tally.trial_lines)
    for result, trace in tally.evaluations:
        batch = Batch([row.to_dict() for row in result.assertion_results], result.trace.trace_id)
        if trace is not None:
            batch.trace = msgspec.Raw(trace)
        record.batches.append(batch)
        record.soft_failures += len(result.soft_failures)
        if with_diagnostics and not result.passed:
            record.diagnostics.append(result.render_diagnostics())
    return msgspec.json.encode(record).decode()


def read_record(text: str) -> TestRecord:
    return msgspec.json.decode(text, type=TestRecord)
