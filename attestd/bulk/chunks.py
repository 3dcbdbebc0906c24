"""The unit of work: some records in, and everything that the command keeps of them out.

Laying results out costs as much as checking them, so it is done here, where there are many processes.
"""

from time import perf_counter

import anyio
from msgspec import Struct
from msgspec.structs import replace

from attestd.bulk.checking import Checked, check_record
from attestd.bulk.reporting import as_tests
from attestd.bulk.scores import Scores, scores_of
from attestd.bulk.suite import Suite
from attestd.bulk.tally import Tally
from attestd.engine.session import Session
from attestd.results.recorded_report import Prepared, prepare
from attestd.traces.records import Record
from attestd.wire.rows import Usage


class Job(Struct):
    """What the command was asked for. It travels to workers, so it holds no secret."""

    suite: Suite
    wants_report: bool
    wants_stored: bool
    wants_traces: bool
    # The statuses of the rows that the table shows.
    shown: frozenset[str]


class Chunk(Struct):
    # Of its first record, counted from 1 over all the files.
    number: int
    records: list[Record]
    # How the report names each file, which a worker in another folder cannot know.
    paths: dict[str, str]


class Digest(Struct):
    # The unusable records, and the runs that have rows to show, with only those rows.
    notable: list[Checked]
    tally: Tally
    report: Prepared
    scores: Scores
    # One for each run that asked anything of a model.
    usages: list[Usage]
    simulated: bool
    seconds: float


class Checker:
    def __init__(self, session: Session, job: Job) -> None:
        self._session = session
        self._job = job
        self._lanes = anyio.Semaphore(_runs_at_once(session), fast_acquire=True)

    async def check(self, chunk: Chunk) -> Digest:
        started, job = perf_counter(), self._job
        waiting = iter(enumerate(chunk.records))
        done: dict[int, Checked] = {}

        async def take_a_lane() -> None:
            # Only a model call gives way, so without one the first lane does all the work.
            async with self._lanes:
                for position, record in waiting:
                    done[position] = await check_record(self._session, job.suite, record, job.wants_traces)

        async with anyio.create_task_group() as lanes:
            for _ in range(min(_runs_at_once(self._session), len(chunk.records))):
                lanes.start_soon(take_a_lane)
        runs = [done[position] for position in range(len(done))]
        return Digest(
            self._notable(runs),
            Tally.of(runs),
            prepare(*as_tests(runs, chunk.number, chunk.paths), job.wants_report, job.wants_stored),
            scores_of(runs),
            [run.usage for run in runs if run.usage and (run.usage.model_calls or run.usage.budget_refused)],
            self._session.settings.simulation,
            perf_counter() - started,
        )

    def _notable(self, runs: list[Checked]) -> list[Checked]:
        shown = self._job.shown
        return [
            replace(run, rows=rows, trace=None)
            for run in runs
            if (rows := [row for row in run.rows if row.status in shown]) or run.problem is not None
        ]


def _runs_at_once(session: Session) -> int:
    """Under a rate limit, few enough that waiting for a turn takes seconds and not a run's whole deadline."""
    settings = session.settings
    per_minute = [rate for name, rate in settings.rate_limits.items() if not name.endswith("_burst")]
    return min([settings.eval_concurrency, *(max(rate // 30, 1) for rate in per_minute)])
