"""Labels from the reviews in the store, beside the scores that the judge gave at the time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from attestd.calibration.sample import Example, Sample, judged_text
from attestd.results.access import Results
from attestd.results.archive import Filters
from attestd.results.records import Result
from attestd.scoring.agreement import judge_of
from attestd.store.calibrations import Judge, Label, Share
from attestd.wire.rows import JudgeMetadata

_PAGE = 200
_BIAS = "people mostly review failures, so also review some passes, or false passes go unseen"


class _Judged(Struct):
    score: Share
    threshold: Share
    judge_metadata: JudgeMetadata
    reason: str = ""
    actual: str = ""
    soft_failure: bool = False
    # Above 1, the score is a mean over trials, which nobody labelled.
    evaluated: int = 1


def read_reviews(results: Results, project: str) -> list[Sample]:
    """One sample for each judge, at the commonest threshold of its checks. A text that was judged twice counts once."""
    examples: dict[Judge, dict[str, Example]] = defaultdict(dict)
    thresholds: dict[Judge, Counter[float]] = defaultdict(Counter)
    unclear: Counter[Judge] = Counter()
    for result in _reviewed(results, project):
        judged = _judged(result)
        for name, metric in judged.items():
            judge, subject = judge_of(metric.judge_metadata), metric.judge_metadata.prompt_hash
            if (good := _label(result, name, judged)) is not None and metric.evaluated == 1 and subject:
                place = f"result {result.id}: {result.title(name)}"
                example = Example(Label(subject, good, metric.score), place, judged_text(metric.actual), metric.reason)
                examples[judge].setdefault(subject, example)  # the newest comes first
                thresholds[judge][metric.threshold] += 1
            else:
                unclear[judge] += 1
    samples = []
    for judge, found in sorted(examples.items()):
        [(threshold, _)] = thresholds[judge].most_common(1)
        samples.append(sample := Sample(judge, threshold, [*found.values()], notes=[_BIAS]))
        if unclear[judge]:
            cause = "the review may be about another check, or the score is a mean of trials"
            sample.notes.append(f"scores of reviewed results that were left out, since {cause}: {unclear[judge]}")
    return samples


def _reviewed(results: Results, project: str) -> Iterator[Result]:
    before = None
    while True:
        page = results.find(Filters(reviewed=True, project=project), _PAGE, None, before)
        yield from page.results
        if page.next is None:
            return
        before = int(page.next)


def _judged(result: Result) -> dict[str, _Judged]:
    found = {}
    for name, metric in result.metrics.items():
        with suppress(msgspec.ValidationError):  # any other metric
            found[name] = msgspec.convert(metric, _Judged)
    return found


def _label(result: Result, name: str, judged: Mapping[str, _Judged]) -> bool | None:
    """What reviewers said of one judge check, if that can be told."""
    if own := result.review_summary.get(f"metric:{name}"):
        return own.status.name == "Pass"
    if (whole := result.last_review) is None:
        return None
    if whole.status.name == "Pass":
        # A result passes with a soft failure in it, so passing it does not overturn one.
        return None if judged[name].soft_failure else True
    others_hold = all(metric["is_successful"] for other, metric in result.metrics.items() if other != name)
    is_only_suspect = len(judged) == 1 or not result.metrics[name]["is_successful"]
    return False if others_hold and is_only_suspect and not result.not_evaluated else None
