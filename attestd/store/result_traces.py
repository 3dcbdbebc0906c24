"""The traces of stored results. Those that the user did not ask for have a bound on their total size."""

from collections.abc import Iterable

from msgspec import Struct

from attestd.store.database import Transaction, insert_many
from attestd.store.long_write import SLICE_ROWS
from attestd.store.results import key_of

_BOUNDED = "FROM result_traces WHERE owner = ? AND bounded_bytes IS NOT NULL"


class TraceEntry(Struct, array_like=True, gc=False):
    trace_key: str
    deflated: bytes
    # Before deflating. None if the user asked for the trace.
    size: int | None = None
    # The key of the test, if it passed. Such a trace stays until the test passes again.
    passed_test: str | None = None


class TraceTable:
    """One owner's traces, inside one transaction."""

    def __init__(self, db: Transaction, owner: str) -> None:
        self._db = db
        self._owner = owner

    def add(self, recording: int, project: str, traces: Iterable[TraceEntry]) -> None:
        columns = ("owner", "recording", "trace_key", "deflated", "bounded_bytes", "last_pass_of")
        rows = (
            (
                self._owner,
                recording,
                trace.trace_key,
                trace.deflated,
                None if trace.size is None else len(trace.deflated),
                trace.passed_test and key_of(project + trace.passed_test),
            )
            for trace in traces
        )
        insert_many(self._db, "result_traces", columns, rows, "ON CONFLICT DO NOTHING")

    def get(self, recording: int | None, trace_key: str) -> bytes | None:
        found = self._db.query(
            "SELECT deflated FROM result_traces WHERE recording = ? AND trace_key = ? AND owner = ?",
            [recording or 0, trace_key, self._owner],
        )
        return bytes(found[0][0]) if found else None

    def drop_earlier_passes(self, recording: int) -> None:
        self._db.execute(
            "DELETE FROM result_traces WHERE owner = ? AND recording <> ? AND last_pass_of IS NOT NULL AND "
            "last_pass_of IN (SELECT last_pass_of FROM result_traces WHERE recording = ?)",
            [self._owner, recording, recording],
        )

    def shrink(self, most_bytes: int) -> bool:
        """Deletes some of the oldest traces that are over the bound. Says whether there were any."""
        surplus = int(self._db.query(f"SELECT coalesce(sum(bounded_bytes), 0) {_BOUNDED}", [self._owner])[0][0])
        if (surplus := surplus - most_bytes) <= 0:
            return False
        oldest = f"SELECT recording, trace_key, bounded_bytes {_BOUNDED} ORDER BY recording, trace_key LIMIT ?"
        for *key, size in self._db.query(oldest, [self._owner, 8 * SLICE_ROWS]):
            self._db.execute("DELETE FROM result_traces WHERE recording = ? AND trace_key = ?", key)
            if (surplus := surplus - size) <= 0:
                break
        return True
