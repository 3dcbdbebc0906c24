"""Counts what each user's sessions do, and answers `status` with it."""

import os
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic, perf_counter
from typing import Any

import anyio
from anyio import to_thread
from anyio.lowlevel import checkpoint_if_cancelled
from msgspec import Raw

from attestd import __version__
from attestd.engine.session import Session
from attestd.server.buffers import Buffers
from attestd.server.dispatch import Method, Send
from attestd.server.notices import ResumableDispatcher
from attestd.server.socket_stream import SocketStream
from attestd.server.spending import todays_spending, user_name
from attestd.server.status import Cache, Sessions, Status, percentiles_ms
from attestd.store.database import StoreError
from attestd.store.opening import DEFAULT_OWNER
from attestd.wire.requests import Line, Request, Unreadable

# Percentiles are over each user's latest batches.
_LATENCY_SAMPLES = 10_000


class User:
    def __init__(self) -> None:
        self.buffers = Buffers()
        self.open = self.served = self.dropped = self.batches = self.assertions = 0
        self.latencies_s: deque[float] = deque(maxlen=_LATENCY_SAMPLES)


class MeteredDispatcher(ResumableDispatcher):
    def __init__(self, socket_path: str, extra: Mapping[str, Method]) -> None:
        super().__init__({**extra, "status": self._status})
        # By owner.
        self.users: defaultdict[str, User] = defaultdict(User)
        self.streams: dict[Session, SocketStream] = {}
        self._socket_path = socket_path
        self._started = monotonic()

    async def answer(self, session: Session, line: Line | Unreadable, send: Send) -> None:
        rows_before, started = session.rows_returned, perf_counter()
        await super().answer(session, line, send)
        if rows := session.rows_returned - rows_before:
            user = self.users[session.owner]
            user.latencies_s.append(perf_counter() - started)
            user.served += not rows_before
            user.batches += 1
            user.assertions += rows

    async def dispatch(self, session: Session, request: Request) -> Any:
        # jsonrpcserver runs the method in a plain asyncio task. Cancelling that would break through the shields
        # that protect spent money, so the method gets an anyio scope of its own, which `SocketStream.drop` cancels.
        await checkpoint_if_cancelled()
        self.streams[session].method_scope = anyio.CancelScope()
        with anyio.CancelScope(shield=True):
            response = await super().dispatch(session, request)
        await checkpoint_if_cancelled()
        return response

    async def call(self, session: Session, name: str, params: object) -> object:
        with self.streams[session].method_scope:
            return await super().call(session, name, params)
        return None

    async def _status(self, session: Session, params: Raw) -> Status:
        """The daemon's own user holds the keys and pays, and so sees everyone's totals."""
        everyone = session.owner == DEFAULT_OWNER
        engine, today = session.engine, None
        with suppress(StoreError):  # `doctor` says what is wrong with the store
            today = await to_thread.run_sync(todays_spending, engine, session.owner)
        owners = list(self.users) if everyone else [session.owner]
        users = [self.users[owner] for owner in owners]
        totals = engine.model_totals(None if everyone else session.owner)
        return Status(
            version=__version__,
            pid=os.getpid(),
            socket=self._socket_path,
            uptime_s=round(monotonic() - self._started, 3),
            scope="all" if everyone else "own",
            sessions=Sessions(
                open=sum(user.open for user in users) - 1,
                served=sum(user.served for user in users),
                dropped=sum(user.dropped for user in users),
            ),
            batches=sum(user.batches for user in users),
            assertions=sum(user.assertions for user in users),
            latency_ms=percentiles_ms(seconds for user in users for seconds in user.latencies_s),
            cache=Cache(totals.cache_hits, totals.cache_misses),
            usage=totals.usage,
            cost_by_user={user_name(owner): engine.model_totals(owner).usage.cost_usd for owner in sorted(owners)},
            today=today,
        )
