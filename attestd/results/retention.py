"""Which runs are pruned."""

import time
from contextlib import suppress

from attestd.results.variables import limit_in
from attestd.store.database import Database, StoreError
from attestd.store.long_write import LongWrite
from attestd.store.result_drafts import sweep
from attestd.store.result_runs import RunTable

_DAY_S = 86_400
# A store far past its limits shrinks over several runs, so that no one run waits for all of it.
_MOST_AT_ONCE = 20


class Retention:
    def __init__(self) -> None:
        self.max_runs = limit_in("ATTEST_RESULTS_MAX_RUNS", 500)
        self.max_age_days = limit_in("ATTEST_RESULTS_MAX_AGE_DAYS", 90)

    def prune(self, store: Database, owner: str) -> None:
        """Never raises: what was just stored is safe, and the next run prunes again."""
        with suppress(StoreError), LongWrite(store) as db:
            for _ in db.paced(range(_MOST_AT_ONCE)):
                if not RunTable(db, owner).prune_one(self.max_runs, time.time() - self.max_age_days * _DAY_S):
                    break
            sweep(db)
