"""Prunes stored runs, if a setting asks for it, and the traces that were kept without being asked for."""

import time
from contextlib import suppress
from typing import Self

from msgspec import Struct

from attestd.settings import Settings
from attestd.store.database import Database, StoreError
from attestd.store.long_write import LongWrite
from attestd.store.result_drafts import sweep
from attestd.store.result_runs import RunTable
from attestd.store.result_traces import TraceTable
from attestd.wire.limits import MIB

_DAY_S = 86_400
# A store far past its limits shrinks over several runs, so that no one run waits for all of it.
_MOST_AT_ONCE = 20
# As many runs or days as no store reaches.
_UNLIMITED = 10**9


class Retention(Struct, frozen=True):
    max_runs: int = _UNLIMITED
    max_age_days: int = _UNLIMITED
    # None leaves the traces alone.
    trace_bytes: int | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        limits = (settings.results_max_runs, settings.results_max_age_days)
        runs, days = (min(limit or _UNLIMITED, _UNLIMITED) for limit in limits)
        return cls(runs, days, settings.results_max_trace_mb * MIB)

    def prune(self, store: Database, owner: str) -> None:
        """Also deletes unfinished recordings. Never raises: what was just stored is safe, and the next run retries."""
        with suppress(StoreError), LongWrite(store) as db:
            for _ in db.paced(range(_MOST_AT_ONCE if min(self.max_runs, self.max_age_days) < _UNLIMITED else 0)):
                if not RunTable(db, owner).prune_one(self.max_runs, time.time() - self.max_age_days * _DAY_S):
                    break
            sweep(db)
            while self.trace_bytes is not None and TraceTable(db, owner).shrink(self.trace_bytes):
                db.give_way()


KEEP_ALL = Retention()
