"""Streams the records of a JSON or JSON Lines file, holding one at a time."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import BinaryIO

from msgspec import Struct

from attestd.wire.limits import MAX_LINE_BYTES, MIB

_TOO_LARGE = f"the record is over {MAX_LINE_BYTES // MIB} MiB"
_SNIFF_BYTES = _CHUNK_BYTES = MIB
# Records on lines of their own, even if the first of them is broken.
_LOOKS_LIKE_LINES = re.compile(
    rb'\s*(?:\{[^\n]*\}[ \t\r]*(?:\n|\Z)|[^\[\s][^\n]*\n\s*?^\{ ?"[^\n]*\}\s*$)', re.MULTILINE
)
_OPENS_MESSAGE_LIST = re.compile(rb'\s*\[\s*\{\s*"(?:role|content)"')
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+"?)*+[\[\]{}]')


class Record(Struct, gc=False):
    """One JSON value of a file, not yet decoded. With a `problem`, there is no text."""

    file: str
    line: int
    text: bytes = b""
    problem: str | None = None
    # How many of the file's bytes have been read.
    offset: int = 0


def read_records(name: str) -> Iterator[Record]:
    """`-` is stdin. A file that cannot be read gives one record with the problem."""
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            yield from _records(name, file)
    except OSError as error:
        yield Record(name, 1, problem=f"cannot be read: {error.strerror}")


def _records(name: str, file: BinaryIO) -> Iterator[Record]:
    head = file.read(_SNIFF_BYTES).removeprefix(codecs.BOM_UTF8)
    first = (head[start : start + _CHUNK_BYTES] for start in range(0, len(head), _CHUNK_BYTES))
    chunks = chain(first, iter(partial(file.read, _CHUNK_BYTES), b""))
    if b"\0" in head[:16]:
        yield Record(name, 1, problem="is not UTF-8 text; save it as UTF-8")
    elif _LOOKS_LIKE_LINES.match(head) or (name.lower().endswith((".jsonl", ".ndjson")) and not _is_indented(head)):
        yield from _lines(name, chunks)
    else:
        is_list = head.lstrip().startswith(b"[") and not _OPENS_MESSAGE_LIST.match(head)
        yield from _values(name, chunks, depth_of_records=int(is_list))


def _is_indented(head: bytes) -> bool:
    return head.lstrip().split(b"\n", 1)[0].strip() in (b"{", b"[")


def _lines(name: str, chunks: Iterator[bytes]) -> Iterator[Record]:
    number, offset, size = 1, 0, 0
    pieces: list[bytes] = []
    for chunk in chain(chunks, [b"\n"]):
        *complete, rest = chunk.split(b"\n")
        for last_piece in complete:
            size += len(last_piece)
            offset += size + 1
            if size > MAX_LINE_BYTES:
                yield Record(name, number, problem=_TOO_LARGE, offset=offset)
            # Files that were joined with `cat` carry their marks in the middle.
            elif text := b"".join([*pieces, last_piece]).removeprefix(codecs.BOM_UTF8).strip():
                yield Record(name, number, text, offset=offset)
            number, size, pieces = number + 1, 0, []
        size += len(rest)
        pieces = [*pieces, rest] if size <= MAX_LINE_BYTES else []


def _values(name: str, chunks: Iterator[bytes], depth_of_records: int) -> Iterator[Record]:
    """Cuts out the items of one list, or values that follow each other, by counting brackets."""
    buffer = b""
    line, offset, depth = 1, 0, 0
    start = scanned = 0
    for chunk in chunks:
        offset += len(chunk)
        buffer, scanned, start = buffer[start:] + chunk, scanned - start, 0
        while found := _UP_TO_BRACKET.match(buffer, scanned):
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
        if len(buffer) - start > MAX_LINE_BYTES:
            yield Record(name, line, problem=f"{_TOO_LARGE}; the rest of the file was not read")
            return
    if depth:
        yield Record(name, line, problem="invalid JSON: the file ends before its last bracket is closed")
    elif stray := buffer[start:].strip():
        yield _stray(name, line + buffer.count(b"\n", start, buffer.index(stray, start)), stray)


def _stray(name: str, line: int, text: bytes) -> Record:
    return Record(name, line, problem=f"expected a JSON object, found {text[:40].decode(errors='replace')!r}")
