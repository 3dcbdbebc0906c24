"""What `approve` and `suggest` share: their input, which is the recorded runs that are not labelled `fail`."""

import argparse
import sys
from collections.abc import Iterable

from attestd.approval.drafting import CannotApprove, Choice
from attestd.cli.command import CommandError, exit_with
from attestd.cli.format_options import add_format_options
from attestd.patterns import Regex
from attestd.traces.formats.form import Run
from attestd.traces.inputs import read_records
from attestd.traces.runs import read_run
from attestd.wire.display import printable
from attestd.wire.errors import Refusal
from attestd.wire.trace_rules import validate_trace

UNUSABLE = 3


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a file of runs, a folder or a glob; - is stdin")
    add_format_options(parser)
    add("--writes", type=_names, action="extend", metavar="A,B", help="the tools that change something, all of them")
    add(
        "--error-pattern",
        type=_pattern,
        metavar="REGEX",
        help="a transcript's tool result that matches is a failed call",
    )


def _names(text: str) -> list[str]:
    if not (names := text.replace(",", " ").split()):
        raise argparse.ArgumentTypeError("must name a tool")
    return names


def _pattern(text: str) -> str:
    try:
        return Regex(text).source
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def read_good_runs(files: Iterable[str], options: argparse.Namespace) -> tuple[list[Run], Choice | None]:
    """With what `--writes` says of their tools. An unreadable record may be a good run, so it is an error."""
    good = []
    for record in (record for name in files for record in read_records(name, options.format, options.at)):
        with exit_with(UNUSABLE, ValueError, Refusal, about=f"{record.file}:{record.line}"):
            run = read_run(record, options.error_pattern)
            if run.good is not False:
                validate_trace(run.trace)
                good.append(run)
    if not good:
        raise CommandError("there is no good run: the files hold none, or only runs labelled fail", UNUSABLE)
    with exit_with(UNUSABLE, CannotApprove, about="--writes"):
        return good, options.writes and Choice.of_only(options.writes, [run.trace for run in good])


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)
