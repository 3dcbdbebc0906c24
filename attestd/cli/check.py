"""`attestd check`: evaluate recorded runs with no test code."""

import argparse
from contextlib import closing, suppress
from pathlib import Path

from attestd.bulk.launcher import LAUNCHER
from attestd.cli.command import VerdictParser
from attestd.files import FileProblem, remove_old

# Windows allows no more, and the process that gathers the results could not keep up with them.
_MOST_JOBS = 61


def main(arguments: list[str]) -> int:
    with closing(LAUNCHER):
        # First, so that the workers load the checks and the readers while this process loads the rest.
        LAUNCHER.prepare()
        from attestd.cli.checking import check

        try:
            options = _parser().parse_intermixed_args(arguments)
        except SystemExit as ending:
            if ending.code:
                _remove_old_report(arguments)
            raise
        return check(options)


def _parser() -> argparse.ArgumentParser:
    from attestd.cli.format_options import add_format_options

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
    where("-j", "--jobs", type=_count, metavar="N", help="check in N processes; default: one for each core, up to 8")
    where("--cluster", metavar="ADDRESS", help="check on the workers of this Dask scheduler")
    return parser


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_JOBS):
        raise argparse.ArgumentTypeError(f"must be a number from 1 to {_MOST_JOBS}")
    return int(text)


def _remove_old_report(arguments: list[str]) -> None:
    """After a usage error. The word after --report may have been meant as an input, so only a report is removed."""
    from attestd.gate.report_writer import is_report

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report", type=Path, nargs="?", action="append", default=[])
    for path in parser.parse_known_args(arguments)[0].report:
        with suppress(OSError, FileProblem):
            if path and path.is_file() and is_report(path):
                remove_old(path)
