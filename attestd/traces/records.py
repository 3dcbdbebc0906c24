"""Streams the records of a JSON or JSON Lines file, holding one at a time."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial, reduce
from itertools import chain
from typing import BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from attestd.wire.limits import MAX_LINE_BYTES, MIB
from attestd.wire.repair import decode_leniently

T = TypeVar("T")

# One OTLP export holds many traces, so it may be larger than a record.
MAX_EXPORT_BYTES = 64 * MIB
OPENS_EXPORT = re.compile(rb'[\s\[]*\{\s*"resource(Spans|Logs|Metrics)"')

_SNIFF_BYTES = _CHUNK_BYTES = MIB
# Records on lines of their own, even if the first of them is broken.
_LOOKS_LIKE_LINES = re.compile(
    rb'\s*(?:\{[^\n]*\}[ \t\r]*(?:\n|\Z)|[^\[\s][^\n]*\n\s*?^\{ ?"[^\n]*\}\s*$)', re.MULTILINE
)
_LONE_CR = re.compile(rb"\r(?!\n)")
_OPENS_MESSAGE_LIST = re.compile(rb'\s*\[\s*\{\s*"(?:role|content|parts|type"\s*:\s*"message)"')
_PLAIN = rb'[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+"?'
_UP_TO_BRACKET = re.compile(rb"(?:%b)*+[\[\]{}]" % _PLAIN)
# Inside a record, values of up to four levels are passed over whole, so that their brackets cost no Python call.
_SHALLOW = reduce(lambda inner, _: rb"%b|[\[{](?:%b)*+[\]}]" % (_PLAIN, inner), range(4), _PLAIN)
_PAST_SHALLOW_VALUES = re.compile(rb"(?:%b)*+[\[\]{}]" % _SHALLOW)


class Record(Struct, gc=False):
    """One JSON value of a file, not yet decoded. With a `problem`, there is no text."""

    file: str
    line: int
    text: bytes = b""
    problem: str | None = None
    # How many of the file's bytes have been read.
    offset: int = 0


def decode_record(decoder: msgspec.json.Decoder[T], text: bytes, expected: str) -> T:
    """Raises ValueError, with a message for whoever made the file."""
    try:
        if not text.isascii():
            text.decode()
        return decode_leniently(decoder, text)
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"not {expected}: {error}") from None
    except msgspec.DecodeError as error:
        raise ValueError(f"invalid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None


def read_records(name: str) -> Iterator[Record]:
    """One record for each run. The traces of OTLP exports come last, once all their spans are known."""
    values = read_values(name)
    for record in values:
        if OPENS_EXPORT.match(record.text):
            from attestd.traces.otlp.gathering import gather_traces

            yield from gather_traces(chain([record], values))
        else:
            yield record


def read_values(name: str) -> Iterator[Record]:
    """`-` is stdin. A file that cannot be read gives one record with the problem."""
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            yield from values_in(name, file)
    except OSError as error:
        yield Record(name, 1, problem=f"cannot be read: {error.strerror}")


def values_in(name: str, file: BinaryIO) -> Iterator[Record]:
    head = _read(file, _SNIFF_BYTES).removeprefix(codecs.BOM_UTF8)
    first = (head[start : start + _CHUNK_BYTES] for start in range(0, len(head), _CHUNK_BYTES))
    chunks = chain(first, iter(partial(_read, file, _CHUNK_BYTES), b""))
    is_export = OPENS_EXPORT.match(head)
    limit = MAX_EXPORT_BYTES if is_export else MAX_LINE_BYTES
    if b"\0" in head[:16]:
        yield Record(name, 1, problem="is not UTF-8 text; save it as UTF-8")
    elif _is_in_lines(name, head) or (is_export and head.startswith(b"{") and b"\n" not in head):
        yield from _lines(name, chunks, limit)
    else:
        is_list = head.lstrip().startswith(b"[") and not _OPENS_MESSAGE_LIST.match(head)
        yield from _values(name, chunks, limit, depth_of_records=int(is_list))


def _read(file: BinaryIO, size: int) -> bytes:
    """A CR by itself ends a line too. It cannot stand inside a JSON string, so no value changes."""
    chunk = file.read(size)
    if chunk.endswith(b"\r"):
        chunk += file.read(1)
    return _LONE_CR.sub(b"\n", chunk) if b"\r" in chunk else chunk


def _is_in_lines(name: str, head: bytes) -> bool:
    is_indented = head.lstrip().split(b"\n", 1)[0].strip() in (b"{", b"[")
    return bool(_LOOKS_LIKE_LINES.match(head)) or (name.lower().endswith((".jsonl", ".ndjson")) and not is_indented)


def _lines(name: str, chunks: Iterator[bytes], limit: int) -> Iterator[Record]:
    number, offset, size = 1, 0, 0
    pieces: list[bytes] = []
    for chunk in chain(chunks, [b"\n"]):
        *complete, rest = chunk.split(b"\n")
        for last_piece in complete:
            size += len(last_piece)
            offset += size + 1
            if size > limit:
                yield Record(name, number, problem=_too_large(limit), offset=offset)
            # Files that were joined with `cat` carry their marks in the middle.
            elif text := b"".join([*pieces, last_piece]).removeprefix(codecs.BOM_UTF8).strip():
                yield Record(name, number, text, offset=offset)
            number, size, pieces = number + 1, 0, []
        size += len(rest)
        pieces = [*pieces, rest] if size <= limit else []


def _values(name: str, chunks: Iterator[bytes], limit: int, depth_of_records: int) -> Iterator[Record]:
    """Cuts out the items of one list, or values that follow each other, by counting brackets."""
    buffer = b""
    line, offset, depth = 1, 0, 0
    start = scanned = 0
    for chunk in chunks:
        offset += len(chunk)
        buffer, scanned, start = buffer[start:] + chunk, scanned - start, 0
        while found := (_PAST_SHALLOW_VALUES if depth > depth_of_records else _UP_TO_BRACKET).match(buffer, scanned):
            scanned = found.end()
            opens = buffer[scanned - 1] in b"[{"
            if depth <= depth_of_records:  # between records
                if stray := buffer[start : scanned - 1].strip(b", \t\r\n"):
                    yield _stray(name, line + buffer.count(b"\n", start, buffer.index(stray, start)), stray)
                skipped_to = scanned - (opens and depth == depth_of_records)
                line, start = line + buffer.count(b"\n", start, skipped_to), skipped_to
            depth += 1 if opens else -1
            if depth < 0:
                yield Record(name, line, problem="invalid JSON: a bracket closes that was never opened")
                return
            if not opens and depth == depth_of_records:
                yield Record(name, line, buffer[start:scanned], offset=offset)
                line, start = line + buffer.count(b"\n", start, scanned), scanned
        if len(buffer) - start > limit:
            yield Record(name, line, problem=f"{_too_large(limit)}; the rest of the file was not read")
            return
    if depth:
        yield Record(name, line, problem="invalid JSON: the file ends before its last bracket is closed")
    elif stray := buffer[start:].strip():
        yield _stray(name, line + buffer.count(b"\n", start, buffer.index(stray, start)), stray)


def _stray(name: str, line: int, text: bytes) -> Record:
    return Record(name, line, problem=f"expected a JSON object, found {text[:40].decode(errors='replace')!r}")


def _too_large(limit: int) -> str:
    return f"the record is over {limit // MIB} MiB"
