"""Bytes that wait for the end of a run: in memory while they are few, then in TMPDIR."""

from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from attestd.wire.limits import MIB

_LENGTH_BYTES = 8


class Spool(SpooledTemporaryFile[bytes]):
    """A full disk stops no check. Look at `fault` before reading."""

    def __init__(self) -> None:
        super().__init__(MIB)
        self.fault: str | None = None

    def append(self, data: bytes) -> None:
        if self.fault:
            return
        try:
            self.write(data)
            self.flush()  # or the fault would come with a later seek or close
        except OSError as error:
            self.fault = f"a temporary file cannot be written: {error.strerror}; set TMPDIR to a folder with room"
            with suppress(OSError):
                self.close()

    def append_part(self, part: bytes) -> None:
        self.append(len(part).to_bytes(_LENGTH_BYTES) + part)

    def parts(self) -> Iterator[bytes]:
        """What `append_part` was given, one part at a time."""
        self.seek(0)
        while length := self.read(_LENGTH_BYTES):
            yield self.read(int.from_bytes(length))
