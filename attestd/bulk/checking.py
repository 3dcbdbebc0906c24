"""Checks one record, in a worker, by the same functions as a request on the wire."""

from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from attestd.approval.groups import assertions_of
from attestd.bulk.suite import Suite, suite_from
from attestd.core import Question
from attestd.core.agent_facts import agent_facts
from attestd.engine.preparing import run_checks
from attestd.traces.formats.form import Run
from attestd.traces.records import Record
from attestd.traces.runs import read_run
from attestd.traffic.quotations import clean_rows
from attestd.wire.display import clip
from attestd.wire.errors import Refusal
from attestd.wire.messages import Assertion, BatchParams
from attestd.wire.repair import mask, may_be_repaired
from attestd.wire.rows import AgentFacts, Row, Usage
from attestd.wire.values import encode, payload
from attestd.worker.steps import guard

Outcome = Literal["passed", "failed", "not_evaluated", "unusable"]


class Checked(Struct, gc=False):
    """What became of one record. With a `problem`, it could not be evaluated at all."""

    file: str
    line: int
    name: str = ""
    problem: str | None = None
    rows: list[Row] = []
    usage: Usage | None = None
    group: str | None = None
    good: bool | None = None
    # The trace's JSON, if it is to be kept.
    trace: bytes | None = None
    # For the rows that still wait for a model.
    questions: list[Question] = []
    # Which case it is, by which the gate compares it with itself, and a hash of the record's text.
    case: str | None = None
    digest: str | None = None
    agent: AgentFacts | None = None

    @property
    def outcome(self) -> Outcome:
        statuses = {row.status for row in self.rows}
        if self.problem is not None:
            return "unusable"
        return "failed" if "hard_fail" in statuses else "not_evaluated" if "not_evaluated" in statuses else "passed"


class _Written(Struct):
    assertions: list[dict[str, Any]]


def check_record(suite: Suite, record: Record, keep_trace: bool) -> Checked:
    def unusable(problem: object, name: str = "") -> Checked:
        return Checked(record.file, record.line, name, clip(str(problem)), digest=short_hash(record.text))

    def read(record: Record) -> tuple[Run, list[Assertion]] | Checked:
        try:
            run = read_run(record, suite.error_pattern)
            return run, assertions_for(suite, run, record)
        except (ValueError, Refusal) as error:
            return unusable(error)

    if record.problem is not None:
        return unusable(record.problem)
    [found] = guard(read, [record], lambda _, cause: unusable(f"the record cannot be read: {cause}"))
    if isinstance(found, Checked):
        return found
    run, assertions = found
    name = clip(run.name, 200)
    try:
        _, rows, questions = run_checks(batch := BatchParams(run.trace, assertions))
        clean_rows(batch.trace, rows, questions)
        case, agent = _case(run), agent_facts(run.trace)
    except Refusal as refusal:
        return unusable(refusal, name)
    trace = encode(run.trace) if keep_trace else None
    return Checked(
        record.file,
        record.line,
        name,
        rows=rows,
        group=run.group,
        good=run.good,
        trace=trace,
        questions=questions,
        case=case,
        digest=short_hash(record.text),
        agent=agent,
    )


def _case(run: Run) -> str:
    """The record's `id`, or else what the agent was asked. A trace's id would not do: most are new in every run."""
    return clip(run.id, 200) if run.id else f"input:{short_hash(encode(payload(run.trace.input)))}"


def short_hash(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def assertions_for(suite: Suite, run: Run, record: Record) -> list[Assertion]:
    assertions = suite.assertions + _own_assertions(run, record)
    if suite.approved is not None:
        assertions += assertions_of(run, suite.approved)
    if not assertions:
        raise ValueError(
            "nothing to check: the record has no assertions of its own, and there is no --suite or --approved"
        )
    return assertions


def _own_assertions(run: Run, record: Record) -> list[Assertion]:
    if not (written := payload(run.assertions)):
        return []
    own = suite_from({"assertions": written}, "own-").assertions
    if may_be_repaired(bytes(run.assertions)) and (masked := mask(record.text)) != record.text:
        twins = msgspec.json.decode(masked, type=_Written).assertions
        for assertion, repaired, twin in zip(own, written, twins, strict=True):
            # Repairing a spec would change what it asks, so it stays unreadable and gets a spec_error.
            if repaired["spec"] != twin["spec"]:
                assertion.spec = Raw(b"NaN")
    return own
