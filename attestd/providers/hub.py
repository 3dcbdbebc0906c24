"""What all the model calls of one process share."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from attestd import log
from attestd.once import once
from attestd.providers.calls import ModelFailure
from attestd.providers.endpoint import Endpoint, embedding_endpoint, judge_endpoint
from attestd.providers.local import LocalModel
from attestd.providers.pacing import Pace
from attestd.providers.queueing import ServerQueue
from attestd.providers.tally import Tally
from attestd.settings import Settings
from attestd.store.database import Database, StoreError

if TYPE_CHECKING:
    from attestd.providers.acp import Agent
    from attestd.providers.http import Connections

# For each endpoint. It bounds a daemon's sockets; a call past it waits before it reserves anything.
_MAX_OPEN_REQUESTS = 2048
# Each call to a coding agent is a process of its own.
_MAX_AGENTS = 4


class Route:
    """An endpoint and the state of this process's traffic to it."""

    def __init__(self, endpoint: Endpoint, pace: Pace) -> None:
        self.endpoint = endpoint
        self.pace = pace
        self.room = anyio.Semaphore(_MAX_AGENTS if endpoint.command else _MAX_OPEN_REQUESTS, fast_acquire=True)
        # The vendors work on all calls at once.
        self.queue = None if endpoint.is_vendors else ServerQueue()
        self._opening = anyio.Lock()
        self._connections: Connections | Agent | None = None
        if endpoint.is_exposed:
            log.warn("keys and traces travel unencrypted; use https", variable=endpoint.url_variable)

    async def connections(self) -> "Connections | Agent":
        if self._connections is None:
            async with self._opening:
                if self._connections is None:
                    self._connections = await to_thread.run_sync(self._open, abandon_on_cancel=True)
        return self._connections

    async def close(self) -> None:
        if self._connections:
            await self._connections.close()

    def _open(self) -> "Connections | Agent":
        if self.endpoint.command:
            from attestd.providers.acp import Agent

            return Agent(self.endpoint)
        from attestd.providers.http import Connections

        return Connections(self.endpoint)


class Flight:
    """A measurement under way, for others who want the same one. It ends with neither member if it was given up."""

    def __init__(self) -> None:
        self.ended = anyio.Event()
        self.payload: bytes | None = None
        self.failure: ModelFailure | None = None


class Hub:
    def __init__(self, settings: Settings, store: Database, on_store_fault: Callable[[StoreError], None]) -> None:
        self.store = store
        self.on_store_fault = on_store_fault
        # Writers that meet in SQLite sleep for milliseconds at a time, so they queue here.
        self.store_writer = anyio.CapacityLimiter(1)
        # Copying a prompt takes milliseconds. Taking this lock lets other sessions run between any two.
        self.prompt_builder = anyio.Lock()
        # By owner and cache key.
        self.flights: dict[tuple[str, str], Flight] = {}
        self.totals = Tally()
        self.owner_totals: dict[str, Tally] = defaultdict(lambda: Tally(self.totals))
        self.local_model = LocalModel(settings.onnx_model_dir)
        self._settings = settings
        self._routes: list[Route] = []

    @once
    def judge(self) -> Route:
        return self._route(judge_endpoint(self._settings))

    @once
    def embedding(self) -> Route:
        return self._route(embedding_endpoint(self._settings))

    async def close(self) -> None:
        for route in self._routes:
            await route.close()

    def _route(self, endpoint: Endpoint) -> Route:
        paces = [route.pace for route in self._routes if route.endpoint.base_url == endpoint.base_url]
        self._routes.append(Route(endpoint, paces[0] if paces else Pace(self._settings, endpoint.provider)))
        return self._routes[-1]
