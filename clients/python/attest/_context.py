"""The mocks that are in force. Each thread and each async task has its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

active_mocks: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar("attest_mocks", default=None)


@contextmanager
def using(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
