"""Checks of what the agent left behind, on a snapshot of the world's records."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, Self, TypeVar

from attest._chain.base import Chain, given, listed
from attest._proto.types import Trace
from attest._values import plain, to_json
from attestd.wire.limits import MIB

__tracebackhide__ = True

# Each assertion carries its own copy of the snapshot, and they all travel in one request.
_MAX_SNAPSHOT_BYTES = 9 * MIB

C = TypeVar("C", bound="EffectChecks")
Filter = Mapping[str, Any] | None


@dataclass(frozen=True)
class Related:
    """A field of the record of `resource` that has the same value of `on`."""

    resource: str
    field: str
    on: str

    def __post_init__(self) -> None:
        _require_names(resource=self.resource, field=self.field, on=self.on)


def related(resource: str, field: str, *, on: str) -> Related:
    """For `sum` and `matches`: `related("orders", "cents", on="order_id")` is the matching order's amount."""
    return Related(resource, field, on)


class EffectChecks(Chain):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._snapshot_bytes = 0

    def world(self, snapshot: Mapping[str, Any] | None) -> "WorldChecks[Self]":
        """Starts one check of this snapshot. None, for a snapshot that was not taken, gives `missing_evidence`."""
        self._register()
        self._evaluated = False  # until a check follows, and is evaluated
        return WorldChecks(self, snapshot)


class WorldChecks(Generic[C]):
    """Each method returns the chain. `where`, and any other keyword, keeps only the records with those values."""

    def __init__(self, chain: C, snapshot: Mapping[str, Any] | None) -> None:
        self._chain = chain
        self._snapshot = plain(snapshot, "world")
        self._bytes = len(to_json(self._snapshot, "world"))

    def count(
        self,
        resource: str,
        /,
        *,
        equals: int | None = None,
        at_most: int | None = None,
        at_least: int | None = None,
        where: Filter = None,
        **filters: Any,
    ) -> C:
        """The number of records is exactly `equals`, or within the bounds."""
        bounds = given(equals=equals, at_most=at_most, at_least=at_least)
        if not bounds:
            raise ValueError("count needs equals, at_most or at_least")
        if equals is not None and len(bounds) > 1:
            raise ValueError("count takes equals or bounds (at_most, at_least), not both")
        return self._add("count", resource, where, filters, **bounds)

    def unique(self, resource: str, /, *, by: str | Iterable[str], where: Filter = None, **filters: Any) -> C:
        """No two records agree on all the fields in `by`."""
        if not (fields := by and ([by] if isinstance(by, str) else listed(by))):
            raise ValueError("unique needs at least one field in by")
        return self._add("unique", resource, where, filters, fields=fields)

    def idempotent(self, resource: str, /, *, key: str = "idempotency_key", where: Filter = None, **filters: Any) -> C:
        """Each record has an idempotency key of its own."""
        return self._add("idempotent", resource, where, filters, field=key)

    def sum(
        self, resource: str, field: str, /, *, at_most: float | Decimal | Related, where: Filter = None, **filters: Any
    ) -> C:
        """The field's total is at most a number or, for each related record, at most that record's field."""
        _require_names(resource=resource, field=field)
        if isinstance(at_most, Related):
            return self._add("sum", resource, where, filters, field=field, at_most={"related": at_most})
        if isinstance(at_most, bool) or not isinstance(at_most, (int, float, Decimal)) or not math.isfinite(at_most):
            raise TypeError(f"at_most must be a finite number or related(...), not {at_most!r}")
        return self._add("sum", resource, where, filters, field=field, at_most=at_most)

    def matches(self, resource: str, field: str, target: Related, /, *, where: Filter = None, **filters: Any) -> C:
        """Each record's field equals that of its related record."""
        _require_names(resource=resource, field=field)
        if not isinstance(target, Related):
            raise TypeError(f"matches needs related(...) as its target, not {target!r}")
        return self._add("matches", resource, where, filters, field=field, related=target)

    def _add(self, check: str, resource: str, where: Filter, filters: Mapping[str, Any], **spec: Any) -> C:
        if twice := sorted(filters.keys() & (where or {}).keys()):
            raise TypeError(f"{', '.join(twice)}: given both in where= and as a keyword")
        if self._chain._snapshot_bytes + self._bytes > _MAX_SNAPSHOT_BYTES:
            raise ValueError(
                "this chain's copies of world snapshots exceed 9 MiB; split its checks over several chains"
            )
        self._chain._snapshot_bytes += self._bytes
        selection = given(where={**(where or {}), **filters} or None)
        return self._chain._add("effect", check=check, resource=resource, **spec, **selection, world=self._snapshot)


def _require_names(**names: object) -> None:
    for parameter, name in names.items():
        if not isinstance(name, str) or not name:
            raise TypeError(f"{parameter} must be a non-empty string, not {name!r}")
