"""Gives judged rows the calibration of their project, judge and question.

A calibration is no part of a measurement, so a cached or replayed score gets today's, for the judge that gave it.
Labels count only for the conditions under which their scores were given. If they do not say, they count for any.
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import json
from msgspec.structs import replace

from attestd.providers.caller import Caller
from attestd.scoring.agreement import agreement_of, judge_of
from attestd.scoring.grading import add_calibration
from attestd.scoring.judge import META_EVAL_RUNS
from attestd.scoring.rubrics import short_hash
from attestd.scoring.specs import JudgeSpec
from attestd.store.calibrations import Counts, Judge, stored_counts
from attestd.wire.display import clip
from attestd.wire.rows import JudgeAgreement, JudgeMetadata, Row

_AtThreshold = tuple[Judge, float | None]


async def add_calibrations(graded: Iterable[tuple[Row, object]], caller: Caller) -> None:
    """Each row comes with its spec."""
    judged = []
    for row, spec in graded:
        if row.judge_metadata and isinstance(spec, JudgeSpec):
            asked, conditions = short_hash(spec.criteria or spec.prompt), _conditions(spec, row.judge_metadata)
            # A copy, since other rows and a fixture share the measurement's.
            row.judge_metadata = replace(row.judge_metadata, criteria_hash=asked, conditions=conditions)
            judged.append((row, judge_of(row.judge_metadata)))
    if not judged:
        return
    asked_for = {(judge, row.threshold) for row, judge in judged}
    figures = await caller.use_store(lambda: _stored_figures(caller, asked_for)) or {}
    for row, judge in judged:
        add_calibration(row, figures.get((judge, row.threshold)))


def _stored_figures(caller: Caller, wanted: set[_AtThreshold]) -> dict[_AtThreshold, JudgeAgreement]:
    """It runs in a thread, since its work grows with the number of labels."""
    unconditional = {judge: replace(judge, conditions="") for judge, _ in wanted}
    whose = caller.owner, caller.settings.project
    counts = stored_counts(caller.hub.store, *whose, [*unconditional, *unconditional.values()])
    return {
        (judge, threshold): _figures(found, threshold)
        for judge, threshold in wanted
        if (found := counts.get(judge) or counts.get(unconditional[judge]))
    }


def _conditions(spec: JudgeSpec, measured: JudgeMetadata) -> str | None:
    """What else moves a score, where it is not the default. A replayed score has the settings of its recording."""
    runs = spec.repeat or (META_EVAL_RUNS if len(measured.sample_scores) > 1 else 1)
    given = {"target": clip(spec.target.source), "repeat": runs, "effort": measured.reasoning_effort}
    return " ".join(f"{name}={it}" for name, it in given.items() if it not in (None, 1, "output.message")) or None


@lru_cache(64)
def _figures(counts: bytes, threshold: float) -> JudgeAgreement:
    return agreement_of(json.decode(counts, type=Counts), threshold)
