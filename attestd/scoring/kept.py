"""The answers that a fixture holds, which a batch uses in place of models."""

from msgspec import Struct

from attestd.scoring.measures import Measurement


class Kept(Struct):
    # Each question's key, by the index of its row.
    keys: dict[int, str]
    given: dict[str, Measurement]
    # No model may be asked.
    is_closed: bool
    new: dict[str, Measurement] = {}
    unanswered: int = 0
