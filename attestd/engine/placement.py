"""Which checks leave the engine's process, so that they can be stopped and keep no other session waiting."""

from contextlib import suppress
from functools import partial
from time import perf_counter, process_time

from attestd.checks.view import TraceView
from attestd.engine.compiling import KEPT_TYPES, Compiled, Planned, compile_assertion, compiled_if_quick
from attestd.engine.rows import finding_row, free_row, stopped_row
from attestd.engine.session import Session
from attestd.wire.limits import MAX_WORK_IN_PLACE, SHARE_OF_TIMEOUT
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row
from attestd.wire.values import encode

# A spec that compiles within this is compiled again in the engine itself, which then keeps it.
_QUICK_COMPILE_S = 0.25


def time_left(session: Session, started: float) -> float:
    return session.settings.engine_timeout * SHARE_OF_TIMEOUT - (perf_counter() - started)


def row_here(session: Session, view: TraceView, assertion: Assertion, compiled: Compiled) -> Row | None:
    """Nothing if the check may take long, or turns out to."""
    if _needs_own_process(session, view, assertion, compiled):
        return None
    if session.watchdog is None or not (evaluate := compiled.evaluate or compiled.heavy):
        return free_row(view, assertion, compiled)
    finding = None if session.has_large_request else session.watchdog.attempt(evaluate, view)
    return finding_row(assertion, compiled, finding) if finding else None


def _needs_own_process(session: Session, view: TraceView, assertion: Assertion, compiled: Compiled) -> bool:
    if compiled.check is None:
        return compiled.unread
    # An effect reads only the snapshot inside its spec.
    work = len(assertion.spec) if assertion.type == "effect" else len(encode(view.trace))
    return compiled.parts * work > MAX_WORK_IN_PLACE


async def row_apart(
    session: Session, view: TraceView, assertion: Assertion, compiled: Compiled, started: float
) -> Row | None:
    """From a process of its own. Nothing if an unread spec turns out to be quick to compile."""
    from attestd.engine.apart import Stopped, run_apart

    # Half, so that one endless check leaves time for the others.
    seconds = max(time_left(session, started) / 2, 0.001)
    try:
        return await run_apart(partial(_row_unless_quick, view, assertion, compiled), seconds, session.owner)
    except Stopped as stop:
        return stopped_row(assertion, compiled, str(stop))


def _row_unless_quick(view: TraceView, assertion: Assertion, compiled: Compiled) -> Row | None:
    if compiled.unread:
        before = process_time()
        compiled = compile_assertion(assertion)
        if process_time() - before < _QUICK_COMPILE_S:
            return None
    return free_row(view, assertion, compiled)


async def rows_together(session: Session, view: TraceView, plan: list[Planned], started: float) -> dict[str, Row]:
    """The light checks' rows by id, from one process, which decodes each payload once. If it is stopped, some lack."""
    from attestd.engine.apart import Stopped, run_apart

    rows: dict[str, Row] = {}
    waiting = [planned for planned in plan if planned[0].type not in KEPT_TYPES]
    with suppress(Stopped):
        while waiting and (seconds := time_left(session, started) / 2) > 0:
            # In a queue of its own, so that it never waits behind the user's endless checks.
            work = partial(_light_rows, session, view, waiting, seconds / 2)
            found = await run_apart(work, seconds, f"{session.owner} light")
            rows |= {row.assertion_id: row for row in found if row}
            del waiting[: len(found)]
    return rows


def _light_rows(session: Session, view: TraceView, plan: list[Planned], seconds: float) -> list[Row | None]:
    """For as much of the plan as there is time for."""
    rows: list[Row | None] = []
    previous = started = perf_counter()
    for assertion, planned in plan:
        compiled = compiled_if_quick(assertion, planned)
        is_light = not _needs_own_process(session, view, assertion, compiled)
        rows.append(row := free_row(view, assertion, compiled) if is_light else None)
        now = perf_counter()
        if row:
            row.duration_ms = int((now - previous) * 1000)
        if now - started > seconds:
            break
        previous = now
    return rows
