"""One batch: cheap checks first, and the paid ones only if those hold."""

from operator import attrgetter
from time import perf_counter

from attestd.checks.view import TraceView
from attestd.engine.compiling import Planned, make_plan
from attestd.engine.free_layers import evaluate_free
from attestd.engine.model_layers import evaluate_model_layers
from attestd.engine.rows import unevaluated_row
from attestd.engine.session import Session
from attestd.wire.display import clip
from attestd.wire.errors import InvalidParams
from attestd.wire.limits import MAX_ASSERTION_ID_BYTES, MAX_ASSERTIONS
from attestd.wire.messages import Assertion, BatchParams, BatchResult
from attestd.wire.rows import Row, Usage
from attestd.wire.trace_rules import validate_trace

_LAST_CHEAP_LAYER = 4
_MAX_STORED_TRACE_ID_BYTES = 256
_NO_USAGE = Usage()

_cost = attrgetter("cost")
_duration = attrgetter("duration_ms")


async def evaluate_batch(session: Session, batch: BatchParams) -> BatchResult:
    started = perf_counter()
    assertions = batch.assertions or []
    has_request_ids = _validate(batch, assertions)
    engine = session.engine
    if engine.contracts:
        engine.contracts.append(batch)
    view = TraceView(batch.trace)
    trace_id = (batch.trace.trace_id or "").strip()
    plan = fresh = make_plan(assertions, started)

    replayed: list[Row] = []
    if has_request_ids:
        replay_keys = session.replays.keys(batch.trace, assertions)
        fresh, replayed = _split_replays(session, plan, replay_keys)

    rows, paid = await evaluate_free(session, view, trace_id, fresh, started)
    usage = _NO_USAGE
    if paid:
        scored = _withhold(session, paid, [*replayed, *rows])
        if not scored:
            scored, usage = await evaluate_model_layers(session, view, paid, batch.budget, started)
        rows += scored

    engine.history.record(session.owner, clip(trace_id, _MAX_STORED_TRACE_ID_BYTES), rows)
    limit = session.settings.max_soft_failures
    over_budget = limit is not None and _count_soft_failures(session, rows, limit)
    if has_request_ids:
        session.replays.remember(replay_keys, rows)
    cost = 0.0
    if replayed or paid:
        cost = sum(map(_cost, [*rows, *replayed]), 0.0)
        by_id = {row.assertion_id: row for row in [*rows, *replayed]}
        rows = [by_id[assertion.assertion_id] for assertion, _ in plan]
    session.rows_returned += len(rows)
    return BatchResult(rows, cost, sum(map(_duration, rows)), False, usage, over_budget)


def _validate(batch: BatchParams, assertions: list[Assertion]) -> bool:
    """Refuses a bad batch. Returns whether any assertion has a request id."""
    if len(assertions) > MAX_ASSERTIONS:
        raise InvalidParams(f"too many assertions: {len(assertions)} > {MAX_ASSERTIONS}")
    seen = set()
    has_request_ids = False
    for assertion in assertions:
        name = assertion.assertion_id
        if len(name) * 4 > MAX_ASSERTION_ID_BYTES and len(name.encode()) > MAX_ASSERTION_ID_BYTES:
            raise InvalidParams(f"assertion_id is over {MAX_ASSERTION_ID_BYTES} bytes", clip(name, 64))
        if name in seen:
            raise InvalidParams(f"duplicate assertion_id {name!r}")
        seen.add(name)
        if assertion.request_id:
            has_request_ids = True
    validate_trace(batch.trace)
    if batch.budget and min(batch.budget.max_judge_calls or 0, batch.budget.max_cost_usd or 0) < 0:
        raise InvalidParams("budget must not be negative")
    return has_request_ids


def _split_replays(session: Session, plan: list[Planned], keys: dict[str, bytes]) -> tuple[list[Planned], list[Row]]:
    fresh, replayed = [], []
    for assertion, compiled in plan:
        key = keys.get(assertion.assertion_id)
        if row := key and session.replays.earlier_row(key, assertion):
            replayed.append(row)
        else:
            fresh.append((assertion, compiled))
    return fresh, replayed


def _withhold(session: Session, paid: list[Planned], rows: list[Row]) -> list[Row]:
    """The rows of the paid assertions if they must not run, else nothing."""
    for row in rows:
        if row.status == "hard_fail" and (row.layer or 0) <= _LAST_CHEAP_LAYER:
            explanation = f"not run, because the {row.type} check {row.assertion_id} failed; fix that first"
            return [unevaluated_row(*planned, "short_circuited", explanation) for planned in paid]
    if session.settings.simulation:
        explanation = "simulation mode calls no model; unset ATTEST_SIMULATION to run this check"
        return [unevaluated_row(*planned, "simulation", explanation) for planned in paid]
    return []


def _count_soft_failures(session: Session, rows: list[Row], limit: int) -> bool:
    """Whether this batch leaves the session with more soft failures than it may have."""
    added = sum([row.status == "soft_fail" for row in rows])
    session.soft_failures += added
    return added > 0 and session.soft_failures > limit
