"""Checks of what the agent left behind, on a snapshot of the world's records."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from attest._chain.base import Chain, given, listed
from attest._proto.types import Trace
from attest._scope import visible_worlds
from attest._values import plain, to_json
from attest.exceptions import WorldError
from attestd.wire.limits import MIB

if TYPE_CHECKING:
    from attest.world import WorldSession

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

    def world(self, snapshot: "Mapping[str, Any] | WorldSession | EllipsisType | None" = ...) -> "WorldChecks[Self]":
        """Starts one check of a snapshot or a world. By default it reads all the running worlds, as they are now.

        None, for a snapshot that was not taken, gives `missing_evidence`.
        """
        taken = snapshot_of_worlds() if snapshot is ... else getattr(snapshot, "_evidence", lambda: snapshot)()
        if snapshot is ... and not taken:
            raise WorldError("no world is running; start one with attest_world(path), or pass a snapshot to world()")
        self._register()
        self._evaluated = False  # until a check follows, and is evaluated
        return WorldChecks(self, taken)

    def assertion(self, assertion_type: str, spec: Mapping[str, Any]) -> Self:
        """Adds any assertion that the engine knows. An `effect` with no `world` gets the running ones."""
        if assertion_type == "effect" and "world" not in spec and (taken := snapshot_of_worlds()):
            spec = {**spec, "world": taken}
        return super().assertion(assertion_type, spec)


def snapshot_of_worlds() -> object:
    """The engine reads a list of snapshots as one."""
    snapshots = [world._evidence() for world in visible_worlds()]
    return snapshots[0] if len(snapshots) == 1 else snapshots


class WorldChecks(Generic[C]):
    """Each method returns the chain. `where`, and any other keyword, keeps only the records with those values."""

    def __init__(self, chain: C, snapshot: object) -> None:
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

    def changed(
        self,
        *,
        created: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
        updated: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = None,
        deleted: Mapping[str, Sequence[str]] | None = None,
    ) -> C:
        """Exactly these records changed since the world began, and nothing else. Each argument is by resource.

        `created` gives some fields of each new record, `updated` the changed fields by id, and `deleted` the ids.
        """
        return self._append(check="changed", **given(created=created, updated=updated, deleted=deleted))

    def _add(self, check: str, resource: str, where: Filter, filters: Mapping[str, Any], **spec: Any) -> C:
        if twice := sorted(filters.keys() & (where or {}).keys()):
            raise TypeError(f"{', '.join(twice)}: given both in where= and as a keyword")
        selection = given(where={**(where or {}), **filters} or None)
        return self._append(check=check, resource=resource, **spec, **selection)

    def _append(self, **spec: Any) -> C:
        if self._chain._snapshot_bytes + self._bytes > _MAX_SNAPSHOT_BYTES:
            raise ValueError(
                "this chain's copies of world snapshots exceed 9 MiB; split its checks over several chains"
            )
        self._chain._snapshot_bytes += self._bytes
        return self._chain._add("effect", **spec, world=self._snapshot)


def _require_names(**names: object) -> None:
    for parameter, name in names.items():
        if not isinstance(name, str) or not name:
            raise TypeError(f"{parameter} must be a non-empty string, not {name!r}")
