"""A fixture of `capture` or of a watched test. It holds its trace ready made, with secrets taken out."""

from collections.abc import Iterator

from msgspec.structs import replace

from attestd.traces.formats.form import FileFormat
from attestd.traces.records import Record, shape_of
from attestd.wire.values import encode


def _traces(values: Iterator[Record]) -> Iterator[Record]:
    for record in values:
        members = shape_of(record.text)
        if "trace" in members:
            yield replace(record, text=encode({"id": members.get("name"), "trace": members["trace"]}))
        else:
            yield replace(record, text=b"", problem=record.problem or "is not a fixture: it has no `trace`")


FIXTURE = FileFormat("fixture", "an Attest fixture", lambda shape: "fixture_version" in shape, split=_traces)
"""A fixture that a watched test or `attest capture` wrote.

Tested on real files.
"""
