"""Lets an async job ask its parent for what only the parent can do, such as a model call.

The pipes carry one message at a time. So the worker keeps asking: each message takes the new requests along, and
its reply brings whichever answers are ready, after a short wait for one.
"""

import asyncio
import os
import queue
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio import to_thread

from attestd.worker import steps

_WAIT_S = 0.01

# By a random id, since an answer to a lost attempt may still come.
Messages = dict[bytes, Any]
Exchange = Callable[[Messages], Messages]


@asynccontextmanager
async def serving(serve: Callable[[Any], Awaitable[object]]) -> AsyncIterator[Exchange]:
    """In the parent. Gives a job's `on_call`, which has `serve` answer each request in a task of its own."""
    loop, answers = asyncio.get_running_loop(), queue.SimpleQueue[tuple[bytes, object]]()
    inbox, failure = asyncio.Queue[Messages](), None

    async def answer(key: bytes, request: object) -> None:
        answers.put((key, await serve(request)))

    async def take_requests() -> None:
        while True:
            for key, request in (await inbox.get()).items():
                tasks.start_soon(answer, key, request)

    def exchange(requests: Messages) -> Messages:
        if requests:
            loop.call_soon_threadsafe(inbox.put_nowait, requests)
        with suppress(queue.Empty):
            return dict([answers.get(timeout=_WAIT_S), *[answers.get() for _ in range(answers.qsize())]])
        return {}

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(take_requests)
        try:
            yield exchange
        except Exception as error:  # the task group would wrap it
            failure = error
        finally:
            tasks.cancel_scope.cancel()
    if failure:
        raise failure


class Parent:
    """In the worker: `Parent().run(main)`, where `main` may await `call`."""

    def __init__(self) -> None:
        self._unsent: Messages = {}
        self._waiting: dict[bytes, asyncio.Future[Any]] = {}

    def run(self, main: Callable[[], Awaitable[Any]]) -> Any:
        return anyio.run(self._run, main)

    async def call(self, request: object) -> Any:
        self._unsent[key := os.urandom(8)] = request
        self._waiting[key] = asyncio.get_running_loop().create_future()
        try:
            return await self._waiting[key]
        finally:
            del self._waiting[key]

    async def _run(self, main: Callable[[], Awaitable[Any]]) -> Any:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._exchange_forever)
            result = await main()
            tasks.cancel_scope.cancel()
        return result

    async def _exchange_forever(self) -> None:
        assert steps.current
        while True:
            await anyio.sleep(0.001)
            if self._waiting:
                requests, self._unsent = self._unsent, {}
                for key, answer in (await to_thread.run_sync(steps.current.call_parent, requests)).items():
                    if (future := self._waiting.get(key)) and not future.done():
                        future.set_result(answer)
