"""Which runs are pruned."""

import os
import time
from contextlib import suppress

from attestd.settings import SettingsError
from attestd.store.database import Database, StoreError
from attestd.store.result_runs import RunTable

_DAY_S = 86_400
_LARGEST = 10**9
# A store far past its limits shrinks over several runs, so that no one run waits for all of it.
_MOST_AT_ONCE = 20


class Retention:
    """Only the environment of the process that opens the store counts, never a daemon's client's."""

    def __init__(self) -> None:
        self.max_runs = _limit("ATTEST_RESULTS_MAX_RUNS", 500)
        self.max_age_days = _limit("ATTEST_RESULTS_MAX_AGE_DAYS", 90)

    def prune(self, store: Database, owner: str) -> None:
        """Never raises: what was just stored is safe, and the next run prunes again."""
        with suppress(StoreError):
            for _ in range(_MOST_AT_ONCE):
                with store.write() as db:
                    if not RunTable(db, owner).prune_one(self.max_runs, time.time() - self.max_age_days * _DAY_S):
                        return


def _limit(variable: str, default: int) -> int:
    with suppress(ValueError):
        if (limit := int(os.environ.get(variable, "").strip() or default)) > 0:
            return min(limit, _LARGEST)
    raise SettingsError(f"{variable}: must be a whole number above 0")
