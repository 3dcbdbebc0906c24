"""`attestd check`: evaluate recorded runs with no test code."""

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

from attestd.bulk.checker import Order, ThisMachine
from attestd.bulk.chunks import Chunk, Digest, Job
from attestd.bulk.ordering import Workers, WorkersFailed, check_in_order
from attestd.bulk.reporting import report_path
from attestd.bulk.scores import WaitingScores
from attestd.bulk.suite import Suite, add_approved, read_suite
from attestd.bulk.table import FindingsTable, summary_lines
from attestd.bulk.tally import Tally
from attestd.cli.command import VerdictParser, exit_with, refuse_overwriting
from attestd.cli.format_options import add_format_options
from attestd.extras import install_extra
from attestd.files import FileProblem, remove_old
from attestd.gate.report_writer import is_report
from attestd.patterns import Regex
from attestd.results.keeping import room_under
from attestd.results.recorded_report import RecordedReport
from attestd.settings import Settings, SettingsError
from attestd.traces.inputs import files_named, read_records
from attestd.traces.records import Record
from attestd.wire.display import printable
from attestd.worker.job import NoWorker

UNUSABLE = 3
# The first outcome that any run has decides.
_EXIT_CODES = {"unusable": UNUSABLE, "failed": 1, "not_evaluated": 2, "passed": 0}
# Windows allows no more, and the process that gathers the results could not keep up with them.
_MOST_JOBS = 61


def _parser() -> argparse.ArgumentParser:
    parser = VerdictParser(
        prog="attestd check",
        description="Evaluate recorded runs against a suite.",
        epilog="Exit: 0 passed, 1 something failed, 2 only unevaluated checks stand in the way, 3 unusable input.",
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a file of runs, a folder or a glob; - is stdin")
    add_format_options(parser)
    add("--suite", type=Path, metavar="FILE", help="YAML or JSON assertions; optional if the records carry their own")
    add("--approved", type=Path, metavar="PATH", help="also hold each run to its group's specs from `attestd approve`")
    add("--error-pattern", metavar="REGEX", help="a transcript's tool result that matches is a failed call")
    add("--report", type=Path, metavar="FILE", help="write report-v2 here, with one test for each run")
    add("--json", action="store_true", help="print the report instead of the table")
    add("-v", "--verbose", action="store_true", help="also list passes, and expected, actual and a hint for the rest")
    where = parser.add_mutually_exclusive_group().add_argument
    where("-j", "--jobs", type=_count, default=1, metavar="N", help="check in N processes on this machine")
    where("--cluster", metavar="ADDRESS", help="check on the workers of this Dask scheduler")
    return parser


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_JOBS):
        raise argparse.ArgumentTypeError(f"must be a number from 1 to {_MOST_JOBS}")
    return int(text)


def main(arguments: list[str]) -> int:
    try:
        options = _parser().parse_intermixed_args(arguments)
    except SystemExit as ending:
        if ending.code:
            _remove_old_report(arguments)
        raise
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
            report.record(settings, "check", report_path(str(options.suite)) if options.suite else "")
            scores.save(settings)
        if saved:
            saved.result()
        if options.json:
            report.write(sys.stdout.buffer)
        return code


def _remove_old_report(arguments: list[str]) -> None:
    """After a usage error. The word after --report may have been meant as an input, so only a report is removed."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report", type=Path, nargs="?", action="append", default=[])
    for path in parser.parse_known_args(arguments)[0].report:
        with suppress(OSError, FileProblem):
            if path and path.is_file() and is_report(path):
                remove_old(path)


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
        # A cluster's workers do not know this machine's secrets, and so could not take them out of a trace.
        if not settings.no_recording and options.cluster is None:
            self.job.room = room_under(settings, report.room)
        self._bytes_read: dict[str, int] = {}
        size = None
        with suppress(OSError):
            size = sum(map(os.path.getsize, options.files))
        # disable=None shows it on a terminal only.
        self.progress = tqdm(total=size, unit="B", unit_scale=True, leave=False, disable=None, delay=0.2)

    def add(self, chunk: Chunk, digest: Digest) -> None:
        self._tally.add(digest.tally)
        self._report.add_prepared(digest.report)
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

    def sum_up(self) -> int:
        """Completes the report, and returns the exit code."""
        analysis = self._report.extras["analysis"] = self._tally.analysis()
        soft = sum(tally.soft_fail for tally in analysis.assertions)
        self._report.budget_exceeded = too_soft = self._most_soft is not None and soft > self._most_soft
        if not self._options.json:
            print("\n" * self._table.started + "\n".join(summary_lines(analysis)))
        if too_soft:
            print(f"{soft} soft failures, and ATTEST_MAX_SOFT_FAILURES allows {self._most_soft}", file=sys.stderr)
        outcomes = {**analysis.runs, "failed": analysis.runs["failed"] or too_soft}
        return next(code for outcome, code in _EXIT_CODES.items() if outcomes[outcome])
