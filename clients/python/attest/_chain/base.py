"""A chain's list of assertions, and its duty to be evaluated."""

import sys
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any, Self

from attest._proto.types import Assertion, Trace
from attest._scope import Scope
from attest._values import plain

__tracebackhide__ = True

Source = tuple[str, int]


class Chain:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._assertions: list[Assertion] = []
        self._sources: list[Source] = []
        self._evaluated = False
        self._origin = self._register()

    @property
    def trace(self) -> Trace:
        return self._trace

    @property
    def assertions(self) -> list[Assertion]:
        return list(self._assertions)

    @property
    def evaluated(self) -> bool:
        """Whether every assertion so far has been handed to `evaluate` or `inspect`."""
        return self._evaluated

    def assertion(self, assertion_type: str, spec: Mapping[str, Any]) -> Self:
        """Adds any assertion that the engine knows, with its spec exactly as given."""
        self._assertions.append(Assertion("", assertion_type, plain(spec, "spec")))
        self._sources.append(self._register())
        self._evaluated = False
        return self

    def _add(self, assertion_type: str, /, *, agent: str | None = None, **spec: Any) -> Self:
        return self.assertion(assertion_type, spec | given(agent=agent))

    def _register(self) -> Source:
        """Makes the running test answer for this chain. Returns the user's line that is being run."""
        if Scope.current is not None:
            Scope.current.chains.add(self)
        frame: FrameType = sys._getframe(2)
        while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("attest."):
            frame = frame.f_back
        return frame.f_code.co_filename, frame.f_lineno

    def _take(self) -> tuple[list[Assertion], list[Source]]:
        """What an evaluation that starts now covers."""
        self._evaluated = True
        assertions = self.assertions
        return assertions, self._sources[: len(assertions)]

    def _last_source(self) -> Source:
        return self._sources[-1] if self._sources else self._origin


def given(**members: Any) -> dict[str, Any]:
    """The optional members that are set. The rest stay out of the spec, and so out of the assertion's id."""
    return {name: value for name, value in members.items() if value is not None}


def target_members(target: str, if_present: bool) -> dict[str, Any]:
    return {"target": target, "if_present": True} if if_present else {"target": target}


def listed(items: Iterable[Any]) -> Any:
    """Refuses a lone string, which would be read letter by letter."""
    if isinstance(items, str):
        raise TypeError(f"expected a list, not a string: write [{items!r}]")
    return items if isinstance(items, (list, set, frozenset)) else list(items)


def listed_if_given(items: Iterable[Any] | None) -> Any:
    return None if items is None else listed(items)
