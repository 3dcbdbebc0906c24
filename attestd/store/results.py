"""Stored test results and their traces. What a status means is `attestd.results`'s business."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import astuple

from attestd.store.database import Transaction, chunks, insert_many, placeholders
from attestd.store.long_write import SLICE_ROWS
from attestd.store.result_runs import Run, storable


class Entry(Struct, array_like=True, gc=False):
    test_key: str
    # With its reviews applied, and without.
    status: str
    original_status: str
    test_id: str
    name: str
    file: str
    line: int
    # Both are JSON.
    test_metrics: bytes
    annex: bytes


class TraceEntry(Struct, array_like=True, gc=False):
    trace_key: str
    deflated: bytes


class Stored(Struct, gc=False):
    id: int
    run: int
    run_id: str
    recording: int | None
    ran_at: float
    entry: Entry


class Sighting(Struct, gc=False):
    """A result without its documents."""

    id: int
    test_key: str
    status: str
    ran_at: float
    test_id: str


class Namesake(Struct, gc=False):
    id: int
    test_key: str
    recording: int | None
    status: str
    annex: bytes


def key_of(name: str) -> str:
    """A short stand-in for a name of any length, for indexes and addresses."""
    return blake2b(storable(name).encode(), digest_size=10).hexdigest()


class ResultTable:
    """One owner's results, inside one transaction."""

    def __init__(self, db: Transaction, owner: str) -> None:
        self._db = db
        self._owner = owner

    def add(self, run: int, recording: int | None, ran_at: float, entries: Iterable[Entry]) -> None:
        columns = ("owner", "run", "recording", "ran_at", *Entry.__struct_fields__)
        shared = (self._owner, run, recording, ran_at)
        insert_many(self._db, "results", columns, (shared + astuple(entry) for entry in entries))

    def add_traces(self, recording: int, traces: Iterable[TraceEntry]) -> None:
        columns = ("owner", "recording", *TraceEntry.__struct_fields__)
        rows = ((self._owner, recording, *astuple(trace)) for trace in traces)
        insert_many(self._db, "result_traces", columns, rows, "ON CONFLICT DO NOTHING")

    def replace(self, result_id: int, entry: Entry) -> None:
        assignments = ", ".join(f"{name} = ?" for name in Entry.__struct_fields__)
        self._db.execute(f"UPDATE results SET {assignments} WHERE id = ?", [*astuple(entry), result_id])

    def namesakes(self, run: int, recording: int) -> list[Namesake]:
        """The run's results of each test that is both in this recording and in another: by test, oldest first."""
        if not self._db.query("SELECT 1 FROM result_recordings WHERE run = ? AND seq <> ? LIMIT 1", [run, recording]):
            return []
        tests = "SELECT test_key FROM shown_results WHERE run = ? AND recording"
        found = self._db.query(
            f"SELECT {', '.join(Namesake.__struct_fields__)} FROM shown_results WHERE run = ? "
            f"AND test_key IN ({tests} = ? INTERSECT {tests} <> ?) ORDER BY test_key, ran_at, id",
            [run, *[run, recording] * 2],
        )
        return [Namesake(*columns) for columns in found]

    def delete(self, ids: list[int]) -> None:
        for some in chunks(ids, SLICE_ROWS):
            self._db.execute(f"DELETE FROM results WHERE id IN {placeholders(len(some))}", some)

    def get(self, result_id: int) -> Stored | None:
        return next(iter(self._load([result_id])), None)

    def find(
        self,
        limit: int,
        run: int | None = None,
        status: str | None = None,
        test_key: str | None = None,
        before: int | None = None,
        after: int | None = None,
    ) -> list[Stored]:
        """Newest first, or with `after` oldest first."""
        asked = {"run = ?": run, "status = ?": status, "test_key = ?": test_key, "id < ?": before, "id > ?": after}
        conditions = {condition: value for condition, value in asked.items() if value is not None}
        # A run is its owner's. The index that starts with the owner is of use for one test only, and `||` hides it.
        if run is None:
            conditions["owner = ?" if test_key else "owner || '' = ?"] = self._owner
        found = self._db.query(
            f"SELECT id FROM shown_results WHERE {' AND '.join(conditions)} "
            f"ORDER BY id {'DESC' if after is None else 'ASC'} LIMIT ?",
            [*conditions.values(), limit],
        )
        return self._load([result_id for (result_id,) in found])

    def history(self, test_key: str, limit: int) -> list[Stored]:
        """One test's latest results, oldest first."""
        found = self._db.query(
            "SELECT id FROM shown_results WHERE owner = ? AND test_key = ? ORDER BY ran_at DESC, id DESC LIMIT ?",
            [self._owner, test_key, limit],
        )
        return self._load([result_id for (result_id,) in reversed(found)])

    def of_tests_with_both(self, rare: str, usual: str, runs: Sequence[Run], most_tests: int) -> list[Sighting]:
        """Since the earliest of these runs, the results of the tests that had both statuses, oldest first."""
        if not runs:
            return []
        period = [self._owner, min(run.facts.ran_at for run in runs)]
        found = self._db.query(
            f"SELECT {', '.join(Sighting.__struct_fields__)} FROM shown_results WHERE owner = ? AND ran_at >= ? "
            f"AND test_key IN (SELECT test_key FROM shown_results AS one WHERE run IN {placeholders(len(runs))} "
            "AND status = ? GROUP BY test_key HAVING EXISTS (SELECT 1 FROM shown_results AS other "
            "WHERE other.owner = ? AND other.ran_at >= ? AND other.test_key = one.test_key AND other.status = ?) "
            "ORDER BY count(*) DESC, max(id) DESC LIMIT ?) ORDER BY ran_at, id",
            [*period, *(run.seq for run in runs), rare, *period, usual, most_tests],
        )
        return [Sighting(*columns) for columns in found]

    def trace(self, recording: int, trace_key: str) -> bytes | None:
        found = self._db.query(
            "SELECT deflated FROM result_traces WHERE owner = ? AND recording = ? AND trace_key = ?",
            [self._owner, recording, trace_key],
        )
        return bytes(found[0][0]) if found else None

    def _load(self, ids: Sequence[int]) -> list[Stored]:
        if not ids:
            return []
        # By id alone: given a join or the owner as well, SQLite may walk every run or every result instead.
        found = self._db.query(
            "SELECT owner, id, run, (SELECT run_id FROM result_runs WHERE seq = run), recording, ran_at, "
            f"{', '.join(Entry.__struct_fields__)} FROM shown_results WHERE id IN {placeholders(len(ids))}",
            ids,
        )
        by_id = {
            result_id: Stored(result_id, run, run_id, recording, ran_at, Entry(*entry))
            for owner, result_id, run, run_id, recording, ran_at, *entry in found
            if owner == self._owner
        }
        return [by_id[result_id] for result_id in ids if result_id in by_id]
