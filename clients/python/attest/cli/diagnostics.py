"""A result as text. The engine's `runs.diagnostics` writes it; this adds colour and the lines of the test's source."""

import linecache
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol, cast

import msgspec

from attest._proto.types import AssertionResult, Trace
from attest._values import to_json
from attest.exceptions import UnencodableValueError
from attestd.runs import diagnostics
from attestd.traffic.quotations import Quotations, own_secrets
from attestd.wire import trace as wire
from attestd.wire.repair import decode_marked
from attestd.wire.rows import Row

_ANSI_COLOURS = {"hard_fail": 31, "soft_fail": 33, "not_evaluated": 36, "pass": 32}
_COLOURED = {status: f"\x1b[{_ANSI_COLOURS[status]}m{label}\x1b[0m" for status, label in diagnostics.LABELS.items()}


class _Result(Protocol):
    """What this module reads of an AgentResult, which imports it."""

    trace: Trace
    assertion_results: list[AssertionResult]
    total_cost: float
    total_duration_ms: int
    sources: Mapping[str, tuple[str, int]]


def render_diagnostics(result: _Result, *, color: bool = False) -> str:
    """Every row that failed or was not evaluated."""
    rows = cast(list[Row], result.assertion_results)
    shown = [row for row in rows if row.status != "pass"]
    sources = {row.assertion_id: render_source(*at) for row in shown if (at := result.sources.get(row.assertion_id))}
    secrets = own_secrets() if shown else []
    return diagnostics.explain(rows, _wire_trace(result.trace, shown), sources, _labels(color), secrets)


def render_summary(result: _Result) -> str:
    """The counts, on one line."""
    count = Counter(row.status for row in result.assertion_results)
    return (
        f"{count['pass']} passed, {count['hard_fail']} failed, {count['soft_fail']} soft, "
        f"{count['not_evaluated']} not evaluated · ${result.total_cost:.6f} · {result.total_duration_ms} ms"
    )


def render_assertion_failure(
    row: AssertionResult, *, color: bool = False, trace: Trace | None = None, source: tuple[str, int] | None = None
) -> str:
    """One row. With its `trace`, the tool calls around the offending step are shown too."""
    shown, secrets = cast(Row, row), own_secrets()
    calls = diagnostics.Calls(steps, secrets) if (steps := _wire_trace(trace, [shown])) else None
    return diagnostics.explain_row(shown, calls, source and render_source(*source), _labels(color), Quotations(secrets))


def render_source(file: str, line: int) -> str:
    code = linecache.getline(file, line).strip()
    with suppress(ValueError, OSError):  # on another drive, or the current folder is gone
        file = min(file, os.path.relpath(file), key=len)
    return f"{file}:{line}  {code}".rstrip()


def _labels(color: bool) -> Mapping[str, str]:
    return _COLOURED if color else diagnostics.LABELS


def _wire_trace(trace: Trace | None, rows: Sequence[Row]) -> wire.Trace | None:
    """None if no row needs it, or if it is no valid trace: the rows are still worth showing."""
    if trace is not None and any(map(diagnostics.shows_calls, rows)):
        with suppress(UnencodableValueError, msgspec.DecodeError):
            return decode_marked(msgspec.json.Decoder(wire.Trace).decode, to_json(trace.to_dict(), "trace"))
    return None
