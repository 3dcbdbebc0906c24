"""`attestd calibrate`: how far a judge agrees with people. Each option imports what it alone needs."""

import argparse
import os
import sys
from math import nan
from pathlib import Path

from msgspec.structs import asdict, astuple

from attestd.calibration.analysis import analyse
from attestd.calibration.label_file import read_labels
from attestd.calibration.sample import Sample
from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.cli.store_access import using
from attestd.files import FileProblem
from attestd.scoring import rubrics
from attestd.store.calibrations import Calibration, Calibrations, Judge
from attestd.wire.display import counted, did_you_mean, printable
from attestd.wire.rows import Usage

_LABELS_THRESHOLD = 0.5
# Each option that only some sources take, and those sources.
_SOURCES_OF = {
    **dict.fromkeys(("suite", "format", "at"), ("runs",)),
    **dict.fromkeys(("judge_provider", "rubric_version"), ("labels", "reviews")),
    **dict.fromkeys(("criteria_hash", "conditions"), ("reviews",)),
    **dict.fromkeys(("judge_model", "rubric", "criteria", "threshold", "persist"), ("labels", "runs", "reviews")),
    "assertion": ("suite",),
    "replace": ("persist", "import"),
}


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    with exit_with(1, FileProblem):
        document, notes = _calibrate(options) if _is_measuring(options) else (_move(options), [])
    print_json(document)
    sys.stdout.flush()
    for note in notes:
        print(printable(note), file=sys.stderr)
    return 0


def _is_measuring(options: argparse.Namespace) -> bool:
    return bool(options.labels or options.runs or options.reviews)


def _calibrate(options: argparse.Namespace) -> tuple[object, list[str]]:
    usage: Usage | None = None
    if options.labels:
        asked = *_rubric(options), rubrics.short_hash(options.criteria or "")
        judge = Judge(options.judge_provider or "", options.judge_model or "", *asked)
        sample = read_labels(options.labels, judge, options.threshold or _LABELS_THRESHOLD)
    elif options.runs:
        from attestd.cli.calibrate_runs import judge_labelled_runs
        from attestd.settings import SettingsError

        with exit_with(1, SettingsError):
            sample, usage = judge_labelled_runs(options)
    else:
        sample = _reviewed(options)
    sample.threshold = options.threshold or sample.threshold
    figures, notes = analyse(sample)
    stored = None
    if options.persist:
        if not sample.judge.criteria_hash:
            raise CommandError("these results do not say which criteria were judged; run and review the tests again")
        calibration = Calibration(sample.judge, [it.label for it in sample.examples])
        with using(Calibrations) as store:
            [stored] = store.add(options.project, [calibration], options.replace)
        criteria = "no criteria" if sample.judge.criteria_hash == rubrics.short_hash("") else "these criteria"
        criteria += f" (conditions: {sample.judge.conditions})" * bool(sample.judge.conditions)
        notes.append(
            f"in the project {options.project}, checks with this judge, this rubric and {criteria} now carry "
            f"the figures of {counted(stored, 'label')}, each at its own threshold"
        )
    return figures | {"usage": usage, "persisted": options.persist, "stored_labels": stored, "notes": notes}, notes


def _rubric(options: argparse.Namespace) -> tuple[str, str]:
    """The name and version, as rows have them."""
    name = options.rubric or "default"
    if options.rubric_version:
        return name, options.rubric_version
    if name not in rubrics.RUBRICS and len(name.split()) < 2:
        mistake = f"unknown rubric {name!r}{did_you_mean(name, rubrics.RUBRICS)}"
        raise CommandError(f"{mistake}; give the --rubric-version that its rows have", BAD_USAGE)
    return rubrics.identity(name)


def _reviewed(options: argparse.Namespace) -> Sample:
    from attestd.calibration.reviews import read_reviews
    from attestd.results.access import Results

    with using(Results) as results:
        samples = read_reviews(results, options.project)
    if not samples:
        raise CommandError(
            f"no stored review in the project {options.project} is about a judge's score; review some in `attestd ui`"
        )
    rubric = options.rubric, options.rubric_version
    if options.rubric and len(options.rubric.split()) > 1:
        rubric = _rubric(options)
    criteria = rubrics.short_hash(options.criteria) if options.criteria else options.criteria_hash
    wanted = options.judge_provider, options.judge_model, *rubric, criteria, options.conditions
    chosen = [it for it in samples if all(x in (None, y) for x, y in zip(wanted, astuple(it.judge), strict=True))]
    if len(chosen) != 1:
        flags = "  --judge-provider {} --judge-model {} --rubric {} --rubric-version {} --criteria-hash {!r}"
        flags += " --conditions {!r}"
        choices = [
            f"{flags.format(*astuple(it.judge))}  (labels: {len(it.examples)}, as in {it.examples[0].place})"
            for it in chosen or samples
        ]
        raise CommandError("\n".join(["choose one of the judges that were reviewed:", *choices]), BAD_USAGE)
    return chosen[0]


