"""What all the sessions of one process share."""

from types import TracebackType
from typing import Self

from msgspec import Struct, field

from attestd import log
from attestd.engine.contracts import ContractLog
from attestd.settings import Settings
from attestd.store.database import StoreError
from attestd.store.history import History
from attestd.store.opening import open_store
from attestd.wire.rows import Usage


class ModelTotals(Struct):
    usage: Usage = field(default_factory=Usage)
    cache_hits: int = 0
    cache_misses: int = 0


class Engine:
    """Use it as `async with Engine(settings)`. Raises SettingsError if the settings cannot work."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.contracts = ContractLog(settings.contracts_dir) if settings.contracts_dir else None
        self.store = open_store(settings)
        self.history = History(
            self.store, settings.history_max_rows, settings.history_max_age_days, self.report_store_fault
        )
        self._store_fault_reported = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.history.close()
        self.store.close()

    def model_totals(self, owner: str | None = None) -> ModelTotals:
        """What one owner, or everyone, has asked of models since the process started."""
        return ModelTotals()

    def report_store_fault(self, fault: StoreError) -> None:
        if not self._store_fault_reported:
            self._store_fault_reported = True
            log.warn("store unavailable; checks go on without it", cause=str(fault))
