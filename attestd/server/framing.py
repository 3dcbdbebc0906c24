"""Splits a byte stream into lines without ever holding an over-long one."""

from attestd.wire.errors import RequestTooLarge
from attestd.wire.limits import MAX_LINE_BYTES
from attestd.wire.requests import ID_SEARCH_BYTES, Line, Unreadable, salvage_id


class LineSplitter:
    """Blank lines are dropped. A line over the limit, its line break aside, comes out as Unreadable."""

    def __init__(self, max_line_bytes: int = MAX_LINE_BYTES) -> None:
        self._limit = max_line_bytes
        self._partial = bytearray()
        # While a line is being discarded: its start. `_partial` then holds only its latest end.
        self._discarded_head: bytearray | None = None

    @property
    def buffered(self) -> int:
        return len(self._partial)

    def feed(self, chunk: bytes) -> list[Line | Unreadable]:
        """The lines that `chunk` completes. An empty chunk is the end of the stream."""
        if not chunk:
            return self.feed(b"\n")
        lines: list[Line | Unreadable] = []
        start = 0
        # A line keeps its line break: the usual chunk is one whole line, and then nothing is copied.
        while end := chunk.find(b"\n", start) + 1:
            piece = chunk[start:end]
            line = self._complete(piece[:-1]) if self._partial or end - start > self._limit else piece
            if isinstance(line, Unreadable) or (line and not line.isspace()):
                lines.append(line)
            start = end
        if start < len(chunk):
            self._extend(chunk[start:])
        return lines

    def _extend(self, piece: bytes) -> None:
        self._partial += piece
        over = len(self._partial) - self._partial.endswith(b"\r") > self._limit
        if over and self._discarded_head is None:
            self._discarded_head = self._partial[:ID_SEARCH_BYTES]
        if self._discarded_head is not None:
            self._partial = self._partial[-ID_SEARCH_BYTES:]

    def _complete(self, last_piece: bytes) -> Line | Unreadable:
        self._extend(last_piece)
        line, head = self._partial, self._discarded_head
        self._partial, self._discarded_head = bytearray(), None
        if head is None:
            return line
        refusal = RequestTooLarge("request too large", f"a line may have at most {self._limit} bytes")
        return Unreadable(refusal, salvage_id(head, line))
