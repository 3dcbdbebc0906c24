"""Stable assertion ids: the same check in the same test has the same id in every run, so it has a history."""

import threading
from collections.abc import Iterable
from typing import Any

from attest._proto.types import Assertion
from attestd.wire.canonical import NotCanonical, assertion_id, canonical_spec

__tracebackhide__ = True


class AssertionIdError(ValueError):
    """A spec or a scope holds something with no canonical form: NaN, an infinity or a lone surrogate."""


def assertion_id_of(scope_id: str, assertion_type: str, spec: Any, occurrence: int = 0) -> str:
    """The id of the assertion that follows `occurrence` identical ones in its scope."""
    try:
        return assertion_id(scope_id, assertion_type, canonical_spec(assertion_type, spec), occurrence)
    except NotCanonical as error:
        raise _unidentifiable(assertion_type, error) from None


def _unidentifiable(assertion_type: str, error: NotCanonical) -> AssertionIdError:
    return AssertionIdError(f"invalid {assertion_type!a} assertion: {error}")


class IdScope:
    """Gives out the ids of one test, trial or runner."""

    def __init__(self, scope_id: str) -> None:
        self.scope_id = scope_id
        self._lock = threading.Lock()
        self._occurrences: dict[tuple[str, bytes], int] = {}
        # By identity, since equal assertions are distinct occurrences. Holding each one keeps its id() taken.
        self._given: dict[int, tuple[Assertion, str]] = {}

    def copy(self) -> "IdScope":
        """A scope that counts on from here without affecting this one."""
        other = IdScope(self.scope_id)
        other._occurrences, other._given = dict(self._occurrences), dict(self._given)
        return other

    def assign(self, assertions: Iterable[Assertion]) -> None:
        """Sets each assertion's id and scope. It keeps an id that it got here before, or that its author chose."""
        self._name(assertions, replace_foreign=True)

    def fill_in(self, assertions: Iterable[Assertion]) -> None:
        """Like `assign`, but an id from another scope is kept too."""
        self._name(assertions, replace_foreign=False)

    def _name(self, assertions: Iterable[Assertion], *, replace_foreign: bool) -> None:
        with self._lock:
            for assertion in assertions:
                try:
                    canonical = canonical_spec(assertion.type, assertion.spec)
                    if assertion.assertion_id and not (replace_foreign and assertion.scope_id is not None):
                        continue
                    if id(assertion) not in self._given:
                        self._given[id(assertion)] = assertion, self._next_id(assertion.type, canonical)
                except NotCanonical as error:
                    raise _unidentifiable(assertion.type, error) from None
                assertion.assertion_id, assertion.scope_id = self._given[id(assertion)][1], self.scope_id

    def _next_id(self, assertion_type: str, canonical: bytes) -> str:
        occurrence = self._occurrences.get((assertion_type, canonical), 0)
        self._occurrences[assertion_type, canonical] = occurrence + 1
        return assertion_id(self.scope_id, assertion_type, canonical, occurrence)
