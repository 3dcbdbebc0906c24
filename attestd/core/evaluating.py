"""Runs a compiled suite on one trace."""

from attestd.checks.base import Finding
from attestd.checks.plugin import PluginSpec
from attestd.checks.view import TraceView
from attestd.core.compiling import Entry, Suite
from attestd.core.guard import Guard, crashed, unguarded
from attestd.core.rows import finding_row, spec_error_row, stopped_row
from attestd.wire.rows import Row
from attestd.wire.trace import Trace

PAID_LAYERS = (5, 6)
_LAST_FREE_LAYER = 4


def evaluate(trace: Trace, suite: Suite, guard: Guard = unguarded) -> list[Row]:
    """One row for each entry of the suite, in its order. The trace must have passed `validate_trace`.

    A plugin, embedding or judge check gets a `not_evaluated` row, for the caller to replace with a verdict.
    Raises InvalidTrace if a check reads a payload that breaks a rule of the protocol.
    """
    view = TraceView(trace)

    def row_of(entry: Entry) -> Row:
        check = entry[1].evaluate
        try:
            return _row_without_trace(entry) if check is None else finding_row(entry, view.nothing_seen or check(view))
        except Exception as error:
            return _stand_in(entry, crashed(error))

    rows = guard(row_of, suite, _stand_in)
    if rows and rows[-1].layer in PAID_LAYERS:
        _short_circuit(rows)
    return rows


def _stand_in(entry: Entry, cause: str) -> Row:
    return stopped_row(entry, cause) if entry[1].evaluate else _row_without_trace(entry)


def _row_without_trace(entry: Entry) -> Row:
    if (spec := entry[1].spec) is None:
        return spec_error_row(entry)
    explanation = "this check needs a model, and none was asked"
    if isinstance(spec, PluginSpec):
        explanation = f"plugin {spec.plugin_id} submitted no result; register it before evaluating"
    return finding_row(entry, Finding("missing_evidence", explanation))


def _short_circuit(rows: list[Row]) -> None:
    """No money is spent on a trace that has failed already."""
    failed = next((row for row in rows if row.status == "hard_fail" and (row.layer or 0) <= _LAST_FREE_LAYER), None)
    for row in rows:
        if failed and row.layer in PAID_LAYERS and row.status == "not_evaluated":
            row.reason = "short_circuited"
            row.explanation = f"not run, because the {failed.type} check {failed.assertion_id} failed; fix that first"
