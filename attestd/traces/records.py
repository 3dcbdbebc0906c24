"""Streams the values of a JSON or JSON Lines file, holding one at a time."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial, reduce
from importlib import import_module
from io import BufferedIOBase
from itertools import chain, islice
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Raw, Struct

from attestd.traces.messages.reader import ITEM_TYPES
from attestd.wire.embedded import embedded_json
from attestd.wire.limits import MIB
from attestd.wire.repair import decode_leniently
from attestd.wire.repeats import refuse_lost_keys
from attestd.wire.values import FLOATS, is_too_deep, payload

T = TypeVar("T")

# The members of a JSON object, not yet decoded.
Shape = dict[str, Raw]

# One value may hold many runs, as an export or a benchmark's results do.
MAX_VALUE_BYTES = 256 * MIB
# A log or the spans of a trace say much more about a run than its trace does.
MAX_RUN_BYTES = MAX_EXPORT_BYTES = 64 * MIB
OPENS_EXPORT = re.compile(rb'[\s\[]*\{\s*"resource(Spans|Logs|Metrics)"')
NOT_AN_OBJECT = "expected a JSON object"

_SNIFF_BYTES = _CHUNK_BYTES = MIB
# Records on lines of their own, even if the first of them is broken.
_LOOKS_LIKE_LINES = re.compile(
    rb'\s*(?:\{[^\n]*\}[ \t\r]*(?:\n|\Z)|[^\[\s][^\n]*\n\s*?^\{ ?"[^\n]*\}\s*$)', re.MULTILINE
)
_LONE_CR = re.compile(rb"\r(?!\n)")
_OPENS_MESSAGE_LIST = re.compile(rb'\s*\[\s*\{\s*"(?:role|content|parts|type"\s*:\s*"message)"')
_MESSAGE_MEMBERS = ("role", "content", "parts", "lc", "from", "call_id", "raw_item", "rawItem")
_RECORD_MEMBERS = ("messages", "trace", "trace_id", "author", "observation")
_SHAPE = msgspec.json.Decoder(Shape)
_GZIP, _ZSTANDARD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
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
    # The name of the file's format, and the path of the messages if the user gave one.
    format: str = ""
    at: str = ""


class BadValue(ValueError):
    """A value of a file cannot be read."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def take_records(records: Iterator[Record], most: int, most_bytes: int) -> list[Record]:
    """The next records, up to and including the one that reaches either limit."""
    taken, size = [], 0
    for record in records:
        taken.append(record)
        size += len(record.text)
        if len(taken) == most or size >= most_bytes:
            break
    return taken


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


def value_of(record: Record) -> Any:
    """The record as Python values. Raises BadValue."""
    try:
        if record.problem is not None:
            raise ValueError(record.problem)
        value = decode_record(FLOATS, record.text, "usable JSON")
        if is_too_deep(value):
            raise ValueError("is nested too deeply")
        refuse_lost_keys(record.text, value)
    except ValueError as error:
        raise BadValue(str(error), record.line) from None
    return value


def shape_of(text: bytes | Raw) -> Shape:
    """A list stands for a transcript's messages. Anything else that is not an object has no members."""
    text = bytes(text)
    with suppress(ValueError):
        return decode_record(_SHAPE, b'{"messages":%b}' % text if text.startswith(b"[") else text, "an object")
    return {}


def text_in(shape: Shape, name: str) -> str:
    """The member, if it is a short string with no escapes, such as a type's name. Otherwise it is empty."""
    member = shape.get(name, b"")
    text = bytes(member) if len(member) < 200 else b""
    return text[1:-1].decode() if text.startswith(b'"') else ""


def is_message(members: dict[str, Any]) -> bool:
    """Whether a list that starts with this object is one run's messages, and not a list of records."""
    kind = text_in(members, "type") if isinstance(members.get("type"), Raw) else str(members.get("type"))
    return members.keys().isdisjoint(_RECORD_MEMBERS) and (
        any(name in members for name in _MESSAGE_MEMBERS) or kind in ITEM_TYPES or {"type", "data"} <= members.keys()
    )


def follow(members: Shape, path: list[str]) -> Iterator[tuple[Raw, Shape]]:
    """The value at each key of the path, and the members beside it. Raises KeyError."""
    for depth, key in enumerate(path, 1):
        value = members[key]
        if memoryview(value)[0] == ord('"'):  # a database's export keeps JSON as text
            value = embedded_json(payload(value)) or value
        yield value, {name: member for name, member in members.items() if name != key}
        if depth < len(path):
            members = _members_of(value)


