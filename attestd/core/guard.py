"""How the core goes through a list of checks, so that one that fails costs only its own result."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from attestd.wire.errors import Refusal

A = TypeVar("A")
R = TypeVar("R")


class Guard(Protocol):
    def __call__(self, work: Callable[[A], R], items: Sequence[A], stand_in: Callable[[A, str], R], /) -> list[R]:
        """Return `work(item)` for each item, or `stand_in(item, cause)` where the work had to be stopped."""


def each(work: Callable[[A], R], items: Sequence[A], stand_in: Callable[[A, str], R], guard: Guard | None) -> list[R]:
    """Like a guard, but an exception gets the stand-in too. Without a guard nothing is ever stopped."""

    def attempt(item: A) -> R:
        try:
            return work(item)
        except Refusal:
            raise
        except Exception as crash:
            # Only the type, since the message may quote the trace.
            return stand_in(item, f"it crashed with {type(crash).__name__}")

    return guard(attempt, items, stand_in) if guard else [*map(attempt, items)]
