"""What each thread and each async task has for itself, such as the mocks that are in force."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

active_mocks: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar("attest_mocks", default=None)
# A watch leaves the environment of Attest's own child processes alone.
starting_engine: ContextVar[bool] = ContextVar("attest_starting_engine", default=False)


@contextmanager
def using(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
