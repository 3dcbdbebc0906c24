"""One client's state, from `initialize` to `shutdown`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from attestd.bounded import BoundedMap
from attestd.engine.engine import Engine
from attestd.engine.plugins import PluginVerdicts
from attestd.engine.replays import Replays
from attestd.once import once
from attestd.store.opening import DEFAULT_OWNER
from attestd.wire.errors import EngineFault, InvalidParams
from attestd.wire.limits import MAX_OPEN_RESERVATIONS, SHARE_OF_TIMEOUT
from attestd.worker.job import Job, NoWorker, Stopped

if TYPE_CHECKING:
    from attestd.providers.budget import Account, Reservation

T = TypeVar("T")


class WatchLog(Struct):
    """A watch's requests so far, as methods and undecoded params."""

    # Names it among all sessions' watches in a worker.
    key: str
    trace_id: str
    entries: list[tuple[str, bytes]] = []
    size: int = 0
    # How many entries the last worker has played.
    played: int = 0
    is_started: bool = False


class Session:
    def __init__(self, engine: Engine, owner: str = DEFAULT_OWNER) -> None:
        self.engine = engine
        # Whose history, caches, ledger and results this session sees.
        self.owner = owner
        # The engine's, until `initialize` adds the client's own.
        self.settings = engine.settings
        self.initialized = False
        # No further request is taken. `shutdown` also sets the second.
        self.finished = self.was_shut_down = False
        # When the present request came, on time.perf_counter().
        self.request_started: float | None = None
        # The client's name for a session that it can resume on another daemon. See `server.resuming`.
        self.name: str | None = None
        # Whether an earlier daemon may have begun the present request.
        self.is_resent = False
        # What that client is told before the next reply: whether to keep the request, or to forget, under each group.
        self.notices: list[tuple[bool, object]] = []
        self.rows_returned = 0
        self.soft_failures = 0
        self.plugin_verdicts = PluginVerdicts()
        self.replays = Replays()
        # By class name, what a command has used through the daemon.
        self.services: dict[str, object] = {}
        self.watches: dict[str, WatchLog] = {}
        # An agent's calls that are not settled, each with its quote. One that is forgotten stays counted.
        self.reservations: BoundedMap[str, tuple[Reservation, Any]] = BoundedMap(MAX_OPEN_RESERVATIONS)

    def keep(self, *group: str) -> None:
        """The present request has built up state, so a client that resumes this session must send it again."""
        if self.name:
            self.notices.append((True, group))

    def forget(self, *group: str) -> None:
        """The state that the group's requests built up is gone."""
        if self.name:
            self.notices.append((False, group))

    async def work(
        self, function: Callable[..., T] | str, *arguments: Any, timeout_s: float | None = None, **options: Any
    ) -> T:
        """Calls a module-level function in a worker, and raises what it raises. `options` are a Job's.

        The function may be run again, so it must have no effects. Its arguments and result are pickled.
        """
        job = Job(function, arguments, (timeout_s or self.settings.engine_timeout) * SHARE_OF_TIMEOUT, **options)
        try:
            result: T = await self.engine.workers.run(job, self.owner)
        except Stopped as stop:
            raise InvalidParams("the request asks too much", f"{stop}; send less at a time") from None
        except NoWorker as fault:
            raise EngineFault("the engine cannot work", str(fault), retryable=True) from None
        return result

    @once
    def account(self) -> "Account":
        """What this session's model calls have used of its caps."""
        from attestd.providers.budget import session_account

        return session_account(self.settings)
