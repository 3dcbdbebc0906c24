"""`attestd mutate`: how many planted faults do the specs catch?"""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from attestd.approval.drafting import CannotApprove, Choice
from attestd.bulk.checking import assertions_for, short_hash
from attestd.bulk.launcher import LAUNCHER
from attestd.bulk.suite import Suite, add_approved, read_suite
from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json, refuse_overwriting
from attestd.cli.good_runs import add_run_options
from attestd.files import FileProblem, read_bytes, remove_old, replacing
from attestd.gate.mutation import basis_of, basis_of_file
from attestd.mutation.judging import OPERATORS, UPSTREAM_OPERATORS
from attestd.mutation.scoring import Options, score
from attestd.mutation.sources import (
    Found,
    about,
    basis_of_tests,
    from_fixtures,
    from_tests,
    named_apart,
    read_contracts,
)
from attestd.mutation.subjects import Candidate, candidate, subject_of_run
from attestd.mutation.text import LANGUAGES, lines_of
from attestd.results.keeping import Redaction
from attestd.settings import Settings, SettingsError
from attestd.traces.inputs import files_named, read_records
from attestd.traces.runs import read_run
from attestd.traffic.env_file import secrets_in_dotenv
from attestd.traffic.fixture import SUFFIX
from attestd.traffic.redaction import secrets_in
from attestd.wire.display import did_you_mean, printable
from attestd.wire.errors import Refusal
from attestd.wire.trace_rules import validate_trace
from attestd.worker.job import Job, NoWorker, Stopped
from attestd.worker.process import Worker

_MOST_SURVIVORS_SHOWN = 20


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="attestd mutate",
        description="Plant faults in copies of good runs, and count how many the specs catch. No agent or model runs.",
        epilog="Exit: 0 measured, 1 no spec passes on any run, 2 unusable input.",
    )
    add_run_options(parser)
    add = parser.add_argument
    add("--suite", type=Path, metavar="FILE", help="the assertions, as for `check`; records' own ones count too")
    add("--approved", type=Path, metavar="PATH", help="also each group's specs from `attestd approve`")
    add("--contracts", type=Path, metavar="DIR", help="the assertions that tests recorded in ATTEST_CONTRACTS_DIR")
    add("--operators", type=_operators, metavar="A,B", help=f"only these of {', '.join(OPERATORS)}; or upstream")
    add("--max-mutants", type=int, default=0, metavar="N", help="try a sample of this size (default: 0, all)")
    add("--seed", type=int, default=0, metavar="N", help="chooses the sample (default: 0)")
    add("--out", type=Path, metavar="FILE", help="also write the result as JSON, for `policy evaluate --mutation`")
    add("--json", action="store_true", help="print the result as JSON")
    add("-v", "--verbose", action="store_true", help="list every survivor")
    # A test runner's integration sends its tests on stdin, and names the report that it has written.
    add("--tests-in", choices=LANGUAGES, help=argparse.SUPPRESS)
    add("--tests-report", type=Path, help=argparse.SUPPRESS)
    return parser


def _operators(text: str) -> list[str]:
    if text == "upstream":
        return [operator.__name__ for operator in UPSTREAM_OPERATORS]
    for name in (names := text.split(",")):
        if name not in OPERATORS:
            raise argparse.ArgumentTypeError(f"no operator is named {name!r}{did_you_mean(name, OPERATORS)}")
    return names


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.max_mutants < 0 or not -(2**63) <= options.seed < 2**64:
        parser.error("--max-mutants must not be negative" if options.max_mutants < 0 else "--seed must fit in 64 bits")
    with exit_with(BAD_USAGE, FileProblem, SettingsError, Refusal, CannotApprove, NoWorker, Stopped):
        options.files = files_named(options.files, options.suite)
        if options.out:  # an old score must not outlive a command that fails
            inputs = [*options.files, options.suite, options.approved, options.tests_report]
            refuse_overwriting(options.out, inputs, BAD_USAGE)
            remove_old(options.out)
        found = _read(options)
        choice = options.writes and Choice.of_only(options.writes, [each.trace for each in found.subjects])
        secrets = [*secrets_in(os.environ), *secrets_in_dotenv(Path.cwd())]
        wanted = Options(options.seed, options.max_mutants, options.operators or list(OPERATORS), choice, secrets)
        seconds = Settings.from_environment(os.environ).engine_timeout
        with closing(Worker(LAUNCHER)) as worker:

            def in_worker(function: Callable[..., Any], *arguments: Any) -> Any:
                return worker.run(Job(function, arguments, seconds, steps_share_time=False))

            result = score(found.subjects, wanted, in_worker)
        result.excluded.bad_runs = found.bad_runs
        result.measured_on = basis_of_file(options.tests_report) if options.tests_report else found.basis
        if options.out:
            with replacing(options.out) as file:
                file.write(msgspec.json.encode(result) + b"\n")
    if options.json:
        print_json(result)
    else:
        lists_all = options.verbose or all(each.is_fixture for each in found.subjects)
        lines = lines_of(result, None if lists_all else _MOST_SURVIVORS_SHOWN, options.tests_in)
        print("\n".join(map(printable, lines)))
    if not result.applicable_specs:
        raise CommandError("no spec passes on any of the runs, so nothing was measured", 1)
    return 0


def _read(options: argparse.Namespace) -> Found:
    if options.tests_in:
        return from_tests(sys.stdin.buffer)
    contracts = read_contracts(options.contracts) if options.contracts else None
    as_check_reads = options.suite or options.approved or options.format or options.at
    if not as_check_reads and all(map(_is_fixture, options.files)):
        return from_fixtures([*map(Path, options.files)], contracts)
    suite = read_suite(options.suite) if options.suite else Suite()
    if options.approved:
        add_approved(suite, options.approved)
    suite.error_pattern = options.error_pattern or suite.error_pattern
    return _from_records(options, suite, contracts or [])


class _Version(msgspec.Struct):
    fixture_version: int


def _is_fixture(name: str) -> bool:
    if name.endswith(".json") and not name.endswith(SUFFIX):
        with suppress(FileProblem, msgspec.DecodeError, ValueError, RecursionError):
            return bool(msgspec.json.decode(read_bytes(Path(name)), type=_Version))
    return name.endswith(SUFFIX)


def _from_records(options: argparse.Namespace, suite: Suite, contracts: list[Candidate]) -> Found:
    """Each run meets the specs that `check` would give it. One that is labelled fail has a fault already."""
    subjects, specs, bad_runs, redaction = [], [], 0, Redaction()
    # A record has no world for a recorded effect to look at.
    shared = [each for each in contracts if each.spec.type != "effect"]
    for record in (record for name in options.files for record in read_records(name, options.format, options.at)):
        with about(f"{record.file}:{record.line}"):
            run = read_run(record, suite.error_pattern)
            validate_trace(run.trace)
            has_own = not contracts or options.suite or options.approved or run.assertions
            own = [*map(candidate, assertions_for(suite, run, record))] if has_own else []
        hashed = short_hash(record.text)
        specs += [(hashed, each.spec.type, each.hash) for each in own]
        if run.good is False:
            bad_runs += 1
        else:
            subjects.append(
                subject_of_run(redaction.name(run.name) or f"line {record.line}", run.trace, [*shared, *own])
            )
    if not (subjects or bad_runs):
        raise FileProblem("the files hold no runs")
    return Found(named_apart(subjects), basis_of_tests(contracts) or basis_of("records", specs), bad_runs)
