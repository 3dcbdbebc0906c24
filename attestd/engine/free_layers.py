"""The rows that cost no money. However much a batch asks, it ends in time and lets other sessions take turns."""

from itertools import islice
from time import perf_counter, process_time

from anyio.lowlevel import checkpoint

from attestd.checks.base import Finding
from attestd.checks.plugin import PluginSpec
from attestd.checks.view import TraceView
from attestd.engine.compiling import KEPT_TYPES, Compiled, compile_assertion, may_compile_slowly
from attestd.engine.rows import finding_row, spec_error_row
from attestd.engine.session import Session
from attestd.wire.limits import MAX_WORK_IN_PLACE, SHARE_OF_TIMEOUT, TURN_S
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row

Planned = tuple[Assertion, Compiled]

# A spec that compiles within this is compiled again in the engine itself, which then keeps it.
_QUICK_COMPILE_S = 0.25
_LATE = f"the batch had used {SHARE_OF_TIMEOUT:.0%} of ATTEST_ENGINE_TIMEOUT before its turn"


async def evaluate_free(
    session: Session, view: TraceView, trace_id: str, plan: list[Planned], started: float
) -> tuple[list[Row], list[Planned]]:
    """The rows, and the assertions that are left for the paid layers."""
    rows, paid = [], []
    previous = rested = looked = perf_counter()
    for assertion, compiled in (waiting := iter(plan)):
        if (evaluate := compiled.evaluate) is not None:
            rows.append(finding_row(assertion, compiled, evaluate(view)))
        elif isinstance(found := await _evaluate(session, view, trace_id, assertion, compiled, started), Row):
            rows.append(found)
        else:
            paid.append((assertion, found))
        now = perf_counter()
        if now - looked >= 0.001:
            if rows and rows[-1].assertion_id == assertion.assertion_id:
                rows[-1].duration_ms = int((now - previous) * 1000)
            if _time_left(session, started) <= 0:
                # Plugins and the paid layers, which come last and take no time here, go on as usual.
                late = sum(other.type not in KEPT_TYPES for other, _ in plan[len(rows) + len(paid) :])
                rows += [_stopped_row(*planned, _LATE) for planned in islice(waiting, late)]
            if now - rested >= TURN_S:
                await checkpoint()
                now = rested = perf_counter()
            looked = now
        previous = now
    return rows, paid


async def _evaluate(
    session: Session, view: TraceView, trace_id: str, assertion: Assertion, compiled: Compiled, started: float
) -> Row | Compiled:
    """Any assertion but a light check that is compiled already. A paid one comes back compiled."""
    if compiled.unread and not may_compile_slowly(assertion):
        compiled = compile_assertion(assertion)
    if compiled.unread or (compiled.heavy and _work(view, assertion, compiled) > MAX_WORK_IN_PLACE):
        from attestd.engine.apart import Stopped, run_apart

        try:
            # Half, so that one endless check leaves time for the others.
            seconds = max(_time_left(session, started) / 2, 0.001)
            row = await run_apart(lambda: _row_apart(view, assertion, compiled), seconds, session.owner)
        except Stopped as stop:
            return _stopped_row(assertion, compiled, str(stop))
        return row or await _evaluate(session, view, trace_id, assertion, compile_assertion(assertion), started)
    if compiled.spec is None:
        return _row(view, assertion, compiled)
    if type(compiled.spec) is PluginSpec:
        return session.plugin_verdicts.claim(trace_id, assertion, compiled, compiled.spec)
    return compiled


def _work(view: TraceView, assertion: Assertion, compiled: Compiled) -> int:
    """At worst each part of a spec meets each byte of the trace, or of the snapshot inside the spec."""
    return compiled.parts * (len(assertion.spec) if assertion.type == "effect" else view.size)


def _row(view: TraceView, assertion: Assertion, compiled: Compiled) -> Row:
    evaluate = compiled.evaluate or compiled.heavy
    return finding_row(assertion, compiled, evaluate(view)) if evaluate else spec_error_row(assertion, compiled)


def _row_apart(view: TraceView, assertion: Assertion, compiled: Compiled) -> Row | None:
    """Nothing if the spec turns out to be quick to compile."""
    if compiled.unread:
        before = process_time()
        compiled = compile_assertion(assertion)
        if process_time() - before < _QUICK_COMPILE_S:
            return None
    return _row(view, assertion, compiled)


def _time_left(session: Session, started: float) -> float:
    return session.settings.engine_timeout * SHARE_OF_TIMEOUT - (perf_counter() - started)


def _stopped_row(assertion: Assertion, compiled: Compiled, cause: str) -> Row:
    hint = "Ask less: fewer checks, a shorter list, a simpler pattern or schema. Or raise ATTEST_ENGINE_TIMEOUT."
    return finding_row(assertion, compiled, Finding("hard_fail", f"the check cannot pass: {cause}", hint=hint))
