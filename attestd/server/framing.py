"""Splits a byte stream into lines without ever holding an over-long one."""

import re
from collections.abc import Iterator

from attestd.wire.errors import RequestTooLarge
from attestd.wire.limits import MAX_LINE_BYTES
from attestd.wire.requests import ID_SEARCH_BYTES, Line, Unreadable, salvage_id

_is_blank = re.compile(rb"\s*+\Z").match
_past_blank_lines = re.compile(rb"(?:[^\S\n]*+\n)*+").match
_LINE_BREAK_BYTES = len(b"\r\n")


class LineSplitter:
    """Blank lines are dropped. A line over the limit, its line break aside, comes out as Unreadable."""

    def __init__(self, max_line_bytes: int = MAX_LINE_BYTES) -> None:
        self._limit = max_line_bytes
        self._line = bytearray()
        # While a line is being discarded: its start and its latest end.
        self._ends: tuple[bytes, bytes] | None = None

    @property
    def buffered(self) -> int:
        """How much of the present line is held."""
        return len(self._line)

    @property
    def is_between_lines(self) -> bool:
        return not self._line and self._ends is None

    def feed(self, chunk: bytes) -> Iterator[Line | Unreadable]:
        """The lines that `chunk` completes. An empty chunk is the end of the stream."""
        chunk, start = chunk or b"\n", 0
        while end := chunk.find(b"\n", start) + 1:
            self._extend(memoryview(chunk)[start:end])
            if (line := self._take()) is None:
                end = _past_blank_lines(chunk, end).end()  # type: ignore[union-attr]
            else:
                yield line
                del line  # before the wait for the next chunk
            start = end
        if start < len(chunk):
            self._extend(memoryview(chunk)[start:])

    def _extend(self, piece: memoryview) -> None:
        if self._ends is None and len(self._line) + len(piece) <= self._limit + _LINE_BREAK_BYTES:
            self._line += piece
            return
        head, tail = self._ends or _ends_of(self._release())
        self._ends = (head + piece[:ID_SEARCH_BYTES])[:ID_SEARCH_BYTES], (tail + piece)[-ID_SEARCH_BYTES:]

    def _take(self) -> Line | Unreadable | None:
        line, ends, self._ends = self._release(), self._ends, None
        if ends is None and (len(line) <= self._limit + 1 or bytes(line[-_LINE_BREAK_BYTES:]) == b"\r\n"):
            return None if _is_blank(line) else line
        refusal = RequestTooLarge("request too large", f"a line may have at most {self._limit} bytes")
        return Unreadable(refusal, salvage_id(*ends or _ends_of(line)))

    def _release(self) -> memoryview:
        line, self._line = memoryview(self._line), bytearray()
        return line


def _ends_of(line: memoryview) -> tuple[bytes, bytes]:
    return bytes(line[:ID_SEARCH_BYTES]), bytes(line[-ID_SEARCH_BYTES:])
