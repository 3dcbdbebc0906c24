"""`attestd trace`: show or convert a recorded run, or check an export's integrity."""

import argparse
import sys
from collections.abc import Iterator
from itertools import chain

import msgspec

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.cli.format_options import add_format_options
from attestd.cli.trace_show import run_lines
from attestd.files import FileProblem
from attestd.patterns import Regex
from attestd.traces.formats.form import Run
from attestd.traces.inputs import files_named, read_records
from attestd.traces.otlp.conversion import Conversion, Issue, convert
from attestd.traces.otlp.files import each_trace, spans_in
from attestd.traces.records import OPENS_EXPORT, Record
from attestd.traces.runs import format_of, read_run
from attestd.wire.display import counted, inert_json, printable
from attestd.wire.errors import Refusal
from attestd.wire.trace import Trace
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import encode

_MOST_ISSUES_SHOWN = 20


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="attestd trace", description="Show or convert recorded runs, and check OpenTelemetry exports.")
    showing = parser.add_command("show", "print a run as a conversation, with its format and anything that is missing")
    showing.add_argument("--full", action="store_true", help="do not cut long texts")
    converting = parser.add_command("convert", "print the trace of a recorded run")
    checking = parser.add_command(
        "check",
        "report an export's integrity and coverage",
        epilog="Exit: 0 sound, 1 an integrity error or unreadable input, 2 bad usage.",
    )
    checking.add_argument("--json", action="store_true", help="print the findings as JSON")
    for action in (showing, converting, checking):
        add_format_options(action)
        action.add_argument("file", metavar="FILE", help="JSON or JSON Lines; - is stdin")
        action.add_argument("--error-pattern", metavar="REGEX", help="a message's tool result that matches has failed")
        which = action.add_mutually_exclusive_group()
        which.add_argument("--trace-id", metavar="ID", help="take this one of an export's traces")
        which.add_argument("--all", action="store_true", help="take every trace; JSON is then one line for each")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    with exit_with(BAD_USAGE, ValueError, about="--error-pattern"):
        Regex(options.error_pattern or "")
    with exit_with(1, ValueError, FileProblem):
        files = files_named([options.file]) if options.subcommand == "show" else [options.file]
        records: Iterator[Record] = (each for file in files for each in read_records(file, options.format, options.at))
        if (first := next(records, None)) is None:
            raise CommandError(f"{options.file}: holds no spans and no transcript")
        records = chain([first], records)
        if options.subcommand == "show":
            return _show(records, options)
        if options.subcommand == "check" and first.format == "fixture":
            return max(_report(Conversion(0, trace), options) for trace in _transcripts(records, options))
        if options.subcommand == "check":
            return max(_report(conversion, options) for conversion in _conversions(records, options))
        is_export = OPENS_EXPORT.match(first.text) or first.problem
        for trace in _converted(records, options) if is_export else _transcripts(records, options):
            _print(trace, options)
    return 0


def _show(records: Iterator[Record], options: argparse.Namespace) -> int:
    shown = 0
    for record in records:
        if shown and not options.all:
            print("\nThere are more runs: use --trace-id or --all.\n" * (options.trace_id is None), end="")
            break
        run = _run(record, options.error_pattern)
        if options.trace_id in (None, run.name, run.trace.trace_id):
            with exit_with(1, Refusal, about=f"{record.file}:{record.line}"):
                validate_trace(run.trace)
                lines = run_lines(run, f"{record.file}:{record.line}", format_of(record).title, options.full)
                print("\n" * bool(shown) + "\n".join(lines))
            shown += 1
    if not shown:
        raise CommandError(f"no run has the id {options.trace_id!r}")
    return 0


def _print(document: object, options: argparse.Namespace) -> None:
    if options.all:
        # A trace's payloads keep the line breaks that they were read with.
        sys.stdout.buffer.write(inert_json(msgspec.json.format(encode(document), indent=-1)) + b"\n")
    else:
        print_json(document)


def _conversions(records: Iterator[Record], options: argparse.Namespace) -> Iterator[Conversion]:
    for spans in each_trace(records) if options.all else [spans_in(records, options.trace_id)]:
        conversion = convert(spans, options.error_pattern)
        for issue in conversion.issues:
            issue.message += ", or use --trace-id or --all" * (issue.code == "multiple_traces")
        yield conversion


def _converted(records: Iterator[Record], options: argparse.Namespace) -> Iterator[Trace]:
    for conversion in _conversions(records, options):
        trace = conversion.sound_trace()
        grave = [issue for issue in conversion.issues if issue.severity == "error" or issue.code == "unknown_operation"]
        for line in _issue_lines(grave):
            print(f"attestd trace: {line}", file=sys.stderr)
        yield trace


def _transcripts(records: Iterator[Record], options: argparse.Namespace) -> Iterator[Trace]:
    traces = (_run(record, options.error_pattern).trace for record in records)
    if options.all:
        yield from traces
        return
    wanted = (trace for trace in traces if options.trace_id in (None, trace.trace_id))
    if (first := next(wanted, None)) is None:
        raise CommandError(f"no run has the id {options.trace_id!r}")
    if next(wanted, None) is not None:
        raise CommandError(f"{options.file}: holds several runs; use --trace-id or --all")
    yield first


def _run(record: Record, error_pattern: str | None) -> Run:
    with exit_with(1, ValueError, Refusal, about=f"{record.file}:{record.line}"):
        return read_run(record, error_pattern)


def _report(conversion: Conversion, options: argparse.Namespace) -> int:
    trace_id, steps = conversion.trace and conversion.trace.trace_id, conversion.step_counts()
    if options.json:
        _print(conversion.findings(), options)
    else:
        verdict, spans = "ok" if conversion.ok else "not ok", counted(conversion.spans, "span")
        print(printable(f"{verdict}: {trace_id or options.file}, {spans}"))
        lines = _issue_lines(conversion.issues)
        if conversion.trace:
            lines += [f"steps: {_counts(steps)}", f"spans that lack: {_counts(conversion.coverage)}"]
        print("".join(f"  {line}\n" for line in lines), end="")
    return int(not conversion.ok)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items() if count) or "none"


def _issue_lines(issues: list[Issue]) -> list[str]:
    shown = sorted(issues, key=lambda issue: issue.severity)[:_MOST_ISSUES_SHOWN]
    lines = [printable(f"{issue.severity} {issue.code}: {issue.message}") for issue in shown]
    if more := len(issues) - len(shown):
        lines.append(f"and {more} more; `trace check --json` lists them")
    return lines
