"""Recordings come and go in slices, yet are seen whole or not at all: one without a fingerprint is hidden."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from attestd.store.database import Database, StoreError, chunks
from attestd.store.long_write import SLICE_ROWS, LongWrite
from attestd.store.result_runs import RunTable, drop_if_empty

T = TypeVar("T")

# A recording is not made again, so it waits longer for the lock than other writes do.
_LOCK_WAITS = 6
# A draft that nothing was added to for this long has lost its writer.
_ABANDONED_S = 600
_MINE = "fingerprint IS NULL AND writer = ?"
# In their indexes' order, or PostgreSQL reads the table from its start for each slice.
_SOME_RESULTS = f"SELECT id FROM results WHERE recording = ? ORDER BY run LIMIT {SLICE_ROWS}"
_SOME_TRACES = f"SELECT trace_key FROM result_traces WHERE recording = ? ORDER BY trace_key LIMIT {SLICE_ROWS}"


class Draft:
    """A recording on its way in. `run` and `seq` are set by `start`."""

    def __init__(self, db: LongWrite) -> None:
        self.db = db
        # A `seq` can be used again once its row is gone, so it does not tell whose draft this is.
        self._writer = secrets.token_hex(16)

    def start(self, owner: str, run_id: str) -> None:
        self.run = RunTable(self.db, owner).place_for(run_id)
        self.db.execute(
            "INSERT INTO result_recordings (owner, run, writer, written_at) VALUES (?, ?, ?, ?)",
            [owner, self.run, self._writer, time.time()],
        )
        [(self.seq,)] = self.db.query(f"SELECT seq FROM result_recordings WHERE {_MINE}", [self._writer])

    def slices(self, parts: Iterable[list[T]]) -> Iterator[list[T]]:
        """Other writers can take the lock between these."""
        for some in self.db.paced(some for part in parts for some in chunks(part, SLICE_ROWS)):
            if not self._set("written_at", time.time()):
                raise StoreError(f"the recording stood still for over {_ABANDONED_S // 60} minutes, and was given up")
            yield some

    def show(self, fingerprint: str) -> None:
        self._set("fingerprint", fingerprint)

    def discard(self) -> None:
        self._set("written_at", 0)
        sweep(self.db)

    def _set(self, column: str, value: object) -> int:
        return self.db.execute(f"UPDATE result_recordings SET {column} = ? WHERE {_MINE}", [value, self._writer])


@contextmanager
def drafting(store: Database) -> Iterator[Draft]:
    draft = Draft(LongWrite(store, _LOCK_WAITS))
    try:
        with draft.db:
            yield draft
    except StoreError:
        if draft.db.is_split:  # it may be what filled the disk
            with suppress(StoreError), LongWrite(store) as draft.db:
                draft.discard()
        raise


def sweep(db: LongWrite) -> None:
    """Deletes the recordings that were pruned, discarded or abandoned, whoever owns them."""
    while found := db.query(
        "SELECT seq, run FROM result_recordings WHERE fingerprint IS NULL AND written_at < ? LIMIT 1",
        [time.time() - _ABANDONED_S],
    ):
        [(seq, run)] = found
        db.execute("UPDATE result_recordings SET writer = NULL WHERE seq = ?", [seq])
        deleted = db.execute(f"DELETE FROM results WHERE id IN ({_SOME_RESULTS})", [seq])
        deleted += db.execute(
            f"DELETE FROM result_traces WHERE recording = ? AND trace_key IN ({_SOME_TRACES})", [seq] * 2
        )
        if deleted < SLICE_ROWS:
            db.execute("DELETE FROM result_recordings WHERE seq = ?", [seq])
            drop_if_empty(db, run)
        db.give_way()
