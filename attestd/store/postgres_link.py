"""One connection to PostgreSQL. All that the store knows of psycopg is here."""

import re
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow

from attestd.store.database import StoreError, StoreLocked

T = TypeVar("T")

# Past this, a statement's server is taken for gone. It is longer than any wait for the write lock.
_ANSWER_S = 30.0
# What the URL's own parameters can change.
_DEFAULTS = {"connect_timeout": "3", "fallback_application_name": "attestd"}


class Disconnected(StoreError):
    """The server did not answer, so nothing is known of the last statement."""


class _Connection(psycopg.Connection[TupleRow]):
    """TCP's own timeouts miss a frozen server, whose kernel still answers."""

    answer_s = _ANSWER_S

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **keywords: Any) -> T:
        return super().wait(self._in_time(gen), *arguments, **keywords)

    def _in_time(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        deadline = time.monotonic() + self.answer_s
        ready = None
        try:
            # psycopg resumes this ten times a second, with nothing ready if the socket is silent.
            while (ready := (yield exchange.send(ready))) or time.monotonic() < deadline:
                pass
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        raise Disconnected(f"it did not answer within {self.answer_s:g} s")


class Link:
    """Raises only StoreError, with the bare cause."""

    def __init__(self, url: str) -> None:
        try:
            parameters: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "utf8"}
        except (psycopg.Error, UnicodeError):  # its text would quote the password
            raise StoreError("ATTEST_STORE_URL has an unknown parameter, a space, or a % not written as %25") from None
        try:
            with _translated():
                # Nothing is prepared, and so nothing outlives a transaction, which a connection pooler needs.
                self._connection = _Connection.connect(autocommit=True, prepare_threshold=None, **parameters)
        except UnicodeError:  # from Python's resolver, which psycopg lets through
            raise StoreError("its host name has a part that is empty or too long") from None
        self._cursor = psycopg.RawCursor(self._connection)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        self.execute(sql, parameters)
        with _translated():
            return self._cursor.fetchall()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        # TEXT holds no NUL. It is replaced in a question too, so what was stored with one is found with one.
        values = [value.replace("\0", "\ufffd") if type(value) is str else value for value in parameters]
        with _translated():
            return self._cursor.execute(_numbered(sql), values, binary=True).rowcount

    def control(self, statements: str, answer_s: float = _ANSWER_S) -> None:
        """Runs statements that have no parameters, in one round trip."""
        self._connection.answer_s = answer_s
        try:
            with _translated():
                self._cursor.execute(statements)
        finally:
            self._connection.answer_s = _ANSWER_S

    @property
    def is_idle(self) -> bool:
        return self._connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE

    def close(self) -> None:
        self._connection.close()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # The rest of a server's message can quote rows.
        cause = " ".join((error.diag.message_primary or str(error)).partition("\n")[0].split())
        if isinstance(error, psycopg.errors.LockNotAvailable):
            raise StoreLocked(f"database is locked: {cause}") from None
        raise (StoreError if error.diag.severity_nonlocalized == "ERROR" else Disconnected)(cause) from None


@lru_cache(maxsize=256)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
