"""Keeps work on large texts off the loop, which all the sessions of a daemon share."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

T = TypeVar("T")

# Work on less takes about a millisecond.
_SMALL = 16 * 1024
_SLICES = re.compile(r"(?s).{1,32768}\\*.?").finditer
# Each further thread would be one more that the loop waits behind for the GIL.
_thread: RunVar[CapacityLimiter] = RunVar("thread")


async def off_loop(size: int, work: Callable[[], T]) -> T:
    """`size` is how many characters, bytes or numbers the work goes through."""
    if size <= _SMALL:
        return work()
    if (limiter := _thread.get(None)) is None:
        _thread.set(limiter := CapacityLimiter(1))
    return await to_thread.run_sync(work, limiter=limiter)


def slices(text: str) -> Iterator[str]:
    """For a string method or pattern, which keeps the GIL to its end. A backslash stays with what it escapes."""
    return (found[0] for found in _SLICES(text))
