"""Which approved specs a recorded run has to match."""

from collections.abc import Mapping

from attestd.traces.formats.form import Run
from attestd.wire.display import clip
from attestd.wire.messages import Assertion
from attestd.wire.values import raw

# The entry that approving drafts.
WRITES_ID = "approved-writes"


def group_of(run: Run) -> str:
    """Its `group`, or else its `id`, or else its trace's."""
    return run.group or run.name


def assertions_of(run: Run, approved: Mapping[str, list[Assertion]]) -> list[Assertion]:
    """A run whose group has none gets one that is not evaluated, and says so."""
    found = approved.get(group := group_of(run)) or approved.get("")
    return found or [Assertion(WRITES_ID, "trace", raw({"check": "matches_approved", "group": clip(group, 200)}))]
