"""How the core goes through a list of checks, so that one that fails costs only its own result."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from attestd.wire.errors import Refusal

A = TypeVar("A")
R = TypeVar("R")


class Guard(Protocol):
    def __call__(self, work: Callable[[A], R], items: Sequence[A], stand_in: Callable[[A, str], R], /) -> list[R]:
        """Return `work(item)` for each item, or `stand_in(item, cause)` where the work had to be stopped."""


def unguarded(work: Callable[[A], R], items: Sequence[A], stand_in: Callable[[A, str], R], /) -> list[R]:
    return [*map(work, items)]


def crashed(error: Exception) -> str:
    """The cause for a stand-in. Only the type is named, since the message may quote the trace. Raises a Refusal."""
    if isinstance(error, Refusal):
        raise error
    return f"it crashed with {type(error).__name__}"
