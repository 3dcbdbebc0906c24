"""People's labels beside a judge's scores, in one row for each project and judge. The judged text is not kept."""

from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Self

from msgspec import Meta, Struct, json

from attestd.store.database import Database, chunks, placeholders

Share = Annotated[float, Meta(ge=0, le=1)]
# For each score, lowest first: the score, and how many runs with it people passed and failed.
Counts = list[tuple[float, int, int]]
_OF_PROJECT = "FROM calibrations WHERE owner = ? AND project = ?"


class Judge(Struct, frozen=True, order=True, omit_defaults=True, forbid_unknown_fields=True):
    """Labels of two judges that differ in any of these are never pooled."""

    provider: str
    model: str
    rubric_name: str
    rubric_version: str
    criteria_hash: str
    # As in its rows, or "default". Empty if the scores do not say, as those of a file of labels.
    conditions: str = ""


class Label(Struct, frozen=True, order=True, array_like=True, forbid_unknown_fields=True, gc=False):
    # A hash of what was judged.
    subject: Annotated[str, Meta(max_length=64)]
    # What the person said.
    good: bool
    score: Share


class Calibration(Struct, forbid_unknown_fields=True):
    judge: Judge
    labels: Annotated[list[Label], Meta(min_length=1)]


def counts_of(labels: Iterable[Label]) -> Counts:
    found = Counter([(label.score, label.good) for label in labels])
    return [(score, found[score, True], found[score, False]) for score in sorted({score for score, _ in found})]


class Calibrations:
    def __init__(self, store: Database, owner: str) -> None:
        self._store = store
        self._owner = owner

    @classmethod
    def of(cls, store: Database, owner: str, settings: object) -> Self:
        return cls(store, owner)

    def add(self, project: str, calibrations: list[Calibration], replace: bool) -> list[int]:
        """Returns how many labels each judge now has. New labels replace the earlier ones of their subject, or all."""
        totals = []
        with self._store.write() as db:
            for new in calibrations:
                key, subjects = [self._owner, project, _key(new.judge)], {label.subject for label in new.labels}
                found = db.query(f"SELECT document {_OF_PROJECT} AND judge_key = ?", key)
                earlier = json.decode(found[0][0], type=Calibration).labels if found and not replace else []
                labels = sorted(new.labels + [label for label in earlier if label.subject not in subjects])
                db.execute(
                    "INSERT INTO calibrations (owner, project, judge_key, counts, document) VALUES (?, ?, ?, ?, ?) "
                    "ON CONFLICT (owner, project, judge_key) "
                    "DO UPDATE SET counts = excluded.counts, document = excluded.document",
                    [*key, json.encode(counts_of(labels)), json.encode(Calibration(new.judge, labels))],
                )
                totals.append(len(labels))
        return totals

    def everything(self, project: str) -> list[Calibration]:
        with self._store.read() as db:
            found = db.query(f"SELECT document {_OF_PROJECT}", [self._owner, project])
        return sorted((json.decode(document, type=Calibration) for (document,) in found), key=lambda it: it.judge)


def stored_counts(store: Database, owner: str, project: str, judges: Iterable[Judge]) -> dict[Judge, bytes]:
    """The Counts, as JSON, of those that have labels."""
    by_key, found = {_key(judge): judge for judge in judges}, []
    with store.read() as db:
        for keys in chunks(by_key, 500):
            among = f"judge_key IN {placeholders(len(keys))}"
            found += db.query(f"SELECT judge_key, counts {_OF_PROJECT} AND {among}", [owner, project, *keys])
    return {by_key[key]: bytes(counts) for key, counts in found}


def _key(judge: Judge) -> str:
    return sha256(json.encode(judge)).hexdigest()
