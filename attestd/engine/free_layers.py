"""The rows that cost no money. However much a batch asks, it ends in time and lets other sessions take turns."""

from itertools import islice
from time import perf_counter

from anyio.lowlevel import checkpoint

from attestd.checks.plugin import PluginSpec
from attestd.checks.view import TraceView
from attestd.engine.compiling import KEPT_TYPES, Compiled, Planned, compile_assertion, compiled_if_quick
from attestd.engine.placement import row_apart, row_here, rows_together, time_left
from attestd.engine.rows import finding_row, stopped_row
from attestd.engine.session import Session
from attestd.wire.limits import SHARE_OF_TIMEOUT, TURN_S
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row

_LATE = f"the batch had used {SHARE_OF_TIMEOUT:.0%} of ATTEST_ENGINE_TIMEOUT before its turn"


async def evaluate_free(
    session: Session, view: TraceView, trace_id: str, plan: list[Planned], started: float
) -> tuple[list[Row], list[Planned]]:
    """The rows, and the assertions that are left for the paid layers."""
    rows, paid = [], []
    is_alone = session.watchdog is None
    ready = await rows_together(session, view, plan, started) if session.has_large_request else {}
    previous = rested = looked = perf_counter()
    for assertion, compiled in (waiting := iter(plan)):
        if is_alone and (evaluate := compiled.evaluate) is not None:
            rows.append(finding_row(assertion, compiled, evaluate(view)))
        elif assertion.assertion_id in ready:
            rows.append(ready[assertion.assertion_id])
            continue
        elif isinstance(found := await _evaluate(session, view, trace_id, assertion, compiled, started), Row):
            rows.append(found)
        else:
            paid.append((assertion, found))
        now = perf_counter()
        if now - looked >= 0.001:
            if rows and rows[-1].assertion_id == assertion.assertion_id:
                rows[-1].duration_ms = int((now - previous) * 1000)
            if time_left(session, started) <= 0:
                # Plugins and the paid layers, which come last and take no time here, go on as usual.
                left = sum(other.type not in KEPT_TYPES for other, _ in plan[len(rows) + len(paid) :])
                rows += [ready.get(late[0].assertion_id) or stopped_row(*late, _LATE) for late in islice(waiting, left)]
            if now - rested >= TURN_S:
                await checkpoint()
                now = rested = perf_counter()
            looked = now
        previous = now
    return rows, paid


async def _evaluate(
    session: Session, view: TraceView, trace_id: str, assertion: Assertion, compiled: Compiled, started: float
) -> Row | Compiled:
    """A paid assertion comes back compiled."""
    compiled = compiled_if_quick(assertion, compiled)
    if compiled.spec is None:
        row = row_here(session, view, assertion, compiled) or await row_apart(
            session, view, assertion, compiled, started
        )
        return row or await _evaluate(session, view, trace_id, assertion, compile_assertion(assertion), started)
    if type(compiled.spec) is PluginSpec:
        return session.plugin_verdicts.claim(trace_id, assertion, compiled, compiled.spec)
    return compiled
