"""The database that many machines share. The driver is imported with the first transaction.

Writers take one advisory lock, so that they run one at a time as in SQLite, and the same SQL is right in both.
Readers see a snapshot and take no lock. Idle connections are kept, and one that has gone stale is replaced.
"""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from attestd.store.database import LOCK_WAIT_S, CommitUnknown, StoreError, Transaction, not_readable
from attestd.store.migrations import FORMAT_VERSION, migrate, stored_version

if TYPE_CHECKING:
    from attestd.store.postgres_link import Link

# With its one writer, a process holds at most four of the server's connections.
_MOST_READERS = 3
# Starting a transaction is no work, so a server that takes longer is gone.
_BEGIN_S = 3.0
# After a failed try to connect, the store fails at once for this many times as long as the try took.
_REST_FACTOR = 5

# A client that froze or vanished must not keep the write lock from everyone else.
_LOCAL_SETTINGS = "SET LOCAL search_path = attestd; SET LOCAL idle_in_transaction_session_timeout = '20s'"
_BEGIN_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_LOCAL_SETTINGS}"
# Otherwise a crash of the server could undo a reservation whose call was already sent.
_DURABLE = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
# Each statement takes a new snapshot, and so sees all that the lock's last holder wrote.
_BEGIN_WRITE = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_LOCAL_SETTINGS}; {_DURABLE}"
_LOCK_KEY = int.from_bytes(b"attestd")


class PostgresDatabase:
    column_types: Mapping[str, str] = {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "blob": "BYTEA"}
    patience_s = 1.0

    def __init__(self, url: str, lock_wait_s: float = LOCK_WAIT_S, read_only: bool = False) -> None:
        # A password can stand after the user's name or among the parameters.
        self.location = re.sub(r"(?<=//)([^:@/]*):[^@/]*@", r"\1@", url, count=1).partition("?")[0]
        self._url = url
        self._read_only = read_only
        self._lock_wait_s = lock_wait_s
        self._idle: list[Link] = []
        self._readers = threading.Semaphore(_MOST_READERS)
        self._writer = threading.Semaphore(1)
        self._outage = ""
        self._retry_at = float("-inf")

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction(writes=False)

    def write(self) -> AbstractContextManager[Transaction]:
        return self._transaction(writes=True)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[Transaction]:
        try:
            with self._holding(self._writer if writes else self._readers):
                link = self._begin(_BEGIN_WRITE if writes and not self._read_only else _BEGIN_READ)
                try:
                    if writes:
                        self._lock(link)
                    yield link
                    _commit(link, writes)
                finally:
                    if link.is_idle:
                        self._idle.append(link)
                    else:
                        link.close()  # which rolls back, and waits for no answer
        except StoreError as fault:
            raise type(fault)(f"the store {self.location} cannot be used: {fault}") from None

    @contextmanager
    def _holding(self, slots: threading.Semaphore) -> Iterator[None]:
        if not slots.acquire(timeout=self._lock_wait_s):
            raise StoreError("it is too slow: this process's connections to it stay busy")
        try:
            yield
        finally:
            slots.release()

    def _begin(self, statements: str) -> "Link":
        with suppress(IndexError):
            link = self._idle.pop()
            try:
                link.control(statements, _BEGIN_S)
                return link
            except StoreError:  # the server has restarted, or dropped its idle connections
                link.close()
                self.close()
        link = self._connect()
        try:
            self._prepare(link)
            link.control(statements, _BEGIN_S)
        except BaseException:
            link.close()
            raise
        return link

    def _connect(self) -> "Link":
        from attestd.store.postgres_link import Link

        if (started := time.monotonic()) < self._retry_at:
            raise StoreError(self._outage)
        try:
            return Link(self._url)
        except StoreError as fault:
            now = time.monotonic()
            self._outage, self._retry_at = str(fault), now + _REST_FACTOR * (now - started)
            raise

    def _prepare(self, link: "Link") -> None:
        link.control(_BEGIN_READ, _BEGIN_S)
        is_empty = "store_format" not in _tables(link)
        is_current = not is_empty and stored_version(link) == FORMAT_VERSION
        link.control("COMMIT")
        if is_current:
            return
        if self._read_only:
            raise not_readable(is_empty)
        link.control(_BEGIN_WRITE)
        self._lock(link)
        if link.query("SELECT current_setting('server_encoding')") not in ([("UTF8",)], [("SQL_ASCII",)]):
            raise StoreError("its encoding cannot hold every character; create it with ENCODING 'UTF8'")
        if (tables := _tables(link)) and "store_format" not in tables:
            raise StoreError("its schema attestd holds another program's tables")
        # IF NOT EXISTS would need the right to create one even where an administrator has made it.
        if not link.query("SELECT 1 FROM pg_namespace WHERE nspname = 'attestd'"):
            link.execute("CREATE SCHEMA attestd")
        migrate(link, self.column_types)
        link.control("COMMIT")

    def _lock(self, link: "Link") -> None:
        wait_ms = int(self._lock_wait_s * 1000)
        link.control(f"SET LOCAL lock_timeout = {wait_ms}; SELECT pg_advisory_xact_lock({_LOCK_KEY})")


def _tables(db: Transaction) -> set[str]:
    return {name for (name,) in db.query("SELECT tablename FROM pg_tables WHERE schemaname = 'attestd'")}


def _commit(link: "Link", writes: bool) -> None:
    from attestd.store.postgres_link import Disconnected

    try:
        link.control("COMMIT")
    except Disconnected as fault:
        if writes:
            raise CommitUnknown(f"{fault}; the last change may or may not have been saved") from None