def _move(options: argparse.Namespace) -> object:
    from attestd.calibration.exported import read_exported, write_exported

    with using(Calibrations) as store:
        if not options.export:
            totals = store.add(options.project, judges := read_exported(vars(options)["import"]), options.replace)
        elif judges := store.everything(options.project):
            write_exported(options.export, judges)
            totals = [len(it.labels) for it in judges]
        else:
            raise CommandError(f"no labels are stored for the project {options.project}; use --persist first")
    return {"judges": [asdict(it.judge) | {"stored_labels": total} for it, total in zip(judges, totals, strict=True)]}


def _threshold(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = nan
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"must be above 0 and below 1, not {text!r}")
    return value


def _text(text: str) -> str | None:
    if text.encode(errors="replace").decode() != text:
        raise argparse.ArgumentTypeError("is not valid Unicode text")
    return text or None


def _provider(name: str) -> str | None:
    from attestd.settings import VENDORS

    if name and name not in VENDORS:
        raise argparse.ArgumentTypeError(f"use one of {', '.join(VENDORS)}")
    return name or None


def _format(name: str) -> str:
    from attestd.traces.formats.catalog import FORMATS

    if name not in FORMATS:
        raise argparse.ArgumentTypeError(f"use one of {', '.join(sorted(FORMATS))}")
    return name


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="attestd calibrate",
        description="Measure how far a judge agrees with people's labels.",
        epilog="Exit: 0 however poor the agreement, 1 unusable input or store, 2 bad usage.",
    )
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--labels", type=Path, metavar="FILE", help="CSV or JSON lines of input, human_label and judge_score")
    source("--runs", nargs="+", action="extend", metavar="FILE", help="judge these runs, each labelled pass or fail")
    source("--reviews", action="store_true", help="take the labels from the reviews in the store")
    source("--export", type=Path, metavar="FILE", help="write the stored labels, without their text, to commit")
    source("--import", type=Path, metavar="FILE", help="store what --export wrote")
    add = parser.add_argument
    add("--threshold", type=_threshold, metavar="T", help="the least that passes; default: the check's, or else 0.5")
    add("--persist", action="store_true", help="store the labels, so that this judge's rows carry their figures")
    add("--replace", action="store_true", help="drop the labels that were stored for this judge before")
    add("--judge-provider", type=_provider, metavar="NAME", help="whose scores these are")
    add("--judge-model", type=_text, metavar="NAME", help="the model that gave the scores")
    add("--rubric", type=_text, metavar="NAME", help="a built-in rubric, or the text of your own; default: default")
    add("--rubric-version", type=_text, metavar="V", help="needed with any other name")
    add("--criteria", type=_text, metavar="TEXT", help="what the check asks of each answer, word for word")
    add("--criteria-hash", type=_text, metavar="HASH", help="with --reviews: in place of --criteria, as rows have it")
    add("--conditions", metavar="TEXT", help="with --reviews: the target, repeats and effort, as rows have them")
    add("--project", type=_text, metavar="NAME", help="whose reviews and stored labels; default: this folder's")
    add("--json", action="store_true", help="changes nothing: the output is always JSON")
    add = parser.add_argument_group("with --runs").add_argument
    add("--suite", type=Path, metavar="FILE", help="take the llm_judge assertion from this suite")
    add("--assertion", metavar="ID", help="which one, if it has several")
    add("--format", type=_format, metavar="NAME", help="as for `attestd check`")
    add("--at", default="", metavar="PATH", help="as for `attestd check`")
    options = parser.parse_args(arguments)
    given = {name for name, value in vars(options).items() if value}
    for name, sources in _SOURCES_OF.items():
        if name in given and given.isdisjoint(sources):
            parser.error(f"--{name.replace('_', '-')} goes only with --{' or --'.join(sources)}")
    if options.labels and options.persist and not (options.judge_provider and options.judge_model):
        parser.error("--persist needs --judge-provider and --judge-model, to know whose scores these are")
    if not options.project and given & {"persist", "reviews", "export", "import"}:
        from attestd.settings import Settings

        options.project = Settings.of_variable(os.environ, "ATTEST_PROJECT").project
    return options
