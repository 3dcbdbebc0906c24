"""`attestd report`: reports in the forms that CI systems show."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from attestd.cli.command import BAD_USAGE, Parser, exit_with, print_json, refuse_overwriting
from attestd.cli.report_options import add_reports
from attestd.files import FileProblem, remove_old, replacing
from attestd.gate.annotations import annotations
from attestd.gate.decision import Decision, read_decision
from attestd.gate.findings import findings
from attestd.gate.junit import junit
from attestd.gate.report import read_reports
from attestd.gate.summary import summary
from attestd.wire.report import Report


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    with exit_with(BAD_USAGE, FileProblem):
        if options.run is _junit:
            refuse_overwriting(options.out, options.report, BAD_USAGE)
            remove_old(options.out)
        options.run(read_reports(options.report), options)
    return 0


def _rows(report: Report, options: Namespace) -> None:
    print_json(findings(report))


def _junit(report: Report, options: Namespace) -> None:
    with replacing(options.out) as file:
        file.write(junit(report))
    if options.json:
        outcomes = Counter(test.outcome for test in report.tests)
        counts = {"tests": len(report.tests), "failures": outcomes["failed"], "skipped": outcomes["skipped"]}
        print_json({"out": str(options.out), **counts})


def _summary(report: Report, options: Namespace) -> None:
    markdown = summary(report, _decision(options))
    if options.json:
        print_json({"markdown": markdown})
    else:
        sys.stdout.buffer.write(markdown.encode())  # GitHub reads UTF-8, whatever the runner's code page


def _annotations(report: Report, options: Namespace) -> None:
    commands = list(annotations(report, _decision(options), options.root))
    if options.json:
        print_json({"annotations": commands})
    else:
        sys.stdout.buffer.write("".join(f"{line}\n" for line in commands).encode(errors="replace"))


def _decision(options: Namespace) -> Decision | None:
    return read_decision(options.policy_result) if options.policy_result else None


def _parser() -> Parser:
    parser = Parser(
        prog="attestd report",
        description="Render reports for CI.",
        epilog="Exit: 0 done, 2 bad usage or a file that cannot be used.",
    )

    def command(name: str, run: Callable[[Report, Namespace], None], does: str) -> ArgumentParser:
        added = parser.add_command(name, does)
        added.set_defaults(run=run)
        add_reports(added)
        added.add_argument("--json", action="store_true", required=name == "rows", help="print one JSON document")
        return added

    command("rows", _rows, "list failed assertions and replay misses")
    writing = command("junit", _junit, "write JUnit XML")
    writing.add_argument("--out", type=Path, required=True, metavar="FILE", help="the XML file to write")
    summarising = command("summary", _summary, "print Markdown for a job summary or a pull-request comment")
    annotating = command("annotations", _annotations, "print GitHub Actions annotations")
    for added in (summarising, annotating):
        added.add_argument("--policy-result", type=Path, metavar="FILE", help="the output of `policy evaluate`")
    annotating.add_argument(
        "--root", type=PurePosixPath, default=".", metavar="DIR", help="the test runner's root within the repository"
    )
    return parser
