"""`attestd suggest`: draft rules for all tasks from good recorded runs."""

import argparse
from pathlib import Path

from attestd.approval.suggesting import suggest, suite_text
from attestd.checks.timeline import Timeline
from attestd.cli.command import CommandError, VerdictParser, exit_with
from attestd.cli.good_runs import UNUSABLE, add_run_options, note, read_good_runs
from attestd.files import FileProblem, replacing
from attestd.traces.inputs import files_named
from attestd.wire.display import counted, every, printable
from attestd.wire.errors import Refusal


def _parser() -> argparse.ArgumentParser:
    parser = VerdictParser(
        prog="attestd suggest",
        description="Draft a suite of the rules that hold on every run that is not labelled fail.",
        epilog="Exit: 0 done, even if no rule holds; 3 unusable input.",
    )
    add_run_options(parser)
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", help="write the suite to this new file, instead of printing it")
    add(
        "--min-support",
        type=int,
        default=2,
        metavar="N",
        help="the good runs that must call a rule's tool (default: 2)",
    )
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    if options.out and options.out.is_file() and options.out.stat().st_size:
        raise CommandError(f"{options.out}: exists, and may hold your edits; delete it or name another", UNUSABLE)
    with exit_with(UNUSABLE, FileProblem, Refusal):
        good, choice = read_good_runs(files_named(options.files), options)
        traces = [run.trace for run in good]
        if incomplete := sum(Timeline.of(trace).gap is not None for trace in traces):
            note(
                f"{incomplete} of the good runs may lack calls, so they support no rule; `attestd trace show` says why"
            )
        if not (rules := suggest(traces, choice, options.min_support)):
            note(
                f"No rule has enough support and holds on {every(len(good), 'good run')}. "
                f"{options.min_support} of them must call a rule's tool; add runs, or lower --min-support."
            )
            return 0
        text = suite_text(rules, len(good), options.error_pattern)
        if options.out:
            with replacing(options.out) as stream:
                stream.write(text.encode())
        else:
            print("\n".join(map(printable, text.splitlines())))
    note(
        f"{counted(len(rules), 'rule')} held on {every(len(good), 'good run')}. "
        "Apply them with `attestd check FILE --suite SUITE`."
    )
    return 0
