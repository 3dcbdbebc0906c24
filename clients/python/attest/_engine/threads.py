"""The client's core blocks. Its async methods wait for it in a thread, which suits any event loop."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    from anyio import to_thread

    return await to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
