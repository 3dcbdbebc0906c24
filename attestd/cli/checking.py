"""What `attestd check` does with its options."""

import argparse
import os
import secrets
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from attestd import log
from attestd.bulk.checker import Order, ThisMachine
from attestd.bulk.chunks import Chunk, Digest, Job
from attestd.bulk.ordering import Workers, WorkersFailed, check_in_order
from attestd.bulk.reporting import report_path
from attestd.bulk.scores import WaitingScores
from attestd.bulk.suite import Suite, add_approved, read_suite
from attestd.bulk.table import FindingsTable, summary_lines
from attestd.bulk.tally import Tally
from attestd.cli.command import exit_with, refuse_overwriting
from attestd.cli.services import open_service
from attestd.extras import install_extra
from attestd.files import FileProblem, remove_old
from attestd.patterns import Regex
from attestd.results.keeping import room_under
from attestd.results.origin import origin_of
from attestd.results.recorded_report import RecordedReport
from attestd.results.status import Refused
from attestd.results.upload import Upload
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
from attestd.store.spool import Spool
from attestd.traces.inputs import files_named, read_records
from attestd.traces.records import Record
from attestd.wire.display import counted, printable
from attestd.wire.variables import socket_in
from attestd.worker.job import NoWorker

UNUSABLE = 3
# The first outcome that any run has decides.
_EXIT_CODES = {"unusable": UNUSABLE, "failed": 1, "not_evaluated": 2, "passed": 0}


def check(options: argparse.Namespace) -> int:
    with (
        exit_with(UNUSABLE, FileProblem, SettingsError, WorkersFailed, NoWorker),
        RecordedReport() as report,
        WaitingScores() as scores,
    ):
        try:
            options.files = files_named(options.files, options.suite)
        finally:  # an old report must not outlive a command that fails
            if options.report:
                refuse_overwriting(options.report, [*options.files, options.suite, options.approved], UNUSABLE)
                remove_old(options.report)
        _check_paths(options)
        suite = _suite(options)
        settings = Settings.from_environment(os.environ)
        output = _Output(options, suite, report, settings)
        if not settings.run_id and options.cluster is not None:
            # Processes share a cap only as a run.
            settings = settings.model_copy(update={"run_id": secrets.token_hex(6)})
        with closing(_workers(options, settings, output.job)) as workers, output.progress:
            for chunk, digest in check_in_order(workers, _records(options), 2 * settings.eval_concurrency):
                output.add(chunk, digest)
                scores.add(digest.scores)
        code = output.sum_up()
        with ThreadPoolExecutor(1) as aside:  # the workers are done, so both have a core
            saved = options.report and aside.submit(report.save, options.report)
            output.store(settings)
            scores.save(settings)
        if saved:
            saved.result()
        if options.json:
            report.write(sys.stdout.buffer)
        return code


def _workers(options: argparse.Namespace, settings: Settings, job: Job) -> Workers:
    if options.cluster is not None:
        if not find_spec("distributed"):
            raise WorkersFailed(f"--cluster needs Dask; {install_extra('cluster')}")
        from attestd.bulk.cluster import Cluster

        return Cluster(Order.of(job, settings), settings, options.cluster)
    return ThisMachine(settings, job, options.jobs)


def _check_paths(options: argparse.Namespace) -> None:
    for path in (Path(name) for name in options.files if name != "-"):
        if path.suffix.lower() in (".yaml", ".yml"):
            raise FileProblem(f"{path}: runs are JSON; if this is the suite, write --suite before it")


def _suite(options: argparse.Namespace) -> Suite:
    suite = read_suite(options.suite) if options.suite else Suite()
    if options.approved:
        add_approved(suite, options.approved)
    if options.error_pattern:
        with exit_with(UNUSABLE, ValueError, about="--error-pattern"):
            suite.error_pattern = Regex(options.error_pattern).source
    return suite


