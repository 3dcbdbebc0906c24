"""Cuts records into chunks, keeps workers busy with a few of them, and hands the digests back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from attestd.bulk.chunks import Chunk, Digest
from attestd.bulk.reporting import report_path
from attestd.traces.records import Record, take_records
from attestd.wire.display import counted
from attestd.wire.limits import MIB

# A chunk is sized to take this long: enough to hide the cost of sending it, and little to wait for or do again.
_CHUNK_S = 0.2
_MOST_RECORDS = 512
_MOST_BYTES = MIB


class WorkersFailed(Exception):
    """The check cannot start or go on. The message is for the user."""


def always_lost(chunk: Chunk) -> WorkersFailed:
    first = chunk.records[0]
    return WorkersFailed(
        f"every worker that took the {counted(len(chunk.records), 'run')} from {first.file}:{first.line} on was lost; "
        "see whether they run out of memory"
    )


class Workers(Protocol):
    def window(self) -> int:
        """How many chunks should be under way."""

    def submit(self, chunk: Chunk) -> Callable[[], Digest]:
        """Starts on a chunk, and returns the function that waits for its digest."""

    def close(self) -> None: ...


def check_in_order(workers: Workers, records: Iterable[Record], fewest: int) -> Iterator[tuple[Chunk, Digest]]:
    """No chunk but the last, or one of large records, has fewer than `fewest`."""
    remaining = iter(records)
    under_way: deque[tuple[Chunk, Callable[[], Digest]]] = deque()
    number, size = 1, fewest
    while True:
        window = workers.window()
        while len(under_way) < window and (taken := take_records(remaining, min(size, _MOST_RECORDS), _MOST_BYTES)):
            chunk = Chunk(number, taken, {file: report_path(file) for file in {record.file for record in taken}})
            under_way.append((chunk, workers.submit(chunk)))
            number += len(taken)
        if not under_way:
            return
        chunk, wait = under_way.popleft()
        digest = wait()
        size = max(fewest, int(len(chunk.records) * _CHUNK_S / digest.seconds))
        yield chunk, digest
