"""`evaluate_batch`: adds what only the session knows to the rows that a worker has made (see `preparing`).

That is earlier answers, plugins' verdicts and the paid checks. Most batches need none of them, and their rows go
into the reply as the worker encoded them.
"""

from collections.abc import Sequence

from attestd.engine.evaluated import Evaluated
from attestd.engine.model_layers import model_caller
from attestd.engine.session import Session
from attestd.runs.budget import close_batch
from attestd.wire.display import clip
from attestd.wire.messages import BatchResult
from attestd.wire.rows import Row

_MAX_STORED_TRACE_ID_BYTES = 256


async def evaluate_batch(session: Session, batch: Evaluated) -> BatchResult:
    engine = session.engine
    if engine.contracts:
        engine.contracts.append(batch.contracts)
    result = batch.result()
    new_rows, soft_failures = result.results, batch.soft_failures
    if batch.needs_session:
        new_rows = await _complete(session, batch, result)
        soft_failures = sum([row.status == "soft_fail" for row in new_rows])
    if not session.is_resent:  # a score that is missing harms less than one that counts twice
        trace_id = clip(batch.trace_id, _MAX_STORED_TRACE_ID_BYTES)
        engine.history.record(session.owner, session.settings.project, trace_id, new_rows)
    session.rows_returned += batch.count
    session.soft_failures += soft_failures
    if soft_failures and (limit := session.settings.max_soft_failures) is not None:
        result.budget_exceeded = session.soft_failures > limit
        if session.soft_failures - soft_failures <= limit:
            session.keep("session")
    if batch.allowance:
        close_batch(batch.allowance, result, session.settings.simulation)
    return result


async def _complete(session: Session, batch: Evaluated, result: BatchResult) -> Sequence[Row]:
    """Fills in `result`, and returns those of its rows that are not replays."""
    rows = result.results = list(result.results)
    agent, rows[0].agent = rows[0].agent, None  # an answer may take the row's place, or be kept for another batch
    replayed = session.replays.restore(batch.replay_keys, rows)
    for index, plugin_id in batch.plugin_ids.items():
        if index not in replayed:
            session.plugin_verdicts.claim(batch.trace_id, plugin_id, rows[index])
            session.forget("plugin", batch.trace_id, rows[index].assertion_id)
    if questions := [question for question in batch.questions if question.index not in replayed]:
        from attestd.scoring.batch import score

        caller = await model_caller(session, batch.budget, session.request_started)
        await score(questions, rows, caller, session.engine.history, batch.kept)
        result.usage = caller.tally.usage
        if batch.kept:
            result.answers, result.unanswered = batch.kept.new or None, batch.kept.unanswered
    session.replays.remember(batch.replay_keys, rows)
    rows[0].agent = agent
    result.total_cost = sum([row.cost for row in rows], 0.0)
    result.total_duration_ms = sum([row.duration_ms for row in rows])
    return [row for index, row in enumerate(rows) if index not in replayed]
