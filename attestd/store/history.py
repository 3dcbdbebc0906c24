"""Every newly measured score, written in batches off the request path.

`record` only queues rows, and a thread writes them once a second. If the store fails they stay queued, up to a limit.
Now and then the same thread deletes the scores that are too old or too many, in slices that keep the lock briefly.
Scores belong to a project. Those of format 1 have none, and go to the first that records their assertion.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from math import inf

from msgspec import Struct

from attestd.store.database import CommitUnknown, Database, StoreError, Transaction, chunks, insert_many, placeholders
from attestd.store.long_write import GAP_S, HOLD_S, SLICE_ROWS
from attestd.store.results import key_of
from attestd.wire.rows import Row

_COLUMNS = ("owner", "project", "assertion_id", "trace_id", "type", "score", "status", "recorded_at")
# The most that a killed engine can lose.
_FLUSH_INTERVAL_S = 1.0
_FLUSH_ROWS = 10_000
# Past this many unwritten rows the caller waits for a working store, and drops them for a failing or silent one.
_MAX_BACKLOG_ROWS = 40_000
_BACKLOG_POLL_S = 0.002
_PRUNE_INTERVAL_S = 60.0
_PRUNE_IDS = 10_000
_DAY_S = 86_400
_key_of = lru_cache(256)(key_of)


class ReusedRow(Row, gc=False):
    """A row whose score was measured before. History leaves it out, or reruns would flatten a baseline's spread."""


def is_new_score(row: Row) -> bool:
    return row.status != "not_evaluated" and type(row) is not ReusedRow


class _Batch(Struct, gc=False):
    owner: str
    project: str
    trace_id: str
    rows: Sequence[Row]
    recorded_at: float


class Score(Struct, gc=False):
    seq: int
    score: float


