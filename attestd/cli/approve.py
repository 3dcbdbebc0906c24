"""`attestd approve`: pin what good recorded runs wrote."""

import argparse
import os
from pathlib import Path

from attestd.approval.drafting import CannotApprove, Choice, flaw_of
from attestd.approval.groups import group_of
from attestd.approval.of_groups import ApprovedGroups
from attestd.cli.command import CommandError, VerdictParser, exit_with, refuse_overwriting
from attestd.cli.good_runs import UNUSABLE, add_run_options, note, read_good_runs
from attestd.files import FileProblem, locked_folder
from attestd.traces.inputs import files_named
from attestd.traffic.env_file import secrets_in_dotenv
from attestd.traffic.redaction import secrets_in
from attestd.wire.display import counted, listing, printable
from attestd.wire.errors import Refusal
from attestd.wire.trace import Trace

_SOME_INCOMPLETE = 2


def _parser() -> argparse.ArgumentParser:
    parser = VerdictParser(
        prog="attestd approve",
        description="Pin the writes of each group, or else each id, of the runs that are not labelled fail.",
        epilog="Apply them with `attestd check FILE --approved PATH`. "
        "Exit: 0 approved, 2 some incomplete runs were left out, 3 unusable input.",
    )
    add_run_options(parser)
    where = "a .yaml file, or a folder that gets a file for each group; other groups in it stay as they are"
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help=where)
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    with exit_with(UNUSABLE, FileProblem, CannotApprove, Refusal), locked_folder(options.out.absolute().parent):
        files = files_named(options.files, options.out)
        refuse_overwriting(options.out, files, UNUSABLE)
        approved = ApprovedGroups(options.out)
        options.error_pattern = options.error_pattern or approved.error_pattern
        if approved.assertions() and options.error_pattern != approved.error_pattern:
            mistake = (
                f"{options.out}: was approved with another --error-pattern; edit its error_pattern, or start afresh"
            )
            raise CommandError(mistake, UNUSABLE)
        good, choice = read_good_runs(files, options)
        groups: dict[str, list[Trace]] = {}
        for run in good:
            if flaw := flaw_of(run.trace, choice or approved.file_of(group_of(run)).choice(group_of(run))):
                note(f"{run.name} is not approved: {flaw}")
            else:
                groups.setdefault(group_of(run), []).append(run.trace)
        secrets = [*secrets_in(os.environ), *secrets_in_dotenv(Path.cwd())]
        changed = approved.approve(groups, choice, secrets, options.error_pattern)
    runs = sum(map(len, groups.values()))
    if groups:
        choices = [approved.file_of(group).choice(group) for group in groups]
        for kind, names in zip(Choice._fields, zip(*choices, strict=True), strict=True):
            print(printable(f"{kind.title()}: {listing(sorted(set().union(*names)), most=40) or 'none'}"))
    counts = f"{counted(len(groups), 'group')} from {counted(runs, 'run')}"
    print(
        printable(f"Approved {counts} in {options.out}: {len(changed)} written, {len(groups) - len(changed)} unchanged")
    )
    return 0 if runs == len(good) else _SOME_INCOMPLETE
