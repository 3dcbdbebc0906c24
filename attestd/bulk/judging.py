"""Puts runs to the configured judge, for the commands that examine the judge itself."""

import math
from collections.abc import Iterable

import anyio

from attestd import core
from attestd.engine.engine import Engine
from attestd.providers.budget import session_account
from attestd.scoring.batch import score
from attestd.server import loop
from attestd.settings import Settings
from attestd.store.opening import DEFAULT_OWNER
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row, Usage
from attestd.wire.trace import Trace


def judge_runs(
    settings: Settings, runs: Iterable[tuple[Trace, Assertion]], *, fresh: bool = False
) -> tuple[list[Row], Usage]:
    """One row for each trace and its `llm_judge` assertion, in order, and what they used in all.

    The traces must have passed `validate_trace`. All calls share one session's caps, and those of the run and the day;
    a row that does not fit is `budget_exhausted`. Nothing is added to history. With `fresh`, the cache is not used.
    """
    rows: list[Row] = []
    waiting = iter(runs)
    accounts = [session_account(settings)]

    async def work(engine: Engine) -> None:
        for trace, assertion in waiting:
            suite = core.compile([assertion])
            own = core.evaluate(trace, suite)
            place = len(rows)
            rows.extend(own)
            # No client is waiting, so only each check's own time limit applies.
            caller = engine.caller(settings, DEFAULT_OWNER, accounts, math.inf)
            caller.fresh = fresh
            await score(core.questions(trace, suite, own), own, caller, engine.history)
            rows[place] = own[0]

    async def run() -> Usage:
        async with Engine(settings) as engine, anyio.create_task_group() as workers:
            for _ in range(settings.eval_concurrency):
                workers.start_soon(work, engine)
        return engine.model_totals().usage

    return rows, loop.run(run)
