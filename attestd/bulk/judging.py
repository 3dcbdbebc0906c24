"""Puts runs to the configured judge, for the commands that examine the judge itself."""

import math
from collections.abc import Iterable

import anyio

from attestd import core
from attestd.engine.engine import Engine
from attestd.engine.model_layers import model_caller
from attestd.engine.session import Session
from attestd.scoring.batch import score
from attestd.server import loop
from attestd.settings import Settings
from attestd.traffic.quotations import clean_rows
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

    async def run() -> tuple[list[Row], Usage]:
        async with Engine(settings) as engine:
            return await judge_in(Session(engine), runs, fresh)

    return loop.run(run)


async def judge_in(session: Session, runs: Iterable[tuple[Trace, Assertion]], fresh: bool) -> tuple[list[Row], Usage]:
    """`judge_runs`, with a session's settings and caps."""
    rows: list[Row] = []
    usages: list[Usage] = []
    waiting = iter(runs)

    async def work() -> None:
        for trace, assertion in waiting:
            suite = core.compile([assertion])
            own = core.evaluate(trace, suite)
            clean_rows(trace, own, questions := core.questions(trace, suite, own))
            place = len(rows)
            rows.extend(own)
            # No client is waiting, so only each check's own time limit applies.
            caller = await model_caller(session, seconds=math.inf)
            caller.fresh = fresh
            await score(questions, own, caller, session.engine.history)
            rows[place] = own[0]
            usages.append(caller.tally.usage)

    async with anyio.create_task_group() as workers:
        for _ in range(session.settings.eval_concurrency):
            workers.start_soon(work)
    return rows, sum(usages, Usage())
