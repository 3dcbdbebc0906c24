"""Bytes that wait for the end of a run: in memory while they are few, then in TMPDIR."""

from contextlib import suppress
from tempfile import SpooledTemporaryFile

from attestd.wire.limits import MIB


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
