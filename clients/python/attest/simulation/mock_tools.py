"""Stand-ins for tools. While they are active, `add_tool_call` takes its result from them."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from attest._context import active_mocks

__tracebackhide__ = True

F = TypeVar("F", bound=Callable[..., Any])

# What each open `with` block replaced. It is per context, so that tasks can share a registry.
_outer_mocks: ContextVar[tuple[Any, ...]] = ContextVar("attest_outer_mocks", default=())


def mock_tool(name: str) -> Callable[[F], F]:
    """Tags a function with the name of the tool that it stands in for. It still has to be registered."""
    if not isinstance(name, str):
        raise TypeError('@mock_tool needs a name, as in @mock_tool("find_parcel")')

    def tag(fn: F) -> F:
        fn._mock_tool_name = name  # type: ignore[attr-defined]
        return fn

    return tag


class MockToolRegistry:
    """Inside `with registry:`, the mocks that were registered on entry are active."""

    def __init__(self) -> None:
        self._mocks: dict[str, Callable[..., Any]] = {}

    def register(self, name: str, fn: Callable[..., Any]) -> None:
        self._mocks[name] = fn

    def get(self, name: str) -> Callable[..., Any] | None:
        return self._mocks.get(name)

    def __enter__(self) -> Self:
        _outer_mocks.set((*_outer_mocks.get(), active_mocks.get()))
        active_mocks.set(dict(self._mocks))
        return self

    def __exit__(self, *_: object) -> None:
        *rest, outer = _outer_mocks.get()
        _outer_mocks.set(tuple(rest))
        active_mocks.set(outer)
