"""What a worker has read from stdin, kept in memory that it shares with the engine. See `read_ahead`."""

import os
import re
from mmap import mmap
from select import select
from typing import cast

from attestd.wire.limits import MAX_LINE_BYTES

# Two 64-bit numbers follow the bytes. Other jobs put their data at the start of the same space.
_SIZE, _REPLIED = 0, 1
BUFFER_BYTES = MAX_LINE_BYTES + 16
_is_blank = re.compile(rb"\s*+\Z").match


class StdinBuffer:
    """`space` is the last BUFFER_BYTES of a memory map."""

    def __init__(self, space: memoryview) -> None:
        self._map = cast("mmap", space.obj)
        self._numbers = space[MAX_LINE_BYTES:].cast("q")
        self._bytes = space[:MAX_LINE_BYTES]

    @property
    def held(self) -> memoryview:
        return self._bytes[: self._numbers[_SIZE]]

    @property
    def was_replied_to(self) -> bool:
        return bool(self._numbers[_REPLIED])

    def mark_replied(self) -> None:
        self._numbers[_REPLIED] = 1

    def clear(self) -> None:
        self._numbers[_SIZE] = self._numbers[_REPLIED] = 0

    def fill(self, stdin: int) -> memoryview | None:
        """Reads up to a line break, the stream's end or the buffer's. Returns what is held if that is one line."""
        searched, size = 0, self._numbers[_SIZE]
        # A memoryview cannot search, but the map behind it can.
        find, offset = self._map.find, len(self._map) - BUFFER_BYTES
        while (end := find(b"\n", offset + searched, offset + size)) < 0:
            if size == MAX_LINE_BYTES:
                return None
            # A process that is killed while it waits in `read` can still take the next bytes with it.
            select([stdin], [], [])
            if not (count := os.readv(stdin, [self._bytes[size:]])):
                return None
            searched, size = size, size + count
            self._numbers[_SIZE] = size
        line = self._bytes[:size]
        return line if end == offset + size - 1 and not _is_blank(line) else None
