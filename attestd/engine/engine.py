"""What all the sessions of one process share."""

from types import TracebackType
from typing import TYPE_CHECKING, Self

import anyio
from msgspec import Struct, field

from attestd import log
from attestd.engine import WARM_UP
from attestd.engine.contracts import ContractLog
from attestd.settings import Settings
from attestd.store.database import StoreError
from attestd.store.history import History
from attestd.store.opening import open_store
from attestd.wire.rows import Usage
from attestd.worker.launch import Forker
from attestd.worker.pool import Pool, Workers

if TYPE_CHECKING:
    from attestd.providers.budget import Account
    from attestd.providers.caller import Caller
    from attestd.providers.hub import Hub

# For one request, repeats and probes included, so that it leaves connections for other sessions.
_MAX_OPEN_CALLS = 128


class ModelTotals(Struct):
    usage: Usage = field(default_factory=Usage)
    cache_hits: int = 0
    cache_misses: int = 0


class Engine:
    """Use it as `async with Engine(settings)`. Raises SettingsError if the settings cannot work."""

    def __init__(self, settings: Settings, workers: Workers | None = None) -> None:
        self.settings = settings
        self.contracts = ContractLog(settings.contracts_dir) if settings.contracts_dir else None
        self.store = open_store(settings)
        self.history = History(
            self.store, settings.history_max_rows, settings.history_max_age_days, self.report_store_fault
        )
        self._store_fault_reported = False
        self._models: Hub | None = None
        self._workers = workers
        if settings.judge_provider == "acp":
            log.warn("the acp judge has no sandbox: the agent reads each judged text with your user's rights")

    @property
    def workers(self) -> Workers:
        """Raises NoWorker."""
        if self._workers is None:
            self._workers = Pool(Forker(WARM_UP))
        return self._workers

    @property
    def models(self) -> "Hub":
        if self._models is None:
            from attestd.providers.hub import Hub

            self._models = Hub(self.settings, self.store, self.report_store_fault)
        return self._models

    def caller(self, settings: Settings, owner: str, accounts: "list[Account]", seconds: float) -> "Caller":
        """Makes model calls that are charged to `accounts` and end within `seconds`."""
        from attestd.providers.caller import Caller
        from attestd.providers.tally import Tally

        tally = Tally(self.models.owner_totals[owner])
        room = anyio.Semaphore(max(_MAX_OPEN_CALLS, settings.eval_concurrency), fast_acquire=True)
        deadline = anyio.current_time() + seconds
        return Caller(self.models, owner, settings, accounts, tally, room, deadline, "ATTEST_ENGINE_TIMEOUT")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._workers:
            self._workers.close()
        self.history.close()
        self.store.close()
        if self._models:
            with anyio.CancelScope(shield=True):
                await self._models.close()

    def model_totals(self, owner: str | None = None) -> ModelTotals:
        """What one owner, or everyone, has asked of models since the process started."""
        hub = self._models
        if hub is None or (tally := hub.totals if owner is None else hub.owner_totals.get(owner)) is None:
            return ModelTotals()
        return ModelTotals(tally.usage, tally.count("cache_hits"), tally.count("cache_misses"))

    def report_store_fault(self, fault: StoreError) -> None:
        if not self._store_fault_reported:
            self._store_fault_reported = True
            log.warn("store unavailable; checks go on without it", cause=str(fault))
