"""`attestd compare`: is one run better than another, or could that be noise?"""

import os
import sys
from pathlib import Path

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.cli.store_access import using
from attestd.files import FileProblem
from attestd.gate.difference import NothingToCompare, compare_with_first
from attestd.gate.difference_text import render
from attestd.gate.report import read_report, read_reports
from attestd.wire.report import Report

_PREVIOUS = "previous"
_MOST_CASES_SHOWN = 20


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if len(options.runs) < 2:
        parser.error("give at least two runs")
    if not 0.5 <= options.confidence <= 0.9999:
        parser.error("--confidence must be from 0.5 to 0.9999")
    with exit_with(BAD_USAGE, FileProblem, NothingToCompare):
        reports = [_read_run(name) for name in options.runs]
        found = compare_with_first(reports, _short_names(options.runs), options.confidence, options.by_group)
    if options.format == "json":
        print_json(found[0] if len(found) == 1 else {"comparisons": found})
        return 0
    text = render(found, options.format == "markdown", None if options.all else _MOST_CASES_SHOWN)
    if options.format == "markdown":
        sys.stdout.buffer.write(text.encode(errors="replace"))  # GitHub reads UTF-8, whatever the runner's code page
    else:
        print(text, end="")
    return 0


def _read_run(name: str) -> Report:
    """A report, a folder of reports, or else a stored run. Raises FileProblem or CommandError."""
    path = Path(name)
    if not name or not (path.suffix == ".json" or os.path.exists(name)):
        return _stored(name)
    if not os.path.isdir(name):
        return read_report(path)
    if not (shards := sorted(path.glob("*.json"))):
        raise FileProblem(f"{path}: holds no *.json report")
    return read_reports(shards)


def _stored(name: str) -> Report:
    # Comparing files needs none of these, which are slow to import.
    from attestd.results.access import Results
    from attestd.results.archive import LATEST
    from attestd.results.status import NotFound, Refused

    with exit_with(BAD_USAGE, Refused), using(Results, BAD_USAGE) as results:
        try:
            if name != _PREVIOUS:
                return results.report(name)
            if before := results.changes(LATEST).before:
                return results.report(before.test_run_id)
            cause = "the latest run has no earlier one of the same tests"
        except NotFound as fault:
            cause = str(fault)
    raise CommandError(f"{name}: there is no such file, and {cause}; see `attestd results list --runs`", BAD_USAGE)


def _short_names(names: list[str]) -> list[str]:
    for short in ([Path(name).name or name for name in names], names):
        if len(set(short)) == len(names):
            return short
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _parser() -> Parser:
    parser = Parser(
        prog="attestd compare",
        description="Compare runs case by case with the first one, and say whether the difference could be noise.",
        epilog="Example: attestd compare before.json after.json. "
        "Exit: 0 compared, whichever is better; 2 bad usage or unusable input.",
    )
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a report, a folder of shards, a stored run's id, `latest`, or `previous` for the run before that",
    )
    parser.add_argument("--format", choices=("text", "markdown", "json"), default="text", help="default: text")
    for name in ("markdown", "json"):
        parser.add_argument(f"--{name}", action="store_const", const=name, dest="format", help=f"--format {name}")
    parser.add_argument("--all", action="store_true", help=f"list more than {_MOST_CASES_SHOWN} broken and fixed cases")
    parser.add_argument("--confidence", type=float, default=0.95, metavar="LEVEL", help="default: 0.95")
    parser.add_argument(
        "--by-group", action="store_true", help="take the records of `check` that share a `group` as trials of one case"
    )
    return parser
