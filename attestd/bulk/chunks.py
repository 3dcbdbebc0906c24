"""The unit of work: some records in, and everything that the command keeps of them out.

Laying results out costs as much as checking them, so it is done here, where there are many processes.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from attestd.bulk.checking import Checked, check_record
from attestd.bulk.reporting import as_tests
from attestd.bulk.scores import Scores, scores_of
from attestd.bulk.suite import Suite
from attestd.bulk.tally import Tally
from attestd.results.keeping import Redaction, Unasked
from attestd.results.recorded_report import Prepared, prepare
from attestd.traces.records import Record
from attestd.wire.rows import Usage
from attestd.wire.trace_room import Room


class Job(Struct):
    """What the command was asked for. It travels to workers, so it holds no secret."""

    suite: Suite
    wants_report: bool
    wants_stored: bool
    wants_traces: bool
    # The statuses of the rows that the table shows.
    shown: frozenset[str]
    # What the store has left for traces that were not asked for.
    room: Room = field(default_factory=lambda: Room(0, 0))


class Chunk(Struct):
    # Of its first record, counted from 1 over all the files.
    number: int
    records: list[Record]
    # How the report names each file, which a worker in another folder cannot know.
    paths: dict[str, str]
    # For a cluster: those of the command's secrets that these records hold anyway.
    secrets: list[str] = []


class Digest(Struct):
    # The unusable records, and the runs that have rows to show, with only those rows.
    notable: list[Checked]
    tally: Tally
    report: Prepared
    scores: Scores
    # One for each run that asked anything of a model.
    usages: list[Usage]
    simulated: bool
    # How long the chunk took, without its wait for a worker.
    seconds: float = 0.0


def check_chunk(job: Job, chunk: Chunk, simulated: bool) -> Digest | list[Checked]:
    """Runs in a worker. Returns the runs themselves if some of them have questions for a model."""
    keep_traces = job.wants_traces or job.room.is_left(passed=True) or job.room.is_left(passed=False)
    runs = [check_record(job.suite, record, keep_traces) for record in chunk.records]
    return runs if any(run.questions for run in runs) else digest_of(job, chunk, runs, simulated)


def digest_of(job: Job, chunk: Chunk, runs: list[Checked], simulated: bool) -> Digest:
    _take_secrets_out(job, runs, redaction := Redaction(chunk.secrets))
    notable = [
        replace(run, rows=rows, trace=None)
        for run in runs
        if (rows := [row for row in run.rows if row.status in job.shown]) or run.problem is not None
    ]
    tests, traces = as_tests(runs, chunk.number, chunk.paths)
    asked, unasked = (traces, {}) if job.wants_traces else ({}, traces)
    return Digest(
        notable,
        Tally.of(runs),
        prepare(tests, asked, job.wants_report, job.wants_stored, Unasked(unasked, job.room, redaction.known)),
        scores_of(runs),
        [run.usage for run in runs if run.usage and (run.usage.model_calls or run.usage.budget_refused)],
        simulated,
    )


def _take_secrets_out(job: Job, runs: list[Checked], redaction: Redaction) -> None:
    """Of what is printed or reported. What is only stored loses them on its way to the store."""
    for run in runs:
        if run.trace and job.wants_traces and job.wants_report:
            run.trace = redaction.trace(run.name, run.trace)
        if job.wants_report or any(row.status in job.shown for row in run.rows):
            run.rows = redaction.rows(run.rows)
            run.name, run.case = redaction.name(run.name), run.case and redaction.name(run.case)
            run.group = run.group and redaction.name(run.group)
        run.problem = run.problem and redaction.text(run.problem)
