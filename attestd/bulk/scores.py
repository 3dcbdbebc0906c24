"""A bulk check's history, which one process writes when the check ends.

So a chunk that is checked twice counts once, and a dynamic threshold does not depend on which runs came first.
"""

import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

import msgspec
from msgspec import Struct

from attestd import log
from attestd.bulk.checking import Checked
from attestd.settings import Settings
from attestd.store.history import History, is_new_score
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.store.spool import Spool
from attestd.wire.rows import Row, Status

# The run's name, then a row's assertion id, status, score and type.
_Score = tuple[str, str, Status, float, str | None]


class Scores(Struct):
    by_assertion: Counter[str]
    packed: bytes


def scores_of(runs: Sequence[Checked]) -> Scores:
    scores = [
        (run.name, row.assertion_id, row.status, row.score, row.type)
        for run in runs
        for row in run.rows
        if is_new_score(row)
    ]
    return Scores(Counter([score[1] for score in scores]), msgspec.msgpack.encode(scores))


class WaitingScores(ExitStack):
    """Collects scores on disk, inside a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._file = self.enter_context(Spool())
        self._totals: Counter[str] = Counter()

    def add(self, scores: Scores) -> None:
        self._totals.update(scores.by_assertion)
        self._file.append_part(pickle.dumps(scores))

    def save(self, settings: Settings) -> None:
        """A fault is logged, never raised."""
        faults: list[object] = [self._file.fault] if self._file.fault else []
        if not faults:
            with closing(open_store(settings)) as store:
                limits = settings.history_max_rows, settings.history_max_age_days
                with closing(History(store, *limits, faults.append)) as history:
                    for name, assertion_id, status, score, kind in self._newest(settings.history_max_rows):
                        history.record(
                            DEFAULT_OWNER, settings.project, name, [Row(assertion_id, status, score, "", 0, 0, kind)]
                        )
        if faults:
            log.warn("the scores were not added to the history", cause=str(faults[0]))

    def _newest(self, most: int) -> Iterator[_Score]:
        """Only the scores that the history would keep."""
        surplus = Counter({name: total - most for name, total in self._totals.items()})
        for scores in map(pickle.loads, self._file.parts()):
            if all(surplus[name] >= count for name, count in scores.by_assertion.items()):
                surplus.subtract(scores.by_assertion)
                continue
            for score in msgspec.msgpack.decode(scores.packed, type=list[_Score]):
                surplus[score[1]] -= 1
                if surplus[score[1]] < 0:
                    yield score
