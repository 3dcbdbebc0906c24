"""What the exports of tracing tools share. Each is rewritten as OTLP spans, so that one reader has all the rules."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from attestd.traces.otlp.spans import GAP_CAUSE, GAP_REMEDY, PARENT_IS_REMOTE, export_of, write_attributes
from attestd.traces.records import BadValue, Record, Shape, shape_of, value_of
from attestd.wire.values import encode

T = TypeVar("T")
Members = dict[str, Any]
# ISO 8601, or a count since 1970 in any unit from seconds to nanoseconds.
Time = str | int | float | None

_EPOCH = datetime.fromtimestamp(0, UTC)
# The SDKs drop a span's attributes beyond this many, unless the user raises the limit.
_DEFAULT_ATTRIBUTE_LIMIT = 128


def span(
    ids: tuple[str, str, str | None],
    name: str | None,
    times: tuple[Time, Time],
    attributes: Mapping[str, Any],
    *,
    error: str | None = None,
    events: Iterable[tuple[str, Mapping[str, Any] | None]] = (),
    library: str = "",
    dropped: int = 0,
    is_root: bool = False,
) -> Members:
    """`ids` are the trace's, its own and its parent's. An `error` may be empty. A root may name a parent elsewhere."""
    return {
        **dict(zip(("traceId", "spanId", "parentSpanId"), ids, strict=True)),
        "name": name or "",
        "flags": PARENT_IS_REMOTE * is_root,
        "startTimeUnixNano": nanoseconds(times[0]),
        "endTimeUnixNano": nanoseconds(times[1]),
        "attributes": write_attributes(dict(attributes)),
        "droppedAttributesCount": dropped,
        "events": [{"name": name, "attributes": write_attributes(dict(found or {}))} for name, found in events],
        "status": None if error is None else {"code": 2, "message": error},
        "library": library,
    }


def gap(cause: str, remedy: str) -> Members:
    """The attributes of a span that may lack calls."""
    return {GAP_CAUSE: cause, GAP_REMEDY: remedy}


def likely_dropped(attributes: Mapping[str, Any]) -> int:
    """For a format that does not say whether attributes were dropped."""
    return int(len(attributes) == _DEFAULT_ATTRIBUTE_LIMIT)


def json_text(value: Any) -> str | None:
    """A payload as an attribute. As text, it may have nulls and be nested more deeply."""
    return value if value is None or isinstance(value, str) else encode(value).decode()


def nanoseconds(time: Time) -> int:
    if isinstance(time, str) and time:
        moment = datetime.fromisoformat(time)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    if not time or isinstance(time, str):
        return 0
    if not 0 < time < 1e19:
        raise ValueError(f"{time} is not a time")
    return int(time * next(unit for unit in (10**9, 10**6, 10**3, 1) if time * unit < 1e19))


def checked(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def first_item(shape: Shape, name: str) -> Shape:
    """The first object of the list in that member."""
    if name in shape:
        with suppress(msgspec.DecodeError, IndexError, RecursionError):
            return shape_of(msgspec.json.decode(shape[name], type=list[Raw])[0])
    return {}


@contextmanager
def located(line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadValue(str(error), getattr(error, "line", line)) from None


def export_record(source: Record, spans: Iterable[Members]) -> Record:
    with located(source.line):
        return Record(source.file, source.line, export_of(encode({"spans": list(spans)})), offset=source.offset)


def by_trace(exports: Iterable[Record], is_cut: Callable[[], bool] = bool) -> Iterator[Record]:
    """`is_cut` is asked at the end: whether the file stops before the last page, on which any trace may go on."""
    from attestd.traces.otlp.gathering import gather_traces

    for trace in gather_traces(exports):
        if is_cut() and trace.problem is None:
            export = msgspec.json.decode(trace.text)
            spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
            more = gap("the export has more pages than the file", "Append every page to the file, or export one trace.")
            spans.append(span((spans[0]["traceId"], "next-page", None), "next page", (None, None), more))
            trace.text = encode(export)
        yield trace


def split_with(
    spans_in: Callable[[Members], Iterable[Members]], has_next_page: Callable[[Members], bool] = lambda value: False
) -> Callable[[Iterator[Record]], Iterator[Record]]:
    """A format's `split`, from a function that gives the spans in one value of a file."""

    def split(records: Iterator[Record]) -> Iterator[Record]:
        is_cut = False

        def exports() -> Iterator[Record]:
            nonlocal is_cut
            for record in records:
                with located(record.line):
                    value = checked(value_of(record), Members)
                    is_cut, spans = has_next_page(value), list(spans_in(value))
                yield export_record(record, spans)

        return by_trace(exports(), lambda: is_cut)

    return split
