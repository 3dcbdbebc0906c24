"""The values in an Inspect AI `.eval` file, which is a zip archive with a header and one file for each sample."""

import os
import sys
import zlib
from collections.abc import Iterator

from attestd.traces.records import MAX_VALUE_BYTES, Record, too_large

_HEADERS = ("header.json", "_journal/start.json")


def is_archive(name: str) -> bool:
    """A pipe is never opened here, since what is read from it is gone."""
    if name == "-" or not (os.path.isfile(name) and os.access(name, os.R_OK)):
        return False
    with open(name, "rb") as file:
        return file.read(4) == b"PK\3\4"


def values_in_archive(name: str) -> Iterator[Record]:
    """A sample's line is its position in the archive."""
    # Inspect compresses with Zstandard, which Python has had since 3.14.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    line = 1
    try:
        with zipfile.ZipFile(name) as archive:
            # A sample that was run again is written again, and the last one counts.
            members = {each.filename: each for each in archive.infolist()}
            if (header := next(filter(members.__contains__, _HEADERS), None)) is None:
                yield Record(name, line, problem="is a zip archive, but not Inspect's; unpack it first")
                return
            samples = [each for each in members if each.startswith("samples/") and each.endswith(".json")]
            for position, member in enumerate(members[each] for each in [header, *samples]):
                line, offset = max(position, 1), member.header_offset + member.compress_size
                with archive.open(member) as file:
                    text = file.read(MAX_VALUE_BYTES + 1).strip() if member.file_size <= MAX_VALUE_BYTES else None
                yield Record(name, line, text or b"", None if text is not None else too_large(MAX_VALUE_BYTES), offset)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, ZstdError) as error:
        yield Record(name, line, problem=f"is a zip archive that cannot be read: {error}")
