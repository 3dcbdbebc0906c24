"""What the store's tables need from a database."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

# How long to wait for another engine's write.
LOCK_WAIT_S = 10.0
# Both databases take at least this many parameters in one statement.
_MAX_PARAMETERS = 30_000


class StoreError(Exception):
    """The store cannot be used. The message names the cause and holds no secret."""


class CommitUnknown(StoreError):
    """The answer to a commit was lost. Trying the write again could make it twice."""


class StoreLocked(StoreError):
    """Another writer held the store for the whole wait. Trying again may work."""


class Transaction(Protocol):
    """SQL takes `?` placeholders."""

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Returns how many rows changed."""


class Database(Protocol):
    """Safe to share between threads. Opens on first use, and raises only StoreError."""

    # Where the data is, fit to show.
    location: str
    # What `$serial` and `$blob` stand for in the schema files.
    column_types: Mapping[str, str]
    # A write that has not begun after this long may never begin, so no check should wait for it.
    patience_s: float

    def read(self) -> AbstractContextManager[Transaction]:
        """One consistent snapshot. Waits for no writer."""

    def write(self) -> AbstractContextManager[Transaction]:
        """All or nothing, and one at a time across every process, so read-then-write is safe inside it."""

    def close(self) -> None: ...


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def placeholders(count: int) -> str:
    return f"({','.join('?' * count)})"


def insert_many(
    db: Transaction, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], suffix: str = ""
) -> None:
    """Many rows a statement: one round trip, and one release of the GIL, for each chunk."""
    row_slots = placeholders(len(columns))
    for chunk in chunks(rows, min(512, _MAX_PARAMETERS // len(columns))):
        while chunk:
            # Sizes are powers of two, because drivers keep a large prepared statement for each size that they meet.
            size = 1 << (len(chunk).bit_length() - 1)
            statement = f"INSERT INTO {table} ({','.join(columns)}) VALUES {','.join([row_slots] * size)} {suffix}"
            db.execute(statement, [*chain.from_iterable(chunk[:size])])
            del chunk[:size]


def not_readable(is_empty: bool) -> StoreError:
    """Why a store that was opened only to be read cannot be."""
    older = "it has an older format; `attestd results list` brings it up to date"
    return StoreError("it holds nothing yet; run your tests first" if is_empty else older)
