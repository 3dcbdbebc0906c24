"""`attestd check`: evaluate recorded runs with no test code."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from tqdm import tqdm

from attestd.bulk.checking import Checked, check_record
from attestd.bulk.reporting import add_run
from attestd.bulk.suite import Suite, read_suite
from attestd.bulk.table import FindingsTable, summary_lines
from attestd.bulk.tally import Tally
from attestd.checks.text import Regex
from attestd.cli.command import CommandError, VerdictParser, exit_with
from attestd.engine.engine import Engine
from attestd.engine.session import Session
from attestd.files import FileProblem
from attestd.results.recorded_report import RecordedReport
from attestd.server import loop
from attestd.settings import Settings, SettingsError
from attestd.traces.records import Record, read_records
from attestd.wire.display import printable

UNUSABLE = 3
# The first outcome that any run has decides.
_EXIT_CODES = {"unusable": UNUSABLE, "failed": 1, "not_evaluated": 2, "passed": 0}


def _parser() -> argparse.ArgumentParser:
    parser = VerdictParser(
        prog="attestd check",
        description="Evaluate recorded runs against a suite.",
        epilog="Exit: 0 passed, 1 something failed, 2 only unevaluated checks stand in the way, 3 unusable input.",
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="JSON or JSON Lines with traces or chat transcripts; - is stdin")
    add("--suite", type=Path, help="YAML or JSON assertions; optional if the records carry their own")
    add("--error-pattern", metavar="REGEX", help="a transcript's tool result that matches is a failed call")
    add("--report", type=Path, metavar="FILE", help="write report-v2 here, with one test for each run")
    add("--json", action="store_true", help="print the report instead of the table")
    add("-v", "--verbose", action="store_true", help="also list passes, and expected, actual and a hint for the rest")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    wanted = bool(options.report or options.json)
    with exit_with(UNUSABLE, FileProblem, SettingsError), RecordedReport(wanted) as report:
        _check_paths(options)
        suite = _suite(options)
        settings = Settings.from_environment(os.environ)
        report.simulated = settings.simulation
        output = _Output(options, suite, report)
        with output.progress:
            loop.run(partial(_check_all, Engine(settings), suite, output))
        report.record(settings, "check")
        return output.finish()


def _check_paths(options: argparse.Namespace) -> None:
    for path in (Path(name) for name in options.files if name != "-"):
        if path.is_dir() or not path.exists():
            raise FileProblem(f"{path}: {'is a folder; name the files in it' if path.is_dir() else 'no such file'}")
    inputs = [*options.files, *filter(None, [options.suite])]
    if options.report and options.report.resolve() in {Path(name).resolve() for name in inputs}:
        raise FileProblem(f"{options.report}: the report would overwrite an input")


def _suite(options: argparse.Namespace) -> Suite:
    suite = read_suite(options.suite) if options.suite else Suite()
    if options.error_pattern:
        try:
            suite.error_pattern = Regex(options.error_pattern).source
        except ValueError as error:
            raise CommandError(f"--error-pattern: {error}", UNUSABLE) from None
    return suite


async def _check_all(engine: Engine, suite: Suite, output: "_Output") -> None:
    keep_traces = os.environ.get("ATTEST_REPORT_TRACES") == "1"
    async with engine:
        session = Session(engine)
        for record in output.records():
            output.add(await check_record(session, suite, record, keep_traces))


class _Output:
    """Everything that the user sees, from the progress bar to the exit code."""

    def __init__(self, options: argparse.Namespace, suite: Suite, report: RecordedReport) -> None:
        ids = [assertion.assertion_id for assertion in suite.assertions]
        self._options = options
        self._report = report
        self._table = FindingsTable(ids, options.verbose)
        self._tally = Tally(ids)
        self._count = 0
        size = None
        with suppress(OSError):
            size = sum(map(os.path.getsize, options.files))
        # disable=None shows it on a terminal only.
        self.progress = tqdm(total=size, unit="B", unit_scale=True, leave=False, disable=None, delay=0.2)

    def records(self) -> Iterator[Record]:
        for name in self._options.files:
            record, read = None, 0
            for record in read_records(name):
                self.progress.update(max(record.offset - read, 0))
                read = max(record.offset, read)
                yield record
            if record is None:
                yield Record(name, 1, problem="the file holds no runs")

    def add(self, checked: Checked) -> None:
        self._count += 1
        self._tally.add(checked)
        add_run(self._report, checked, self._count)
        if checked.problem is not None:
            self.progress.write(printable(f"{checked.file}:{checked.line}: {checked.problem}"), file=sys.stderr)
        elif not self._options.json and (lines := list(self._table.lines(checked))):
            self.progress.write("\n".join(lines))

    def finish(self) -> int:
        analysis = self._report.extras["analysis"] = self._tally.analysis()
        if not self._options.json:
            print("\n" * self._table.started + "\n".join(summary_lines(analysis)))
        if self._options.report:
            self._report.save(self._options.report)
        if self._options.json:
            self._report.write(sys.stdout.buffer)
        return next(code for outcome, code in _EXIT_CODES.items() if analysis.runs[outcome])
