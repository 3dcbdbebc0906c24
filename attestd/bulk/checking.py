"""Checks one record, through the same pipeline as a request on the wire."""

from typing import Literal

from msgspec import Struct

from attestd.bulk.suite import Suite, suite_from
from attestd.engine.pipeline import evaluate_batch
from attestd.engine.session import Session
from attestd.traces.records import Record
from attestd.traces.runs import Run, read_run
from attestd.wire.display import clip
from attestd.wire.errors import Refusal
from attestd.wire.messages import Assertion, BatchParams
from attestd.wire.rows import Row, Usage
from attestd.wire.values import encode, payload

Outcome = Literal["passed", "failed", "not_evaluated", "unusable"]


class Checked(Struct, gc=False):
    """What became of one record. With a `problem`, it could not be evaluated at all."""

    file: str
    line: int
    name: str = ""
    problem: str | None = None
    rows: list[Row] = []
    usage: Usage | None = None
    budget_exceeded: bool = False
    group: str | None = None
    good: bool | None = None
    # The trace's JSON, if it is to be kept.
    trace: bytes | None = None

    @property
    def outcome(self) -> Outcome:
        statuses = {row.status for row in self.rows}
        if self.problem is not None:
            return "unusable"
        return "failed" if "hard_fail" in statuses else "not_evaluated" if "not_evaluated" in statuses else "passed"


async def check_record(session: Session, suite: Suite, record: Record, keep_trace: bool) -> Checked:
    if record.problem is not None:
        return Checked(record.file, record.line, problem=record.problem)
    try:
        run = read_run(record, suite.error_pattern)
        assertions = _assertions(suite, run)
    except (ValueError, Refusal) as error:
        return Checked(record.file, record.line, problem=clip(str(error)))
    name = clip(run.name, 200)
    try:
        result = await evaluate_batch(session, BatchParams(run.trace, assertions))
    except Refusal as refusal:
        return Checked(record.file, record.line, name, clip(str(refusal)))
    return Checked(
        record.file,
        record.line,
        name,
        rows=result.results,
        usage=result.usage,
        budget_exceeded=result.budget_exceeded,
        group=run.group,
        good=run.good,
        trace=encode(run.trace) if keep_trace else None,
    )


def _assertions(suite: Suite, run: Run) -> list[Assertion]:
    own = payload(run.assertions)
    assertions = suite.assertions + (suite_from({"assertions": own}, "own-").assertions if own else [])
    if not assertions:
        raise ValueError("nothing to check: the record has no assertions of its own, and there is no --suite")
    return assertions
