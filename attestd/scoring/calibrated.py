"""Gives judged rows the calibration of their project, judge and question.

A calibration is no part of a measurement, so a cached or replayed score gets today's, for the judge that gave it.
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import json
from msgspec.structs import replace

from attestd.providers.caller import Caller
from attestd.scoring.agreement import agreement_of, judge_of
from attestd.scoring.grading import add_calibration
from attestd.scoring.rubrics import short_hash
from attestd.scoring.specs import JudgeSpec
from attestd.store.calibrations import Counts, stored_counts
from attestd.wire.rows import JudgeAgreement, Row


async def add_calibrations(graded: Iterable[tuple[Row, object]], caller: Caller) -> None:
    """Each row comes with its spec."""
    judged = []
    for row, spec in graded:
        if row.judge_metadata and isinstance(spec, JudgeSpec):
            # A copy, since other rows and a fixture share the measurement's.
            row.judge_metadata = replace(row.judge_metadata, criteria_hash=short_hash(spec.criteria or spec.prompt))
            judged.append((row, judge_of(row.judge_metadata)))
    if not judged:
        return
    whose, judges = (caller.owner, caller.settings.project), {judge for _, judge in judged}
    counts = await caller.use_store(lambda: stored_counts(caller.hub.store, *whose, judges)) or {}
    for row, judge in judged:
        add_calibration(row, _figures(counts[judge], row.threshold) if judge in counts else None)


@lru_cache(64)
def _figures(counts: bytes, threshold: float) -> JudgeAgreement:
    return agreement_of(json.decode(counts, type=Counts), threshold)
