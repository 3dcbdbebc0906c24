"""What a file format's module declares, and the run that it reads."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from attestd.traces.records import Record, Shape
from attestd.wire.trace import ABSENT, Trace


class Run(Struct, gc=False):
    name: str
    trace: Trace
    # The record's own assertions, as they were written.
    assertions: Raw = ABSENT
    group: str | None = None
    # Whether its label says that it is a good run.
    good: bool | None = None
    # Which case it is, if the record says so. It stays the same when the agent is run again.
    id: str = ""


class FileFormat(Struct, frozen=True):
    """Each function raises ValueError, with a message for the user, for input that it cannot read."""

    # For `--format`.
    name: str
    # With its article: "a Codex session".
    title: str
    # Whether a value of the file shows this format. A value is a line, an item of the file's list, or all of the file.
    recognises: Callable[[Shape], bool]
    # Reads a decoded record, with the error pattern. Without it, records are traces, transcripts or OTLP exports.
    read: Callable[[Any, str | None], Run] | None = None
    # Makes one record for each run from all the values of a file. Without it, each value is a run.
    split: Callable[[Iterator[Record]], Iterator[Record]] | None = None
    # The file whose run includes this one, such as a sub-agent's parent. It is asked about every file.
    part_of: Callable[[Path], Path | None] | None = None
