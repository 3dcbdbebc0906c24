"""From the names on a command line to one record for each run.

A file's first values decide its format. If they show none, the file gets one problem, and none of it is read.
"""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from attestd.files import FileProblem
from attestd.traces.formats.archives import is_archive, values_in_archive
from attestd.traces.formats.catalog import FORMATS, format_shown
from attestd.traces.formats.form import FileFormat
from attestd.traces.formats.plain import MESSAGES, PLAIN
from attestd.traces.formats.unknown import not_understood
from attestd.traces.records import (
    MAX_RUN_BYTES,
    OPENS_EXPORT,
    Record,
    Shape,
    follow,
    is_message,
    items_in,
    keys_in,
    read_values,
    shape_of,
    take_records,
    too_large,
)
from attestd.wire.display import clip
from attestd.wire.limits import MAX_LINE_BYTES, MIB

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval")
# A log can open with many lines of bookkeeping.
_SAMPLE_VALUES, _SAMPLE_BYTES = 100, 4 * MIB
# Up to this many odd records among traces and transcripts are each named, whatever their share.
_FEW = 3


def files_named(names: Iterable[str], skipped: Path | None = None) -> list[str]:
    """Opens folders and globs, without the file `skipped`. Raises FileProblem for a name that gives no file."""
    files = [file for name in names for file in _files(name, os.path.realpath(skipped) if skipped else None)]
    owners = {file: owner for file in files if (owner := _owner(file))}
    given = {os.path.realpath(file) for file in files} if owners else ()
    return [file for file in files if owners.get(file) not in given]


def _files(name: str, skipped: str | None) -> list[str]:
    if name == "-" or (os.path.exists(name) and not os.path.isdir(name)):
        return [name]
    matches = [name] if os.path.isdir(name) else sorted(glob.glob(os.path.expanduser(name), recursive=True))
    found = dict.fromkeys(file for match in matches for file in (_walk(match) if os.path.isdir(match) else [match]))
    if files := [file for file in found if not skipped or os.path.realpath(file) != skipped]:
        return files
    raise FileProblem(f"{name}: holds no {', '.join(_SUFFIXES)} file" if matches else f"{name}: no such file")


def _walk(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise FileProblem(f"{error.filename}: cannot be read: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_SUFFIXES) and not name.startswith("."):
                yield os.path.join(parent, name)


def _owner(file: str) -> str | None:
    path = Path(file).absolute()
    owners = (each.part_of(path) for each in FORMATS.values() if each.part_of)
    with suppress(OSError):  # the file is then read by itself, which names the problem
        return next((os.path.realpath(owner) for owner in owners if owner and owner != path), None)
    return None


def read_records(name: str, format_name: str | None = None, at: str = "") -> Iterator[Record]:
    """`-` is stdin. `at` is the path of the messages in each record. Problems are records too."""
    values = values_in_archive(name) if is_archive(name) else read_values(name)
    sample = take_records(values, _SAMPLE_VALUES, _SAMPLE_BYTES)
    if not sample:
        return
    if not at and _lists_records(sample[0]):
        values = chain.from_iterable(map(items_in, chain(sample, values)))
        sample = take_records(values, _SAMPLE_VALUES, _SAMPLE_BYTES)
    chosen = MESSAGES if at else FORMATS[format_name] if format_name else _recognise(sample)
    if chosen is None:
        yield not_understood(sample)
        return
    if (format_name or at) and (refusal := _mismatch(chosen, sample, at)):
        yield refusal
        return
    is_plain, values = chosen in PLAIN, chain(sample, values)
    del sample
    try:
        for record in chosen.split(values) if chosen.split else values:
            record.format, record.at = chosen.name, at
            if len(record.text) > MAX_LINE_BYTES:
                limit = MAX_LINE_BYTES if is_plain and not OPENS_EXPORT.match(record.text) else MAX_RUN_BYTES
                if len(record.text) > limit:
                    record.text, record.problem = b"", too_large(limit)
            yield record
    except (ValueError, OSError, RecursionError) as error:
        line = getattr(error, "line", 1)
        yield Record(name, line, problem=f"looks like {chosen.title}, but cannot be read: {error}")


def _recognise(sample: list[Record]) -> FileFormat | None:
    shapes = [shape for record in sample if (shape := shape_of(record.text))]
    found = next(filter(None, map(format_shown, shapes)), None)
    if found in PLAIN:
        # Some other tool's log may have a line or two with a member called `messages` or `output`.
        odd = sum(not any(each.recognises(shape) for each in PLAIN) for shape in shapes)
        return None if odd > max(_FEW, len(shapes) - odd) else found
    return found


def _mismatch(chosen: FileFormat, sample: list[Record], at: str) -> Record | None:
    """One problem in place of one for each value, if the user's option fits none of them."""
    shapes = [shape for record in sample if (shape := shape_of(record.text))]
    if at:
        return None if any(_has(shape, at) for shape in shapes) else not_understood(sample, f"has no `{clip(at, 100)}`")
    if any(map(chosen.recognises, shapes)):
        return None
    if other := _recognise(sample):
        advice = f"It looks like {other.title}: try --format {other.name}"
        problem = f"the file is not {chosen.title}, so none of it was read. {advice}"
        return Record(sample[0].file, sample[0].line, problem=problem)
    return not_understood(sample, f"is not {chosen.title}")


def _has(shape: Shape, at: str) -> bool:
    with suppress(KeyError, ValueError):
        return bool(list(follow(shape, keys_in(at))))
    return False


def _lists_records(record: Record) -> bool:
    """Whether the value is a list of runs, spans or events, and not of one run's messages."""
    first = next(items_in(record), None) if record.text.startswith(b"[") else None
    shape = shape_of(first.text) if first and first.text.startswith(b"{") else {}
    return not is_message(shape) and format_shown(shape) is not None
