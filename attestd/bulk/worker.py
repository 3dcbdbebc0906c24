"""Checks chunks in this process: the command's own, one of its `--jobs`, or a cluster's worker."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from decimal import Decimal
from functools import cache

from anyio.from_thread import BlockingPortal
from msgspec import Struct

from attestd.bulk.chunks import Checker, Chunk, Digest, Job
from attestd.engine.engine import Engine
from attestd.engine.session import Session
from attestd.server import loop
from attestd.settings import Settings
from attestd.wire.variables import SESSION_VARIABLES


class EngineThread:
    """An engine whose loop runs beside its callers, so that model calls go on between their chunks."""

    def __init__(self, settings: Settings) -> None:
        self.engine = Engine(settings)
        self.engine.history.close()  # it can still be read; `attestd.bulk.scores` does the writing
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


class ThisProcess:
    def __init__(self, settings: Settings, job: Job) -> None:
        self._thread = EngineThread(settings)
        self._checker = Checker(Session(self._thread.engine), job)

    def window(self) -> int:
        return 2  # the next chunk's runs take over the lanes that this one's leave

    def submit(self, chunk: Chunk) -> Callable[[], Digest]:
        return self._thread.portal.start_task_soon(self._checker.check, chunk).result

    def close(self) -> None:
        self._thread.close()


class Order(Struct):
    """A job for another process. Keys, addresses, prices and the store are that process's own."""

    job: Job
    # With a run id among them, so that every worker draws on one cap.
    variables: dict[str, str]
    daily_budget_usd: Decimal | None
    # How many processes share this machine's rate limits.
    sharers: int = 1

    @classmethod
    def of(cls, job: Job, settings: Settings, sharers: int = 1) -> "Order":
        variables = {name: os.environ[name] for name in SESSION_VARIABLES if name in os.environ}
        return cls(job, {**variables, "ATTEST_RUN_ID": settings.run_id or ""}, settings.daily_budget_usd, sharers)


_starting = threading.Lock()


@cache
def _own_engine(sharers: int) -> EngineThread:
    """Lives as long as the process, and keeps its connections and compiled specs from chunk to chunk."""
    settings = Settings.from_environment(os.environ)
    shares = {name: max(rate // sharers, 1) for name, rate in settings.rate_limits.items()}
    return EngineThread(settings.model_copy(update={"rate_limits": shares}))


def session_for(order: Order) -> Session:
    """Raises SettingsError. As with a daemon, an order can tighten this process's caps and never loosen them."""
    session = Session(_engine_for(order).engine)
    settings = session.settings.for_session(order.variables)
    daily = [cap for cap in (settings.daily_budget_usd, order.daily_budget_usd) if cap is not None]
    session.settings = settings.model_copy(update={"daily_budget_usd": min(daily, default=None)})
    return session


def fulfil(order: Order, chunk: Chunk) -> Digest:
    return _engine_for(order).portal.call(Checker(session_for(order), order.job).check, chunk)


def _engine_for(order: Order) -> EngineThread:
    with _starting:
        return _own_engine(order.sharers)
