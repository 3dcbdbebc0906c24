"""Pinned baselines. One is only ever read or replaced whole, so it is one row: an overview and a document."""

from typing import Self

from msgspec import Struct
from msgspec.structs import astuple

from attestd.store.database import Database, insert_many


class Overview(Struct):
    tag: str
    assertion_count: int
    passed: int
    soft_failed: int
    hard_failed: int
    total_cost: float
    total_duration_ms: int
    pinned_at: str


class Baselines:
    def __init__(self, store: Database, owner: str) -> None:
        self._store = store
        self._owner = owner

    @classmethod
    def of(cls, store: Database, owner: str, settings: object) -> Self:
        return cls(store, owner)

    def replace(self, overview: Overview, document: bytes) -> None:
        columns = ("owner", *Overview.__struct_fields__, "document")
        with self._store.write() as db:
            db.execute("DELETE FROM baselines WHERE owner = ? AND tag = ?", [self._owner, overview.tag])
            insert_many(db, "baselines", columns, [(self._owner, *astuple(overview), document)])

    def overviews(self) -> list[Overview]:
        """Sorted by tag, here because databases collate differently."""
        with self._store.read() as db:
            found = db.query(
                f"SELECT {','.join(Overview.__struct_fields__)} FROM baselines WHERE owner = ?", [self._owner]
            )
        return [Overview(*columns) for columns in sorted(found)]

    def document(self, tag: str) -> bytes | None:
        with self._store.read() as db:
            found = db.query("SELECT document FROM baselines WHERE owner = ? AND tag = ?", [self._owner, tag])
        return bytes(found[0][0]) if found else None

    def delete(self, tag: str) -> int:
        """Returns how many assertions it held."""
        key = [self._owner, tag]
        with self._store.write() as db:
            found = db.query("SELECT assertion_count FROM baselines WHERE owner = ? AND tag = ?", key)
            db.execute("DELETE FROM baselines WHERE owner = ? AND tag = ?", key)
        return found[0][0] if found else 0