class History:
    """`record` is called from one thread, and reads from any. Reads see everything recorded before them."""

    def __init__(self, store: Database, max_rows: int, max_age_days: int, on_fault: Callable[[StoreError], None]):
        self._store = store
        self._max_rows = max_rows
        self._max_age_s = max_age_days * _DAY_S
        self._on_fault = on_fault
        self._backlog: deque[_Batch] = deque()
        # Two counters with one writer each, so that recording takes no lock.
        self._recorded = self._settled = 0
        self._failing = False
        # When the writer asked the store for a transaction that it has not got yet.
        self._asked_at = inf
        self._unpruned: set[tuple[str, str, str]] = set()
        self._pruned_at = time.monotonic()
        # Conditions, with their values, that rows still to be pruned meet.
        self._surplus: list[tuple[str, Sequence[object]]] = []
        self._writing = threading.RLock()
        self._due = threading.Event()
        self._closed = False
        threading.Thread(target=self._write_forever, name="attestd-history", daemon=True).start()

    def record(self, owner: str, project: str, trace_id: str, rows: Sequence[Row]) -> None:
        if self._closed:
            return
        waiting = self._recorded - self._settled
        if waiting >= _FLUSH_ROWS:
            self._due.set()
            if waiting >= _MAX_BACKLOG_ROWS and not self._await_room():
                return
        self._recorded += len(rows)
        self._backlog.append(_Batch(owner, project, trace_id, rows, time.time()))

    def flush(self) -> bool:
        """Writes what is waiting. A fault is reported, not raised, and the rows wait for the next try."""
        try:
            self._write()
        except StoreError as fault:
            self._on_fault(fault)
        return not self._failing

    def close(self) -> None:
        """Ends the recording. Reads still work."""
        with self._writing:
            self._closed = True
            self._pruned_at = -_PRUNE_INTERVAL_S
            while self.flush() and self._surplus:
                time.sleep(GAP_S)

    def newest(self, owner: str, project: str, assertion_id: str) -> Score | None:
        return next(iter(self._scores(owner, project, assertion_id, "", [], 1)), None)

    def accepted_scores(
        self, owner: str, project: str, assertion_id: str, limit: int, before: Score | None = None
    ) -> list[float]:
        """The newest `pass` and `soft_fail` scores, newest first."""
        condition = "AND status IN ('pass', 'soft_fail')" + (" AND seq < ?" if before else "")
        found = self._scores(owner, project, assertion_id, condition, [before.seq] if before else [], limit)
        return [entry.score for entry in found]

    def _scores(
        self, owner: str, project: str, assertion_id: str, condition: str, values: list[int], limit: int
    ) -> list[Score]:
        self._write()
        with self._store.read() as db:
            found = db.query(
                f"SELECT seq, score FROM history WHERE owner = ? AND assertion_id = ? AND recorded_at >= ? {condition} "
                "AND project IN (?, '') ORDER BY seq DESC LIMIT ?",
                [owner, assertion_id, time.time() - self._max_age_s, *values, _key_of(project), limit],
            )
        return [Score(*columns) for columns in found]

    def _await_room(self) -> bool:
        while self._recorded - self._settled >= _MAX_BACKLOG_ROWS:
            if self._failing or self._closed or time.monotonic() - self._asked_at > self._store.patience_s:
                return False
            time.sleep(_BACKLOG_POLL_S)
        return True

    @contextmanager
    def _watched(self, transaction: AbstractContextManager[Transaction]) -> Iterator[Transaction]:
        self._asked_at = time.monotonic()
        with transaction as db:
            self._asked_at = inf
            yield db

    def _write_forever(self) -> None:
        while not self._closed:
            self._due.wait(_FLUSH_INTERVAL_S)
            self._due.clear()
            if not self.flush():
                time.sleep(_FLUSH_INTERVAL_S)

    def _write(self) -> None:
        with self._writing:
            batches = [self._backlog.popleft() for _ in range(len(self._backlog))]
            if batches:
                try:
                    with self._watched(self._store.write()) as db:
                        insert_many(db, "history", _COLUMNS, self._entries(batches))
                        _adopt(db, batches)
                except CommitUnknown as fault:  # a score that is missing harms less than one that counts twice
                    self._on_fault(fault)
                except StoreError:
                    self._failing = True
                    self._backlog.extendleft(reversed(batches))
                    raise
                self._failing = False
                self._settled += sum(len(batch.rows) for batch in batches)
            overdue = time.monotonic() - self._pruned_at >= _PRUNE_INTERVAL_S
            if len(self._unpruned) >= (1 if overdue else _PRUNE_IDS):
                self._find_surplus()
            if self._surplus:
                self._prune()

    def _entries(self, batches: list[_Batch]) -> Iterator[tuple[object, ...]]:
        for batch in batches:
            rows = [row for row in batch.rows if is_new_score(row)]
            whose = batch.owner, _key_of(batch.project)
            self._unpruned.update([(*whose, row.assertion_id) for row in rows])
            for row in rows:
                yield *whose, row.assertion_id, batch.trace_id, row.type, row.score, row.status, batch.recorded_at

    def _find_surplus(self) -> None:
        touched, self._unpruned, self._pruned_at = self._unpruned, set(), time.monotonic()
        with self._watched(self._store.read()) as db:
            # Rows are in time order, so the old ones are those before the first that is young enough.
            young = db.query(
                "SELECT seq FROM history WHERE recorded_at >= ? ORDER BY seq LIMIT 1",
                [time.time() - self._max_age_s],
            )
            self._surplus += [("seq < ?", first) for first in young]
            own = "owner = ? AND project = ? AND assertion_id"
            for whose in {each[:2] for each in touched}:
                for ids in chunks((each[2] for each in touched if each[:2] == whose), SLICE_ROWS):
                    overfull = db.query(
                        f"SELECT assertion_id, (SELECT seq FROM history WHERE {own} = one.assertion_id "
                        f"ORDER BY seq DESC LIMIT 1 OFFSET ?) FROM history AS one "
                        f"WHERE {own} IN {placeholders(len(ids))} GROUP BY assertion_id HAVING count(*) > ?",
                        [*whose, self._max_rows, *whose, *ids, self._max_rows],
                    )
                    self._surplus += [(f"{own} = ? AND seq <= ?", [*whose, *found]) for found in overfull]

    def _prune(self) -> None:
        """Leaves what takes long to the next flush, since other engines wait for the lock and new rows for this."""
        surplus, self._surplus = self._surplus, []  # after a fault it is found anew
        with self._watched(self._store.write()) as db:
            ends = time.monotonic() + HOLD_S
            while surplus:
                condition, values = surplus[-1]
                some = f"SELECT seq FROM history WHERE {condition} ORDER BY seq LIMIT {SLICE_ROWS}"
                if db.execute(f"DELETE FROM history WHERE seq IN ({some})", values) < SLICE_ROWS:
                    surplus.pop()
                if time.monotonic() >= ends:
                    break
        self._surplus = surplus


def _adopt(db: Transaction, batches: list[_Batch]) -> None:
    if not db.query("SELECT 1 FROM history WHERE project = '' LIMIT 1"):
        return
    for project, owner, assertion_id in dict.fromkeys(
        (batch.project, batch.owner, row.assertion_id) for batch in batches for row in batch.rows
    ):
        db.execute(
            "UPDATE history SET project = ? WHERE owner = ? AND assertion_id = ? AND project = ''",
            [_key_of(project), owner, assertion_id],
        )
