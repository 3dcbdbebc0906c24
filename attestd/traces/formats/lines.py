"""Runs that take many lines, and perhaps many files.

The lines of a run travel to a worker as one record, `{"lines": [[number, value]], "files": {name: [[number, value]]}}`.
A line that cannot be read stops the whole file, since it could have held a call.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from attestd.files import FileProblem
from attestd.traces.records import MAX_VALUE_BYTES, BadValue, Record, Shape, read_values, shape_of, too_large, value_of
from attestd.wire.repeats import refuse_repeated_keys
from attestd.wire.values import encode

Line = tuple[int, dict[str, Any]]

_permit: ContextVar[Callable[[Path], object]] = ContextVar("permit", default=lambda _: None)


class Log(Struct):
    lines: list[Line]
    # The other files of the run, such as those of sub-agents.
    files: dict[str, list[Line]]


def is_log(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"lines", "files"}


def log_in(value: Any) -> Log:
    return msgspec.convert(value, Log)


def checked(values: Iterable[Record], keep: Callable[[Shape], bool] = lambda _: True) -> Iterator[tuple[Record, Shape]]:
    """The lines to keep, each with its members. Raises BadValue."""
    size = 0
    for record in values:
        shape = shape_of(record.text) if record.text.startswith(b"{") else None
        if not shape and not isinstance(value_of(record), dict):
            raise BadValue("expected a JSON object", record.line)
        if shape and keep(shape):
            if (size := size + len(record.text)) > MAX_VALUE_BYTES:
                raise BadValue(too_large(MAX_VALUE_BYTES), record.line)
            yield record, shape


@contextmanager
def only_reading(permit: Callable[[Path], object]) -> Iterator[None]:
    """In this block, a file that another leads to is read only if `permit` raises no FileProblem for it."""
    token = _permit.set(permit)
    try:
        yield
    finally:
        _permit.reset(token)


def lines_of(path: Path, keep: Callable[[Shape], bool] = lambda _: True) -> list[Record]:
    """Of a file that belongs to another's run. Raises ValueError."""
    try:
        _permit.get()(path)
        return [record for record, _ in checked(read_values(str(path)), keep)]
    except FileProblem as problem:
        raise ValueError(problem) from None
    except BadValue as error:
        raise ValueError(f"{path}:{error.line}: {error}") from None


def first_shape(path: Path) -> Shape:
    try:
        _permit.get()(path)
    except FileProblem:
        return {}
    first = next(read_values(str(path)), None) if path.is_file() else None
    return shape_of(first.text) if first else {}


def stem(path: Path) -> str:
    """Without the extension, and without that of its compression."""
    return Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem


def beside(path: Path) -> Path:
    """The file itself, or its compressed form if only that is there."""
    forms = [path.with_name(path.name + suffix) for suffix in ("", ".gz", ".zst")]
    return next((form for form in forms if form.is_file()), path)


def as_record(lines: list[Record], files: Mapping[str, list[Record]] = {}) -> Record:
    others = b",".join(
        b"%b:%b" % (encode(name.encode(errors="replace").decode()), _list(files[name])) for name in files
    )
    text = b'{"lines":%b,"files":{%b}}' % (_list(lines), others)
    return Record(lines[0].file, lines[0].line, text, offset=lines[-1].offset)


def _list(lines: list[Record]) -> bytes:
    return b"[%b]" % b",".join(b"[%d,%b]" % (line.line, line.text) for line in lines)


def items_of(record: Record, member: Raw, name: str) -> list[Record]:
    """One record for each item of a list in `record`, at the line where the item starts. Raises BadValue."""
    text = bytes(member)
    if not text.startswith(b"[") or not (items := msgspec.json.decode(text, type=list[Raw])):
        raise BadValue(f"it has no `{name}`", record.line)
    try:
        refuse_repeated_keys(record.text, is_read=lambda _: False)
    except (ValueError, RecursionError) as error:
        raise BadValue(str(error), record.line) from None
    found, line, place = [], record.line, 0
    # Where NaN had to be repaired, the list is no longer a piece of the record's text.
    whole, start = (record.text, start) if (start := record.text.find(text)) >= 0 else (text, 0)
    for item in map(bytes, items):
        start = whole.index(item, start)
        line += whole.count(b"\n", place, start)
        found.append(Record(record.file, line, item, offset=record.offset))
        place, start = start, start + len(item)
    return found
