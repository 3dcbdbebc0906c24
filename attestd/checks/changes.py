"""What a run created, updated and deleted in a world: the difference between its first records and its last."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from attestd.checks.base import Finding, Name, no_evidence
from attestd.checks.effect import BadEvidence, EffectCheck, shown
from attestd.checks.matching import match
from attestd.checks.world import Record, World
from attestd.wire.display import clip
from attestd.wire.values import encode, identity


class Changes(NamedTuple):
    """Of one resource, by the records' ids."""

    created: dict[str, Record]
    # The fields that differ, with their new values. One that was removed is None.
    updated: dict[str, Record]
    deleted: list[str]


def changes_in(world: World) -> dict[str, Changes] | None:
    """None if the snapshot does not say how the world began. Raises BadEvidence."""
    if world.initial is None or world.initial.keys() != world.state.keys():
        return None
    changes = {}
    for name, initial in sorted(world.initial.items()):
        before, after = (_by_id(name, initial.id_field, records) for records in (initial.records, world.state[name]))
        differences = {key: _differences(before[key], record) for key, record in after.items() if key in before}
        changes[name] = Changes(
            {key: record for key, record in after.items() if key not in before},
            {key: fields for key, fields in differences.items() if fields},
            [key for key in before if key not in after],
        )
    return changes


def _by_id(resource: str, id_field: str, records: list[Record]) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for position, record in enumerate(records):
        if not isinstance(key := record.get(id_field), str):
            raise BadEvidence(f"{resource} record {position} has no {id_field}")
        if found.setdefault(key, record) is not record:
            raise BadEvidence(f"two {resource} records have {id_field} {shown(key)}")
    return found


def _differences(old: Record, new: Record) -> Record:
    same = {field for field in old.keys() & new.keys() if identity(old[field]) == identity(new[field])}
    return {field: new.get(field) for field in sorted((old.keys() | new.keys()) - same)}


def _json(value: Any) -> str:
    return clip(encode(value).decode(), 200)


class Changed(EffectCheck):
    """Exactly these records were created, updated and deleted, in all the world's resources."""

    # For each new record, some of its fields.
    created: dict[Name, list[Record]] = {}  # noqa: RUF012
    # For each id, every field that changed.
    updated: dict[Name, dict[Name, Record]] = {}  # noqa: RUF012
    deleted: dict[Name, list[Name]] = {}  # noqa: RUF012

    def resources(self) -> list[str]:
        return [*self.created, *self.updated, *self.deleted]

    def judge(self, world: World) -> Finding:
        if (changes := changes_in(world)) is None:
            hint = "Call world() with no snapshot, or pass it the running world itself."
            return no_evidence("the snapshot lacks the records that the world began with", hint, self.path)
        problems = [
            (name, problem)
            for name, found in changes.items()
            for problem in (
                *self._wrongly_created(name, found.created),
                *self._wrongly_updated(name, found.updated),
                *self._wrongly_deleted(name, found.deleted),
            )
        ]
        actual = _counts(*(sum(len(found[kind]) for found in changes.values()) for kind in range(3)))
        if not problems:
            return self.holds(f"{actual}, and nothing else")
        expected = _counts(*(sum(map(len, kind.values())) for kind in (self.created, self.updated, self.deleted)))
        finding = self.violated([problem for _, problem in problems], expected)
        finding.actual = clip(f"{actual}: " + "; ".join(problem for _, problem in problems[:10]))
        finding.path = f"world.{problems[0][0]}"
        return finding

    def _wrongly_created(self, name: str, created: dict[str, Record]) -> Iterator[str]:
        wanted, records = self.created.get(name, []), list(created.values())
        # Equal expectations are one kind, and an index finds each kind's records, so long lists stay quick.
        kinds: dict[frozenset[Any], list[Record]] = {}
        for fields in wanted:
            kinds.setdefault(frozenset((key, identity(value)) for key, value in fields.items()), []).append(fields)
        holders: dict[Any, set[int]] = {}
        for position, record in enumerate(records):
            for key, value in record.items():
                holders.setdefault((key, identity(value)), set()).add(position)
        candidates = [
            sorted(set.intersection(*sorted((holders.get(pair, set()) for pair in kind), key=len)))
            if kind
            else range(len(records))
            for kind in kinds
        ]
        groups = list(kinds.values())
        paired = match([len(group) for group in groups], candidates)
        for kind in paired.values():
            groups[kind].pop()
        missing = [fields for group in groups for fields in group]
        extra = [record for position, record in enumerate(records) if position not in paired]
        for fields, record in zip(missing, extra, strict=False):
            yield f"{name} got {_json(record)} (expected {_json(fields)})"
        for record in extra[len(missing) :]:
            yield f"{name} got {_json(record)}, which was not expected"
        for fields in missing[len(extra) :]:
            yield f"{name} got no {_json(fields)}"

    def _wrongly_updated(self, name: str, updated: dict[str, Record]) -> Iterator[str]:
        wanted = self.updated.get(name, {})
        for key in sorted(updated.keys() | wanted.keys()):
            if key not in updated:
                yield f"{name} {shown(key)} was not updated (expected {_json(wanted[key])})"
            elif key not in wanted:
                yield f"{name} {shown(key)} was updated with {_json(updated[key])}, which was not expected"
            elif identity(updated[key]) != identity(wanted[key]):
                yield f"{name} {shown(key)} was updated with {_json(updated[key])} (expected {_json(wanted[key])})"

    def _wrongly_deleted(self, name: str, deleted: list[str]) -> Iterator[str]:
        wanted = set(self.deleted.get(name, ()))
        for key in sorted(wanted.symmetric_difference(deleted)):
            yield f"{name} {shown(key)} was {'not deleted' if key in wanted else 'deleted, which was not expected'}"


def _counts(created: int, updated: int, deleted: int) -> str:
    return f"{created} created, {updated} updated, {deleted} deleted"
