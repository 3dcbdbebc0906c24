"""A test that is run again in one run keeps only its last attempt.

An equal test id does not show that: shards often give one id to different cases. The agent's input must be equal too.
"""

from collections import Counter
from itertools import groupby
from operator import attrgetter

import msgspec

from attestd.results.records import Annex
from attestd.store.results import Namesake, ResultTable


def drop_earlier_attempts(results: ResultTable, run: int, recording: int, project: str) -> Counter[str]:
    """Call it in the transaction that shows the recording. Returns the statuses of the results that it deleted."""
    dropped: dict[int, str] = {}
    for _, group in groupby(results.namesakes(run, recording, project), attrgetter("test_key")):
        namesakes = list(group)
        place = next(place for place, result in enumerate(namesakes) if result.recording == recording)
        new = namesakes[place]
        dropped |= {old.id: old.status for old in namesakes[:place] if _replaces(new, old)}
        if any(_replaces(later, new) for later in namesakes[place + 1 :]):  # an older report was imported last
            dropped[new.id] = new.status
    results.delete(list(dropped))
    return Counter(dropped.values())


def _replaces(later: Namesake, earlier: Namesake) -> bool:
    old, new = (msgspec.json.decode(result.annex, type=Annex) for result in (earlier, later))
    was_touched = old.reviews or old.updated_at
    # An attempt that broke before it evaluated anything has no input to compare.
    return not was_touched and new.input_hash is not None and old.input_hash in (new.input_hash, "")
