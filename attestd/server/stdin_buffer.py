"""What a worker has read from stdin, kept in memory that it shares with the engine. See `read_ahead`."""

import os
import re
from mmap import mmap
from typing import cast

from attestd.wire.limits import MAX_LINE_BYTES

# Two 64-bit numbers come before the bytes.
_SIZE, _REPLIED = 0, 1
_HEADER_BYTES = 16
BUFFER_BYTES = _HEADER_BYTES + MAX_LINE_BYTES
_is_blank = re.compile(rb"\s*+\Z").match


class StdinBuffer:
    """`space` is the last BUFFER_BYTES of a memory map."""

    def __init__(self, space: memoryview) -> None:
        self._map = cast("mmap", space.obj)
        self._header = space[:_HEADER_BYTES].cast("q")
        self._bytes = space[_HEADER_BYTES:]

    @property
    def held(self) -> memoryview:
        return self._bytes[: self._header[_SIZE]]

    @property
    def was_replied_to(self) -> bool:
        return bool(self._header[_REPLIED])

    def mark_replied(self) -> None:
        self._header[_REPLIED] = 1

    def clear(self) -> None:
        self._header[_SIZE] = self._header[_REPLIED] = 0

    def fill(self, stdin: int) -> memoryview | None:
        """Reads up to a line break, the stream's end or the buffer's. Returns what is held if that is one line."""
        searched, size = 0, self._header[_SIZE]
        # A memoryview cannot search, but the map behind it can.
        find, offset = self._map.find, len(self._map) - len(self._bytes)
        while (end := find(b"\n", offset + searched, offset + size)) < 0:
            if size == len(self._bytes) or not (count := os.readv(stdin, [self._bytes[size:]])):
                return None
            searched, size = size, size + count
            self._header[_SIZE] = size
        line = self._bytes[:size]
        return line if end == offset + size - 1 and not _is_blank(line) else None