def _members_of(value: Raw) -> Shape:
    """A list's members are named by their positions."""
    if memoryview(value)[0] == ord("["):
        return {str(position): item for position, item in enumerate(msgspec.json.decode(value, type=list[Raw]))}
    return shape_of(value)


def keys_in(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path)


def read_values(name: str) -> Iterator[Record]:
    """`-` is stdin. Where a file cannot be read any further, its last record has the problem."""
    errors: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            start = file.peek(4) if hasattr(file, "peek") else b""
            if start.startswith(_ZSTANDARD):
                zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
                errors += (zstd.ZstdError,)
                yield from values_in(name, zstd.open(file))
            else:
                yield from values_in(name, gzip.GzipFile(fileobj=file) if start.startswith(_GZIP) else file)
    except errors as error:
        yield Record(name, 1, problem=f"cannot be read: {getattr(error, 'strerror', None) or error}")


def values_in(name: str, file: BinaryIO | BufferedIOBase) -> Iterator[Record]:
    head = _read(file, _SNIFF_BYTES).removeprefix(codecs.BOM_UTF8)
    first = (head[start : start + _CHUNK_BYTES] for start in range(0, len(head), _CHUNK_BYTES))
    chunks = chain(first, iter(partial(_read, file, _CHUNK_BYTES), b""))
    if head.startswith((b"PK\3\4", b"SQLite format", b"PAR1")):
        yield _stray(name, 1, head)
    elif b"\0" in head[:16]:
        yield Record(name, 1, problem="is not UTF-8 text; save it as UTF-8")
    elif _is_in_lines(name, head) or (OPENS_EXPORT.match(head) and head.startswith(b"{") and b"\n" not in head):
        yield from _lines(name, chunks, MAX_VALUE_BYTES)
    else:
        is_list = head.lstrip().startswith(b"[") and not _opens_message_list(head)
        yield from _values(name, chunks, MAX_VALUE_BYTES, depth_of_records=int(is_list))


def items_in(record: Record) -> Iterator[Record]:
    """The items of a list. Any other value is its own item."""
    if not record.text.startswith(b"["):
        yield record
        return
    for item in _values(record.file, iter([record.text]), MAX_VALUE_BYTES, depth_of_records=1):
        item.line, item.offset = item.line + record.line - 1, record.offset
        yield item


def _opens_message_list(head: bytes) -> bool:
    first = next(_values("", iter([head]), MAX_VALUE_BYTES, depth_of_records=1), None)
    shape = shape_of(first.text) if first else None
    # A first message that holds an image may not end within the head.
    return is_message(shape) if shape else bool(_OPENS_MESSAGE_LIST.match(head))


def _read(file: BinaryIO | BufferedIOBase, size: int) -> bytes:
    """A CR by itself ends a line too. It cannot stand inside a JSON string, so no value changes."""
    chunk = file.read(size)
    if chunk.endswith(b"\r"):
        chunk += file.read(1)
    return _LONE_CR.sub(b"\n", chunk) if b"\r" in chunk else chunk


def _is_in_lines(name: str, head: bytes) -> bool:
    is_indented = head.lstrip().split(b"\n", 1)[0].strip() in (b"{", b"[")
    is_named_so = name.lower().removesuffix(".gz").removesuffix(".zst").endswith((".jsonl", ".ndjson"))
    return bool(_LOOKS_LIKE_LINES.match(head)) or (is_named_so and not is_indented)


def _lines(name: str, chunks: Iterator[bytes], limit: int) -> Iterator[Record]:
    number, offset, size = 1, 0, 0
    pieces: list[bytes] = []
    for chunk in chain(chunks, [b"\n"]):
        *complete, rest = chunk.split(b"\n")
        for last_piece in complete:
            size += len(last_piece)
            offset += size + 1
            if size > limit:
                yield Record(name, number, problem=too_large(limit), offset=offset)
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
        # A long value doubles the buffer each time, so that copying and scanning it stay linear.
        more = min(len(buffer) - start, limit - len(buffer) + start) // _CHUNK_BYTES
        chunk = b"".join([chunk, *islice(chunks, more)])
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
            yield Record(name, line, problem=f"{too_large(limit)}; the rest of the file was not read")
            return
    if depth:
        yield Record(name, line, problem="invalid JSON: the file ends before its last bracket is closed")
    elif stray := buffer[start:].strip():
        yield _stray(name, line + buffer.count(b"\n", start, buffer.index(stray, start)), stray)


def _stray(name: str, line: int, text: bytes) -> Record:
    return Record(name, line, problem=f"{NOT_AN_OBJECT}, found {text[:40].decode(errors='replace')!r}")


def too_large(limit: int) -> str:
    return f"the record is over {limit // MIB} MiB"
