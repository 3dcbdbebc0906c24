"""Checks chunks on this machine: for the command itself, or as one member of a cluster.

Workers read the records and run the free checks. Only this process calls models, so its workers share one budget,
one cache and one rate limit.
"""

import math
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from decimal import Decimal
from functools import cache
from time import perf_counter
from typing import TYPE_CHECKING

import anyio
from anyio.from_thread import BlockingPortal
from msgspec import Struct

from attestd import log
from attestd.bulk.checking import Checked
from attestd.bulk.chunks import Chunk, Digest, Job, check_chunk, digest_of
from attestd.bulk.launcher import LAUNCHER
from attestd.bulk.ordering import always_lost
from attestd.engine.engine import Engine
from attestd.once import once
from attestd.server import loop
from attestd.settings import DAILY_CAPS, Settings
from attestd.store.opening import DEFAULT_OWNER
from attestd.wire.limits import SHARE_OF_TIMEOUT
from attestd.wire.variables import session_variables, socket_in
from attestd.worker import job as work
from attestd.worker.pool import Pool

if TYPE_CHECKING:
    from attestd.providers.budget import Account

_MOST_UNASKED_JOBS = 8


class EngineThread:
    """An engine whose loop runs beside its callers, so that model calls go on between their chunks."""

    def __init__(self, settings: Settings, processes: int | None = None) -> None:
        self.engine = Engine(settings, Pool(LAUNCHER, processes))
        started: Future[BlockingPortal] = Future()

        async def serve() -> None:
            async with self.engine, BlockingPortal() as portal:
                started.set_result(portal)
                await portal.sleep_until_stopped()

        self._thread = threading.Thread(target=loop.run, args=(serve,), name="attestd-engine", daemon=True)
        self._thread.start()
        self.portal = started.result()

    def close(self) -> None:
        self.portal.start_task_soon(self.portal.stop, True)
        self._thread.join()


class Checker:
    def __init__(self, thread: EngineThread, settings: Settings, job: Job, processes: int = 1, askers: int = 1) -> None:
        self.engine, self.settings = thread.engine, settings
        self._thread = thread
        self._job = job
        self._seconds = settings.engine_timeout * SHARE_OF_TIMEOUT
        self._processes = anyio.Semaphore(processes)
        self._most_lanes = _runs_at_once(settings, askers)
        self._lanes = anyio.Semaphore(self._most_lanes, fast_acquire=True)

    def submit(self, chunk: Chunk) -> Callable[[], Digest]:
        return self._thread.portal.start_task_soon(self._check, chunk).result

    async def _check(self, chunk: Chunk) -> Digest:
        arguments = self._job, chunk, self.settings.simulation
        async with self._processes:
            started = perf_counter()
            try:
                job = work.Job(check_chunk, arguments, self._seconds, steps_share_time=False)
                found: Digest | list[Checked] = await self.engine.workers.run(job, DEFAULT_OWNER)
            except work.Stopped:
                raise always_lost(chunk) from None
        if isinstance(found, list):
            await self._ask_models([run for run in found if run.questions])
            found = digest_of(self._job, chunk, found, self.settings.simulation)
        found.seconds = perf_counter() - started
        return found

    async def _ask_models(self, runs: list[Checked]) -> None:
        from attestd.scoring.batch import score

        waiting = iter(runs)

        async def take_a_lane() -> None:
            async with self._lanes:
                for run in waiting:
                    # No client is waiting, so only each check's own time limit applies.
                    caller = self.engine.caller(self.settings, DEFAULT_OWNER, [self._account], math.inf)
                    await score(run.questions, run.rows, caller, self.engine.history)
                    run.questions, run.usage = [], caller.tally.usage

        async with anyio.create_task_group() as lanes:
            for _ in range(min(self._most_lanes, len(runs))):
                lanes.start_soon(take_a_lane)

    @once
    def _account(self) -> "Account":
        from attestd.providers.budget import session_account

        if socket_in(os.environ):
            log.warn("check calls models itself, with this shell's keys and caps and not with the daemon's")
        return session_account(self.settings)


def _runs_at_once(settings: Settings, processes: int) -> int:
    """Under a rate limit, few enough that waiting to be sent takes seconds and not a run's whole deadline."""
    per_minute = [rate for name, rate in settings.rate_limits.items() if not name.endswith("_burst")]
    return min([processes * settings.eval_concurrency, *(max(rate // 30, 1) for rate in per_minute)])


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class ThisMachine(Checker):
    def __init__(self, settings: Settings, job: Job, jobs: int | None) -> None:
        """Only `jobs` that were asked for multiply the calls that a provider gets at once."""
        processes = jobs or min(_usable_cores(), _MOST_UNASKED_JOBS)
        super().__init__(EngineThread(settings, processes), settings, job, processes, jobs or 1)
        self._window = 2 * processes  # each worker's next chunk is ready when it has finished one

    def window(self) -> int:
        return self._window

    def close(self) -> None:
        self._thread.close()


class Order(Struct):
    """A job for a cluster. Keys, addresses, prices and the store are each member's own."""

    job: Job
    # With a run id among them, so that every member draws on one cap.
    variables: dict[str, str]
    daily_caps: dict[str, Decimal]

    @classmethod
    def of(cls, job: Job, settings: Settings) -> "Order":
        variables = session_variables(os.environ) | {"ATTEST_RUN_ID": settings.run_id or ""}
        return cls(job, variables, settings.model_dump(include={*DAILY_CAPS}, exclude_none=True))


_starting = threading.Lock()


@cache
def _own_engine() -> EngineThread:
    """Lives as long as the process, and keeps its connections and compiled specs from chunk to chunk."""
    return EngineThread(Settings.from_environment(os.environ))


def checker_for(order: Order) -> Checker:
    """Raises SettingsError. As with a daemon, an order can tighten this process's caps and never loosen them."""
    with _starting:
        thread = _own_engine()
    settings = thread.engine.settings.for_session(order.variables)
    lower = {
        name: cap for name, cap in order.daily_caps.items() if (own := getattr(settings, name)) is None or cap < own
    }
    return Checker(thread, settings.model_copy(update=lower), order.job)
