"""`attestd view`: reports as one static HTML file."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json, refuse_overwriting
from attestd.files import FileProblem, read_bytes, remove_old, replacing
from attestd.gate.json_input import parse_json
from attestd.gate.mutation import read_mutation
from attestd.gate.report import parse_report
from attestd.web.static_file import Mutation, static_file
from attestd.wire.display import printable
from attestd.wire.limits import MIB
from attestd.wire.report import Report
from attestd.wire.variables import is_ci

_INPUT_BYTES = 256 * MIB


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd view", description="Write reports as one HTML file, to keep as a CI artifact.")
    parser.add_argument("reports", type=Path, nargs="+", metavar="REPORT", help="a report-v2 file")
    parser.add_argument(
        "--baseline", type=Path, action="append", default=[], metavar="REPORT", help="a report to compare with"
    )
    parser.add_argument("--mutation", type=Path, metavar="FILE", help="what `mutate --json` printed")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: attest-report.html beside the first report")
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_intermixed_args(arguments)
    out = options.out or options.reports[0].parent / "attest-report.html"
    refuse_overwriting(out, [*options.reports, *options.baseline, options.mutation], BAD_USAGE)
    with exit_with(1, FileProblem):
        remove_old(out)
        reports = _read(options.reports)
        mutation = options.mutation and _mutation_of(reports, options.mutation)
        written = static_file(reports, [*_read(options.baseline).values()], mutation)
        with replacing(out) as file:
            file.write(written.html.encode(errors="replace"))
    opened = not options.no_open and _open(out)
    if options.json:
        counts = {"tests": written.tests, "failures": written.failures, "traces": written.traces}
        given = {"baseline": bool(options.baseline), "mutation": bool(mutation)}
        print_json({"out": str(out), "reports": len(options.reports), **counts, **given, "opened": opened})
    else:
        print(printable(f"Wrote {out}: {written.failures:,} of {written.tests:,} tests failed."))
    return 0


def _read(paths: list[Path]) -> dict[str, Report]:
    if len({*map(os.path.realpath, paths)}) < len(paths):
        raise CommandError("a report is given more than once, which would count its tests again", BAD_USAGE)
    return {str(path): parse_report(read_bytes(path, _INPUT_BYTES), path) for path in paths}


def _mutation_of(reports: dict[str, Report], path: Path) -> Mutation:
    mutation = parse_json(read_bytes(path, _INPUT_BYTES), Mutation, path, "mutation result")
    joined = Report(2, [row for report in reports.values() for row in report.results], [])
    mutation.doubts = read_mutation(path, [*map(Path, reports)], joined)[1]
    return mutation


def _open(page: Path) -> bool:
    if sys.stdout.isatty() and not is_ci(os.environ) and page.suffix.lower() in (".html", ".htm"):
        with suppress(webbrowser.Error, OSError):
            return webbrowser.open(page.resolve().as_uri())
    return False
