"""Runs the engine's event loop."""

from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import TypeVar

import anyio

from attestd.heap import tune_heap

T = TypeVar("T")


def run(main: Callable[[], Awaitable[T]]) -> T:
    tune_heap()
    return anyio.run(main, backend_options={"use_uvloop": find_spec("uvloop") is not None})
