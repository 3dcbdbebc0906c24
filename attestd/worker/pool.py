"""Workers for async callers. The transport chooses the kind: a private engine's one client needs no pool."""

import asyncio
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import anyio

from attestd.worker.job import Job
from attestd.worker.launch import Forker
from attestd.worker.process import Worker

# A job that takes longer gives its place to the next in the queue, which gets another worker.
_QUICK_JOB_S = 0.01
# Bounds the memory that one user's jobs can take. Other users never wait for these.
MOST_JOBS_PER_USER = 32
_MOST_THREADS = 4096
_SPARE_WORKERS = 2
# Further idle workers stay this long. Under a steady load, starting them anew would make more jobs slow.
_LINGER_S = 5


class Workers(Protocol):
    async def run(self, job: Job, user: str) -> Any:
        """As `Worker.run`."""

    def close(self) -> None: ...


class SoleWorker:
    """Holds up the event loop while a job runs, which is quickest when the loop has no other session.

    A job that calls back needs the loop, and so is waited for in a thread.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def run(self, job: Job, user: str) -> Any:
        return await anyio.to_thread.run_sync(self._worker.run, job) if job.on_call else self._worker.run(job)

    def close(self) -> None:
        self._worker.close()


class Pool:
    """Quick jobs queue for as many workers as there are processors. Each slow job has a worker to itself.

    So hundreds of sessions need only a few processes, and none of them waits for another's slow job.
    """

    def __init__(self, launcher: Forker, processors: int | None = None) -> None:
        processors = processors or os.cpu_count() or 1
        self._launcher = launcher
        self._most_idle = processors + _SPARE_WORKERS
        self._places = anyio.Semaphore(processors, fast_acquire=True)
        most_jobs = max(MOST_JOBS_PER_USER, processors)
        self._shares: defaultdict[str, anyio.Semaphore] = defaultdict(
            lambda: anyio.Semaphore(most_jobs, fast_acquire=True)
        )
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "attestd-job")
        self._idle = [Worker(self._launcher)]
        self._busy: set[Worker] = set()
        self._trimming: asyncio.TimerHandle | None = None

    async def run(self, job: Job, user: str) -> Any:
        """If this is cancelled, the job is stopped."""
        async with self._shares[user]:
            async with self._places:
                worker = self._idle.pop() if self._idle else Worker(self._launcher)
                self._busy.add(worker)
                outcome = asyncio.wrap_future(self._threads.submit(worker.run, job))
                await self._wait(worker, outcome, _QUICK_JOB_S)
            if not outcome.done():
                await self._wait(worker, outcome, None)
        self._busy.remove(worker)
        self._idle.append(worker)
        if len(self._idle) > self._most_idle and not self._trimming:
            self._trimming = asyncio.get_running_loop().call_later(_LINGER_S, self._trim)
        return outcome.result()

    def close(self) -> None:
        for worker in self._busy:
            worker.abandon()
        self._threads.shutdown()
        for worker in [*self._idle, *self._busy]:
            worker.close()
        self._launcher.close()

    def _trim(self) -> None:
        self._trimming = None
        while len(self._idle) > self._most_idle:
            self._idle.pop(0).close()

    async def _wait(self, worker: Worker, outcome: asyncio.Future[Any], seconds: float | None) -> None:
        def discard(_: object) -> None:
            outcome.exception()  # or asyncio would log it
            self._busy.discard(worker)
            worker.close()

        try:
            await asyncio.wait([outcome], timeout=seconds)
        except anyio.get_cancelled_exc_class():
            worker.abandon()
            outcome.add_done_callback(discard)
            raise
