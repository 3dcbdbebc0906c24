"""Reads replies in a thread, so that the event loop stays free for other sessions.

A reply is compared with its prompt. That is linear in texts whose sizes are capped, so it needs no process that can be
stopped.
"""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

T = TypeVar("T")

_SLICES = re.compile(r"(?s).{1,32768}\\*.?").finditer
# One thread, because the loop would wait behind each further one for the GIL.
_thread: RunVar[CapacityLimiter] = RunVar("thread")


async def in_thread(work: Callable[[], T]) -> T:
    if (limiter := _thread.get(None)) is None:
        _thread.set(limiter := CapacityLimiter(1))
    return await to_thread.run_sync(work, limiter=limiter)


def slices(text: str) -> Iterator[str]:
    """The text in short pieces, since a string method holds the GIL until it ends. No cut follows a backslash."""
    return (found[0] for found in _SLICES(text))
