"""`attestd results`: list, show, review, count and import stored results."""

import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.cli.services import open_service
from attestd.files import FileProblem
from attestd.gate.report import read_report
from attestd.results import summary, terminal
from attestd.results.access import Results
from attestd.results.archive import CHANGES, LATEST, MAX_PAGE, Filters, number
from attestd.results.editing import author_name
from attestd.results.origin import origin_of
from attestd.results.reviews import WHOLE_RESULT, Target
from attestd.results.status import Refused
from attestd.results.submissions import NewReview
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
from attestd.wire.display import counted, printable

# What --json prints, and what is printed without it.
Answer = tuple[object, str]

_NOTHING = "Nothing is stored that matches."
_MOST_TRACES = 5


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    with exit_with(1, FileProblem, Refused, SettingsError, StoreError):
        options.settings = Settings.from_environment(os.environ)
        with open_service(Results) as results:
            document, text = options.command(results, options)
    if options.json:
        print_json(document)
    else:
        print(text)
    return 0


def _list(results: Results, options: Namespace) -> Answer:
    filters = Filters(**{name: getattr(options, name) for name in Filters.__struct_fields__})
    is_filtered = filters != Filters(project=options.project) or options.before
    if options.runs:
        if is_filtered or options.run or options.groups:
            raise CommandError("--runs takes no other filter than --limit and --project", BAD_USAGE)
        runs = results.runs(options.limit, options.project)
        return runs, terminal.runs_table(runs) if runs else _NOTHING
    if options.groups:
        if is_filtered:
            raise CommandError("--groups takes no other filter than --run, --limit and --project", BAD_USAGE)
        groups = results.groups(options.run or LATEST, options.project)[: options.limit]
        return groups, terminal.groups_table(groups) if groups else _NOTHING
    before = None if options.before is None else number(options.before)
    page = results.find(filters, options.limit, options.run or (options.change and LATEST), before)
    nothing = _NOTHING
    if page.next:
        nothing = "None of the results searched so far matches."
        print(f"attestd results: there are more; go on with --before {page.next}", file=sys.stderr)
    return page.results, terminal.results_table(page.results) if page.results else nothing


def _show(results: Results, options: Namespace) -> Answer:
    if options.id is None:
        digest = results.digest(options.run or LATEST, options.project)
        return digest, summary.FORMATS[options.format](digest)
    if options.run or options.project or options.format != "text":
        raise CommandError(
            "--run, --project and --format are for a run's summary; leave out the result's id", BAD_USAGE
        )
    result = results.result(number(options.id))
    lines = [*terminal.result_lines(result)]
    most = MAX_PAGE if options.whole else _MOST_TRACES
    timelines = results.timelines(result.id, 0, most + 1, options.whole)
    for timeline in timelines[:most]:
        lines += terminal.conversation_lines(timeline, result, options.whole)
    if timelines[most:]:
        lines.append("\nThere are more conversations; --whole shows them.")
    if result.status != "Pass" and (beside := results.last_passing(result.id)):
        lines.append(f"\nThis test passed in result {beside.result.id}, {beside.result.created_at}.")
    return result, "\n".join(lines)


def _review(results: Results, options: Namespace) -> Answer:
    if options.status is None and (options.metric is not None or options.comment is not None):
        raise CommandError("--undo takes a review's id, not --metric or --comment", BAD_USAGE)
    result_id, author = number(options.id), author_name(options.author)
    if options.status is None:
        changed = results.undo_reviews(result_id, options.undo, author)
    else:
        target = WHOLE_RESULT if options.metric is None else Target("metric", options.metric)
        changed = [results.add_review(result_id, NewReview(options.status, options.comment or "", target, author))]
    result = results.result(result_id)
    if result.review_notice:
        print(f"attestd results: {printable(result.review_notice)}", file=sys.stderr)
    lines = [terminal.review_line(review, result) for review in changed]
    return result, "\n".join([*lines, f"Result {result.id}: {terminal.status_text(result)}"])


def _stats(results: Results, options: Namespace) -> Answer:
    if options.run is not None and options.since is not None:
        raise Refused("ask for one run or for a period, not both")
    figures = results.totals(options.since) if options.run is None else results.run(options.run)
    return figures, f"{counted(figures.total, 'result')}: {figures.line}"


def _import(results: Results, options: Namespace) -> Answer:
    report, settings = read_report(options.report), options.settings
    if report.traces and not settings.report_traces:
        print("attestd results: the report's traces are left out; ATTEST_REPORT_TRACES=1 stores them", file=sys.stderr)
        report.traces = {}
    # The report may come from another commit than the one that is checked out.
    recorded = results.import_report(report, options.run or settings.run_id, origin_of(settings, asks_git=False))
    if recorded.run_id is None:
        return recorded, "No test in the report used Attest, so nothing was added."
    if not recorded.added:
        return recorded, f"Run {printable(recorded.run_id)} has this report already, so nothing was added."
    return recorded, f"Added {counted(recorded.added, 'result')} to run {printable(recorded.run_id)}."


def _parser() -> Parser:
    parser = Parser(prog="attestd results", description="Work with the results that test runs have stored.")
    a_run = f"a run's id, or {LATEST}"

    def command(name: str, run: Callable[[Results, Namespace], Answer], does: str) -> ArgumentParser:
        added = parser.add_command(name, does)
        added.set_defaults(command=run)
        added.add_argument("--json", action="store_true", help="print one JSON document")
        return added

    add = command("list", _list, "list results, or runs, newest first").add_argument
    add("--runs", action="store_true", help="list runs instead of results")
    add("--groups", action="store_true", help="count a run's failures and errors by assertion")
    add("--run", help=a_run)
    add("--status", help="pass, fail or error")
    add("--test", dest="test_id", metavar="TEST_ID", help="only this test's results")
    add("--name", default="", metavar="TEXT", help="a part of the test's id or name")
    add("--text", default="", help="a part of the name, of why it did not pass, or of a review's comment")
    add("--assertion", default="", metavar="TITLE", help="results that this did not pass, as --groups names it")
    add("--reviewed", action=BooleanOptionalAction, help="results with a review in force, or without")
    add("--change", choices=CHANGES, help="against the run before; --run is then latest by default")
    add("--project", help="a project's name, as --runs --json has it")
    add("--limit", type=int, default=100, metavar="N", help="list at most N; default: %(default)s")
    add("--before", metavar="ID", help="go on below this result")

    add = command("show", _show, "show a result, or without an id a run's summary").add_argument
    add("id", nargs="?", metavar="ID", help="a result's id")
    add("--run", help=f"{a_run} (the default)")
    add("--project", help="whose latest run to show; default: any project's")
    add("--whole", action="store_true", help="leave out nothing of a result's conversation")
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