def _records(options: argparse.Namespace) -> Iterator[Record]:
    for name in options.files:
        record = None
        for record in read_records(name, options.format, options.at):
            yield record
        if record is None:
            yield Record(name, 1, problem="the file holds no runs")


class _Output:
    """Everything that the user sees, from the progress bar to the exit code."""

    def __init__(self, options: argparse.Namespace, suite: Suite, report: RecordedReport, settings: Settings):
        ids = [assertion.assertion_id for assertion in suite.assertions]
        self._options = options
        self._report = report
        self._most_soft = settings.max_soft_failures
        self._table = FindingsTable(ids, options.verbose)
        self._tally = Tally(ids)
        shown = frozenset() if options.json else self._table.statuses
        wants_report = bool(options.report or options.json)
        self.job = Job(suite, wants_report, not settings.no_recording, settings.report_traces, shown)
        # From a cluster, traces would have to come back over the network.
        if not settings.no_recording and options.cluster is None:
            # The runs stay in the user's files, so the store gets fewer of them than from a test run.
            report.room.failing //= 4
            report.room.passing //= 4
            self.job.room = room_under(settings, report.room)
        self._for_daemon = Spool()
        self._bytes_read: dict[str, int] = {}
        size = None
        with suppress(OSError):
            size = sum(map(os.path.getsize, options.files))
        # disable=None shows it on a terminal only.
        self.progress = tqdm(total=size, unit="B", unit_scale=True, leave=False, disable=None, delay=0.2)

    def add(self, chunk: Chunk, digest: Digest) -> None:
        self._tally.add(digest.tally)
        self._report.add_prepared(digest.report)
        if socket_in(os.environ) and digest.report.for_store:
            self._for_daemon.append_part(digest.report.for_store)
        self._report.usage = sum(digest.usages, self._report.usage)
        self._report.simulated |= digest.simulated
        if lines := [line for checked in digest.notable for line in self._table.lines(checked)]:
            self.progress.write("\n".join(lines))
        for checked in digest.notable:
            if checked.problem is not None:
                self.progress.write(printable(f"{checked.file}:{checked.line}: {checked.problem}"), file=sys.stderr)
        for file, offset in {record.file: record.offset for record in chunk.records if record.offset}.items():
            self.progress.update(offset - self._bytes_read.get(file, 0))
            self._bytes_read[file] = offset

    def store(self, settings: Settings) -> None:
        """Where `attestd results` will look for them. A fault is only logged."""
        report, suite = self._report, report_path(str(self._options.suite)) if self._options.suite else ""
        if settings.no_recording or not socket_in(os.environ):
            report.record(settings, "check", suite)
            return
        try:
            with self._for_daemon as spool, open_service(Upload) as upload:
                if spool.fault:
                    raise StoreError(spool.fault)
                parts = 0
                for part in spool.parts():
                    upload.add(part)
                    parts += 1
                run_id, origin = settings.run_id or secrets.token_hex(6), origin_of(settings, suite)
                upload.save(parts, run_id, origin, report.timestamp, report.simulated, report.budget_exceeded)
        except (StoreError, Refused) as fault:
            log.warn("the results were not stored", cause=str(fault))

    def sum_up(self) -> int:
        """Completes the report, and returns the exit code."""
        analysis = self._report.extras["analysis"] = self._tally.analysis()
        soft = sum(tally.soft_fail for tally in analysis.assertions)
        self._report.budget_exceeded = too_soft = self._most_soft is not None and soft > self._most_soft
        if not self._options.json:
            print("\n" * self._table.started + "\n".join(summary_lines(analysis)))
        if too_soft:
            print(
                f"{counted(soft, 'soft failure')}, and ATTEST_MAX_SOFT_FAILURES allows {self._most_soft}",
                file=sys.stderr,
            )
        outcomes = {**analysis.runs, "failed": analysis.runs["failed"] or too_soft}
        return next(code for outcome, code in _EXIT_CODES.items() if outcomes[outcome])
