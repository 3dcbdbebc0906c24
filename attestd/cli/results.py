"""`attestd results`: list, show, review, count and import stored results."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.files import FileProblem
from attestd.gate.report import read_report
from attestd.results import editing, summary, terminal
from attestd.results.archive import LATEST, Archive, number
from attestd.results.recording import Recording
from attestd.results.retention import Retention
from attestd.results.reviews import WHOLE_RESULT, Target
from attestd.results.statistics import counted
from attestd.results.status import NotFound, Refused
from attestd.results.submissions import NewReview
from attestd.settings import Settings, SettingsError
from attestd.store.database import Database, StoreError
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.wire.display import printable

# What --json prints, and what is printed without it.
Answer = tuple[object, str]

_NOTHING = "Nothing is stored that matches."


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    with exit_with(1, FileProblem, Refused, SettingsError, StoreError):
        options.settings = Settings.from_environment(os.environ)
        with closing(open_store(options.settings)) as store:
            document, text = options.command(store, options)
    if options.json:
        print_json(document)
    else:
        print(text)
    return 0


def _list(store: Database, options: Namespace) -> Answer:
    if options.runs and (options.run or options.status or options.test or options.before):
        raise CommandError("--runs takes no other filter than --limit", BAD_USAGE)
    with store.read() as db:
        archive = Archive(db, DEFAULT_OWNER)
        if options.runs:
            runs = archive.run_summaries(options.limit)
            return runs, terminal.runs_table(runs) if runs else _NOTHING
        before = None if options.before is None else number(options.before)
        found = archive.find(options.limit, options.run, options.status, options.test, before)
        if len(found) == options.limit and archive.find(1, options.run, options.status, options.test, found[-1].id):
            print(f"attestd results: there are more; go on with --before {found[-1].id}", file=sys.stderr)
    return found, terminal.results_table(found) if found else _NOTHING


def _show(store: Database, options: Namespace) -> Answer:
    if options.id is not None and (options.run or options.format != "text"):
        raise CommandError("--run and --format are for a run's summary; leave out the result's id", BAD_USAGE)
    with store.read() as db:
        archive = Archive(db, DEFAULT_OWNER)
        if options.id is None:
            digest = summary.digest_of(archive, options.run or LATEST)
            return digest, summary.FORMATS[options.format](digest)
        result = archive.result(number(options.id))
    return result, "\n".join(terminal.result_lines(result))


def _review(store: Database, options: Namespace) -> Answer:
    if options.status is None and (options.metric is not None or options.comment is not None):
        raise CommandError("--undo takes a review's id, not --metric or --comment", BAD_USAGE)
    result_id = number(options.id)
    with store.write() as db:
        archive = Archive(db, DEFAULT_OWNER)
        if options.status is None:
            ids = _to_undo(archive, result_id, options.undo)
            changed = [editing.undo_review(archive, result_id, review_id, options.author) for review_id in ids]
        else:
            target = WHOLE_RESULT if options.metric is None else Target("metric", options.metric)
            sent = NewReview(options.status, options.comment or "", target, options.author)
            changed = [editing.add_review(archive, result_id, sent)]
        result = archive.result(result_id)
    return result, "\n".join(
        [*map(terminal.review_line, changed), f"Result {result.id}: {terminal.status_text(result)}"]
    )


def _to_undo(archive: Archive, result_id: int, which: str) -> list[str]:
    in_force = [review.review_id for review in archive.result(result_id).test_reviews.reviews]
    if not in_force:
        raise NotFound(f"result {result_id} has no review to undo")
    return {"last": in_force[-1:], "all": in_force}.get(which, [which])


def _stats(store: Database, options: Namespace) -> Answer:
    with store.read() as db:
        figures = Archive(db, DEFAULT_OWNER).statistics(options.run, options.since)
    return figures, f"{counted(figures.total, 'result')}: {figures.line}"


def _import(store: Database, options: Namespace) -> Answer:
    report, recording = read_report(options.report), Recording()
    if report.traces and not options.settings.report_traces:
        print("attestd results: the report's traces are left out; ATTEST_REPORT_TRACES=1 stores them", file=sys.stderr)
        report.traces = {}
    recording.add_report(report)
    run_id = options.run or options.settings.run_id
    if options.run == LATEST:
        with store.read() as db:
            run_id = Archive(db, DEFAULT_OWNER).run(LATEST).facts.run_id
    recorded = recording.save(store, DEFAULT_OWNER, "import", run_id, Retention.of(options.settings))
    if recorded.run_id is None:
        return recorded, "No test in the report used Attest, so nothing was added."
    if not recorded.added:
        return recorded, f"Run {printable(recorded.run_id)} has this report already, so nothing was added."
    return recorded, f"Added {counted(recorded.added, 'result')} to run {printable(recorded.run_id)}."


def _parser() -> Parser:
    parser = Parser(prog="attestd results", description="Work with the results that test runs have stored.")
    a_run = f"a run's id, or {LATEST}"

    def command(name: str, run: Callable[[Database, Namespace], Answer], does: str) -> ArgumentParser:
        added = parser.add_command(name, does)
        added.set_defaults(command=run)
        added.add_argument("--json", action="store_true", help="print one JSON document")
        return added

    add = command("list", _list, "list results, or runs, newest first").add_argument
    add("--runs", action="store_true", help="list runs instead of results")
    add("--run", help=a_run)
    add("--status", help="pass, fail or error")
    add("--test", metavar="TEST_ID", help="only this test's results")
    add("--limit", type=int, default=100, metavar="N", help="list at most N; default: %(default)s")
    add("--before", metavar="ID", help="go on below this result")

    add = command("show", _show, "show a result, or without an id a run's summary").add_argument
    add("id", nargs="?", metavar="ID", help="a result's id")
    add("--run", help=f"{a_run} (the default)")
    add("--format", choices=summary.FORMATS, default="text", help="of a run's summary; default: %(default)s")

    review = command("review", _review, "override a result or one of its metrics, or undo that")
    review.add_argument("id", metavar="ID", help="a result's id")
    add = review.add_mutually_exclusive_group(required=True).add_argument
    add("--status", help="pass or fail")
    add("--undo", nargs="?", const="last", metavar="REVIEW", help="a review's id, last (the default) or all")
    review.add_argument("--metric", metavar="NAME", help="default: the whole result")
    review.add_argument("--comment", metavar="TEXT", help="why; required with --status")
    review.add_argument("--author", metavar="NAME", help="default: your login name")

    add = command("stats", _stats, "count stored statuses, over all runs unless filtered").add_argument
    add("--run", help=a_run)
    add("--since", metavar="DATE", help="only runs from this date or time on, in UTC unless it says otherwise")

    add = command("import", _import, "store the results in a report").add_argument
    add("report", type=Path, metavar="REPORT", help="a report-v2 file")
    add("--run", help="the run to add them to; default: ATTEST_RUN_ID, or a run of their own")
    return parser
