"""What is in force while an agent runs. Each thread and each async task has its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from attest.trace import TraceBuilder

T = TypeVar("T")

active_builder: ContextVar["TraceBuilder | None"] = ContextVar("attest_builder", default=None)
active_mocks: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar("attest_mocks", default=None)


@contextmanager
def using(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
