"""What models have already measured. When a cache is full, its least recently used entries go. Every call blocks."""

import time
from collections.abc import Iterable
from contextlib import suppress
from math import inf
from typing import Literal, get_args

from msgspec import Struct

from attestd.settings import Settings
from attestd.store.database import Database, StoreError, Transaction, chunks, placeholders
from attestd.store.long_write import SLICE_ROWS, LongWrite
from attestd.wire.limits import MIB

Kind = Literal["judge", "embedding"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# What an entry takes beside its payload: its other columns and its place in two indexes.
_ENTRY_BYTES = 256
# A hit rewrites an entry's time of use only this often, so that a cached rerun is all reads.
_TOUCH_INTERVAL_S = 3600
# After its limit is lowered, a cache shrinks by this much with each new entry, so that no one write takes long.
_SHRINK_BYTES = MIB
_MINE = "owner = ? AND kind = ?"


class CacheStats(Struct):
    entries: int
    bytes: int
    max_bytes: int


class ModelCache:
    """One owner's cache of one kind."""

    def __init__(self, store: Database, settings: Settings, owner: str, kind: Kind) -> None:
        self._store = store
        self._mine = [owner, kind]
        judge_mb = min(max(settings.judge_cache_max_mb, 10), 10_000)
        self._max_bytes = MIB * (judge_mb if kind == "judge" else settings.embedding_cache_max_mb)

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found = []
        with self._store.read() as db:
            for some in chunks(keys, SLICE_ROWS):
                found += db.query(
                    f"SELECT digest, payload, used_at FROM model_cache WHERE {_among(some)}", [*self._mine, *some]
                )
        now = time.time()
        if stale := [key for key, _, used_at in found if now - used_at > _TOUCH_INTERVAL_S]:
            with suppress(StoreError), LongWrite(self._store) as db:  # a store that is read-only still gives hits
                for some in db.paced(chunks(stale, SLICE_ROWS)):
                    db.execute(f"UPDATE model_cache SET used_at = ? WHERE {_among(some)}", [now, *self._mine, *some])
        return {key: bytes(payload) for key, payload, _ in found}

    def put(self, key: str, payload: bytes) -> None:
        size = len(payload) + _ENTRY_BYTES
        if size > self._max_bytes:
            return
        with self._store.write() as db:
            total = self._size(db)
            most = max(self._max_bytes, total - _SHRINK_BYTES)
            total += size - self._remove(db, [key])
            while total > most and (oldest := self._oldest(db, total - most)):
                total -= self._remove(db, oldest)
            db.execute(
                "INSERT INTO model_cache (owner, kind, digest, bytes, used_at, payload) VALUES (?, ?, ?, ?, ?, ?)",
                [*self._mine, key, size, time.time(), payload],
            )
            self._set_size(db, total)

    def stats(self) -> CacheStats:
        with self._store.read() as db:
            [(entries,)] = db.query(f"SELECT count(*) FROM model_cache WHERE {_MINE}", self._mine)
            return CacheStats(entries, self._size(db), self._max_bytes)

    def clear(self) -> int:
        """Returns how many entries there were."""
        removed = 0
        with LongWrite(self._store) as db:
            while keys := self._oldest(db, inf):
                self._set_size(db, self._size(db) - self._remove(db, keys))
                removed += len(keys)
                db.give_way()
        return removed

    def _size(self, db: Transaction) -> int:
        return sum(size for (size,) in db.query(f"SELECT bytes FROM model_cache_size WHERE {_MINE}", self._mine))

    def _set_size(self, db: Transaction, size: int) -> None:
        db.execute(
            "INSERT INTO model_cache_size (owner, kind, bytes) VALUES (?, ?, ?) "
            "ON CONFLICT (owner, kind) DO UPDATE SET bytes = excluded.bytes",
            [*self._mine, size],
        )

    def _oldest(self, db: Transaction, excess: float) -> list[str]:
        """The first few of the entries that must go to free `excess` bytes."""
        keys = []
        for key, size in db.query(
            f"SELECT digest, bytes FROM model_cache WHERE {_MINE} ORDER BY used_at LIMIT 32", self._mine
        ):
            if excess > 0:
                keys.append(key)
                excess -= size
        return keys

    def _remove(self, db: Transaction, keys: list[str]) -> int:
        """Returns the bytes freed."""
        values = [*self._mine, *keys]
        sizes = [size for (size,) in db.query(f"SELECT bytes FROM model_cache WHERE {_among(keys)}", values)]
        if sizes:
            db.execute(f"DELETE FROM model_cache WHERE {_among(keys)}", values)
        return sum(sizes)


def _among(keys: list[str]) -> str:
    return f"{_MINE} AND digest IN {placeholders(len(keys))}"
