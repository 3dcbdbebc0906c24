"""Runs the engine's event loop."""

import gc
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import TypeVar

import anyio

T = TypeVar("T")

# Decoded JSON has no cycles, and the default of 700 would scan it again and again while it is built.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
# glibc maps each large buffer afresh, at a page fault for every 4 KiB, until it has once freed one as large.
_REUSED_BUFFER_BYTES = 4 * 1024 * 1024


def run(main: Callable[[], Awaitable[T]]) -> T:
    bytes(_REUSED_BUFFER_BYTES)
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    return anyio.run(main, backend_options={"use_uvloop": find_spec("uvloop") is not None})
