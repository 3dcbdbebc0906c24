"""Labelled scores, from whichever source."""

from msgspec import Struct

from attestd.store.calibrations import Judge, Label


class Example(Struct, gc=False):
    label: Label
    # For the reader: where it comes from, what was judged, and the judge's reason if that is known.
    place: str
    text: str
    explanation: str = ""


class Sample(Struct):
    judge: Judge
    threshold: float
    examples: list[Example] = []
    # How many labels have no score.
    missing: int = 0
    notes: list[str] = []


def judged_text(actual: str | None) -> str:
    """A judged row's `actual`, without the score that it starts with."""
    return (actual or "").split(" for: ", 1)[-1]
