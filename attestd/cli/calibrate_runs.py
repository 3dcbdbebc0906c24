"""`attestd calibrate --runs`: puts labelled runs to the judge. Every run is read before the first call is paid for."""

import json
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import msgspec

from attestd import core
from attestd.bulk.judging import judge_runs
from attestd.calibration.sample import Example, Sample, judged_text
from attestd.cli.command import BAD_USAGE, CommandError, exit_with
from attestd.cli.daemon_link import DaemonLink
from attestd.documents import read_document
from attestd.scoring.agreement import judge_of
from attestd.scoring.specs import DEFAULT_THRESHOLD
from attestd.server.dialing import NoDaemon
from attestd.settings import Settings
from attestd.store.calibrations import Label
from attestd.suite_files import SuiteMistake, as_suite, read_assertions
from attestd.traces.formats.form import Run
from attestd.traces.inputs import files_named, read_records
from attestd.traces.runs import read_run
from attestd.wire.display import listing
from attestd.wire.errors import Refusal
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row, Usage
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import raw
from attestd.wire.variables import socket_in


class _Answer(msgspec.Struct):
    results: list[Row]
    usage: Usage | None = None


def judge_labelled_runs(options: Namespace) -> tuple[Sample, Usage]:
    assertion, error_pattern = _assertion(options)
    runs, unlabelled = _labelled(options, error_pattern)
    rows, usage = _judged([run for _, run in runs], assertion)
    unscored = [row for row in rows if not row.judge_metadata]
    reasons = {row.reason or "no such target": row.explanation for row in reversed(unscored)}
    counts = Counter(row.reason or "no such target" for row in unscored)
    notes = [f"{count} of {len(rows)} runs got no score ({why}): {reasons[why]}" for why, count in counts.items()]
    examples: dict[tuple[str, bool], Example] = {}
    sample = None
    for (place, run), row in zip(runs, rows, strict=True):
        if found := row.judge_metadata:
            label = Label(found.prompt_hash or "", bool(run.good), row.score)
            example = Example(label, place, judged_text(row.actual), row.explanation)
            examples.setdefault((label.subject, label.good), example)
            sample = sample or Sample(judge_of(found), row.threshold or DEFAULT_THRESHOLD, [], len(unscored), notes)
    if sample is None:
        raise CommandError("\n".join(notes))
    sample.examples += examples.values()
    if repeated := len(rows) - len(unscored) - len(examples):
        notes.append(f"runs that were left out, since an earlier one has the same text and label: {repeated}")
    if unlabelled:
        notes.append(f"runs that were left out, since they have no label: {unlabelled}")
    return sample, usage


def _assertion(options: Namespace) -> tuple[Assertion, str | None]:
    """With the suite's error pattern."""
    spec, error_pattern = {"target": "output.message"}, None
    if options.suite:
        written = read_document(options.suite).value
        with exit_with(1, SuiteMistake, about=str(options.suite)):
            found, error_pattern = read_assertions(as_suite(written))
        judges = {it.assertion_id: it for it in found if it.type == "llm_judge"}
        chosen = [it for name, it in judges.items() if options.assertion in (None, name)]
        if len(chosen) != 1:
            advice = f"name one with --assertion: {listing([*judges])}" if judges else "it has none"
            raise CommandError(f"{options.suite}: one llm_judge assertion is needed; {advice}", BAD_USAGE)
        spec = json.loads(bytes(chosen[0].spec))
        if spec.get("threshold") == "dynamic":  # labelled runs are no history
            del spec["threshold"]
    given = {"criteria": options.criteria, "rubric": options.rubric, "model": options.judge_model}
    # Not the suite's id, whose history these scores must neither read nor join.
    assertion = Assertion("attestd-calibrate", "llm_judge", raw(spec | {key: it for key, it in given.items() if it}))
    for _, compiled in core.compile([assertion]):
        if compiled.problem:
            raise CommandError(f"{options.suite or 'the check'}: {compiled.problem}", 1 if options.suite else BAD_USAGE)
    return assertion, error_pattern


def _labelled(options: Namespace, error_pattern: str | None) -> tuple[list[tuple[str, Run]], int]:
    """Each after its place, and how many runs have no label."""
    runs, unlabelled = [], 0
    for name in files_named(options.runs, options.suite):
        for record in read_records(name, options.format, options.at):
            with exit_with(1, ValueError, Refusal, about=(place := f"{record.file}:{record.line}")):
                if (run := read_run(record, error_pattern)).good is None:
                    unlabelled += 1
                else:
                    validate_trace(run.trace)
                    runs.append((place, run))
    if not runs:
        raise CommandError('no run has a label; add "label": "pass" or "label": "fail" to each record')
    return runs, unlabelled


def _judged(runs: Sequence[Run], assertion: Assertion) -> tuple[list[Row], Usage]:
    if not (path := socket_in(os.environ)):
        return judge_runs(Settings.from_environment(os.environ), [(run.trace, assertion) for run in runs])
    # The keys and the caps are the daemon's.
    with exit_with(1, NoDaemon), closing(DaemonLink(path)) as link:
        replies = (link.call("evaluate_batch", {"trace": run.trace, "assertions": [assertion]}) for run in runs)
        answers = [msgspec.json.decode(reply, type=_Answer) for reply in replies]
    return [answer.results[0] for answer in answers], sum((it.usage for it in answers if it.usage), Usage())
