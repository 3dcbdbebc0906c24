"""`attestd baseline`: the results that later runs are compared with."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from attestd.cli.command import Parser, exit_with, print_json
from attestd.cli.report_options import add_reports
from attestd.cli.store_access import using
from attestd.files import FileProblem, replacing
from attestd.gate import baseline
from attestd.gate.report import read_reports
from attestd.results.keeping import Redaction
from attestd.store.baselines import Baselines
from attestd.wire.display import inert_json

_FAILED = 1
_SHOWN = ("assertion_id", "type", "status", "score", "cost", "duration_ms", "passes", "evaluated", "not_evaluated")


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    with exit_with(_FAILED, FileProblem, baseline.BaselineError), using(Baselines, _FAILED) as baselines:
        document = options.run(baselines, options)
    if document is not None:
        print_json(document)
    return 0


def _pin(baselines: Baselines, options: Namespace) -> object:
    new, redaction = baseline.from_report(options.tag, read_reports(options.report)), Redaction()
    for entry in new.entries:  # a label quotes its spec, and people commit what `export` writes
        entry.label = entry.label and redaction.text(entry.label)
    return _stored(baselines, new)


def _import(baselines: Baselines, options: Namespace) -> object:
    imported = baseline.read_exported(options.file)
    if options.tag is not None:
        imported.tag = options.tag
    return _stored(baselines, imported)


def _stored(baselines: Baselines, new: baseline.Baseline) -> object:
    overview = baseline.pin(baselines, new)
    return {"tag": overview.tag, "assertion_count": overview.assertion_count, "pinned_at": overview.pinned_at}


def _list(baselines: Baselines, options: Namespace) -> object:
    return baselines.overviews()


def _show(baselines: Baselines, options: Namespace) -> object:
    entries = baseline.by_id(baseline.pinned(baselines, options.tag).entries)
    return {"tag": options.tag, "entries": [{name: getattr(entry, name) for name in _SHOWN} for entry in entries]}


def _delete(baselines: Baselines, options: Namespace) -> object:
    return {"tag": options.tag, "deleted": baselines.delete(baseline.checked_tag(options.tag))}


def _export(baselines: Baselines, options: Namespace) -> object:
    found = baseline.pinned(baselines, options.tag)
    if options.out is None:
        sys.stdout.buffer.write(inert_json(baseline.exported(found)))
        return None
    with replacing(options.out) as file:
        file.write(baseline.exported(found))
    return {"tag": found.tag, "assertion_count": len(found.entries), "out": str(options.out)}


def _parser() -> Parser:
    parser = Parser(prog="attestd baseline", description="Keep the results that later runs are compared with.")

    def command(
        name: str, run: Callable[[Baselines, Namespace], object], does: str, tag: bool = True
    ) -> ArgumentParser:
        added = parser.add_command(name, does)
        added.set_defaults(run=run)
        if tag:
            added.add_argument("--tag", required=True, help="the baseline's name")
        added.add_argument("--json", action="store_true", help="changes nothing: the output is always JSON")
        return added

    add_reports(command("pin", _pin, "store a report's results under a tag, replacing what it held"))
    command("list", _list, "list the pinned baselines", tag=False)
    command("show", _show, "print a baseline's entries")
    command("delete", _delete, "remove a baseline")
    exporting = command("export", _export, "write a baseline as a file that can be committed")
    exporting.add_argument("--out", type=Path, metavar="FILE", help="default: stdout")
    importing = command("import", _import, "pin an exported baseline", tag=False)
    importing.add_argument("file", type=Path, metavar="FILE", help="what `export` wrote; for a report, use `pin`")
    importing.add_argument("--tag", help="default: the tag in the file")
    return parser
