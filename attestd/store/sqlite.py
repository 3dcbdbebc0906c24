"""The default database: one private SQLite file that many engines share.

On a local disk it uses the write-ahead log. That needs memory which all its users share, so on a network file system
it uses the rollback journal. A file that has left the log never goes back: the file server sees it as local too.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from attestd.store.database import LOCK_WAIT_S, StoreError, StoreLocked, Transaction, not_readable
from attestd.store.file_system import is_local
from attestd.store.migrations import FORMAT_VERSION, migrate, stored_version

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class _Connection:
    def __init__(self, path: Path, lock_wait_s: float) -> None:
        self.sqlite = sqlite3.connect(path, timeout=lock_wait_s, isolation_level=None, check_same_thread=False)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.sqlite.execute(sql, parameters).fetchall()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self.sqlite.execute(sql, parameters).rowcount

    @contextmanager
    def transaction(self, mode: str) -> Iterator[None]:
        self.execute(f"BEGIN {mode}")
        with self.sqlite:  # commits, or rolls back
            yield


class SqliteDatabase:
    column_types: Mapping[str, str] = {"serial": "INTEGER PRIMARY KEY", "blob": "BLOB"}
    patience_s = 2.0

    def __init__(self, path: Path, lock_wait_s: float = LOCK_WAIT_S, read_only: bool = False) -> None:
        self.location = str(path)
        self._path = path
        self._read_only = read_only
        self._lock_wait_s = lock_wait_s
        self._idle: list[_Connection] = []
        self._opening = threading.Lock()
        self._damage: str | None = None

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction("DEFERRED")

    def write(self) -> AbstractContextManager[Transaction]:
        return self._transaction("IMMEDIATE")

    def close(self) -> None:
        while self._idle:
            with suppress(sqlite3.Error):
                self._idle.pop().sqlite.close()

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[Transaction]:
        if self._damage:
            raise StoreError(self._damage)
        try:
            connection = self._borrow()
            try:
                with connection.transaction(mode):
                    yield connection
            finally:
                self._idle.append(connection)
        except sqlite3.Error as error:
            message = f"the store {self.location} cannot be used: {error}"
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE_CODES:
                # Never written again by this process, so that what is left can be recovered.
                self._damage = message = f"{message}; it was left as it is: move it away to start a new one"
            elif code == sqlite3.SQLITE_IOERR:  # a full disk often shows as this, not as SQLITE_FULL
                message += "; check that its disk has room"
            raise (StoreLocked if code == sqlite3.SQLITE_BUSY else StoreError)(message) from None

    def _borrow(self) -> _Connection:
        with suppress(IndexError):
            return self._idle.pop()
        with self._opening:
            try:
                return self._connect()
            except (OSError, StoreError) as error:
                raise StoreError(f"the store {self.location} cannot be used: {error}") from None

    def _connect(self) -> _Connection:
        if str(self._path).startswith("~"):
            raise StoreError("there is no such home folder; set ATTEST_CACHE_DIR")
        if not self._read_only:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # O_EXCL: closing a second handle on a file would drop SQLite's locks on it.
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        elif not self._path.exists():
            raise not_readable(is_empty=True)
        connection = _Connection(self._path, self._lock_wait_s)
        try:
            self._prepare(connection)
        except BaseException:
            connection.sqlite.close()
            raise
        return connection

    def _prepare(self, connection: _Connection) -> None:
        tables = {name for (name,) in connection.query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if tables and "store_format" not in tables:
            raise StoreError("it is another program's database")
        is_current = bool(tables) and stored_version(connection) == FORMAT_VERSION
        if self._read_only:
            if not is_current:
                raise not_readable(is_empty=not tables)
            connection.execute("PRAGMA query_only = ON")
            return
        if not is_local(self._path.resolve().parent):
            self._set_journal(connection, "DELETE")
        elif not tables:
            self._set_journal(connection, "WAL")
        if not is_current:
            with connection.transaction("IMMEDIATE"):
                migrate(connection, self.column_types)
        # With WAL, a commit survives a killed process without an fsync of its own.
        has_log = connection.query("PRAGMA journal_mode") == [("wal",)]
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if has_log else 'FULL'}")
        connection.execute("PRAGMA foreign_keys = ON")

    def _set_journal(self, connection: _Connection, mode: str) -> None:
        # SQLite skips its busy handler for this statement when another engine has the file open.
        deadline = time.monotonic() + self._lock_wait_s
        while True:
            try:
                connection.query(f"PRAGMA journal_mode = {mode}")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
