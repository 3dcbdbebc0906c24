"""What a run created, updated and deleted in a world: the difference between its first records and its last."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from attestd.checks.base import Finding, Name, no_evidence
from attestd.checks.call_patterns import ANY, NEW, Comparer
from attestd.checks.effect import BadEvidence, EffectCheck, shown
from attestd.checks.matching import match
from attestd.checks.world import Record, World
from attestd.wire.display import clip
from attestd.wire.values import encode, identity, scalars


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
    """Exactly these records were created, updated and deleted, in all the world's resources.

    In a field's value, `{{any}}` stands for any value or piece of text, and `{{new}}` for the id of a new record. The
    snapshot must have `initial`, which holds `{id_field, records}` for each resource.
    """

    created: dict[Name, list[Record]] = {}  # noqa: RUF012
    """For each resource, a list that gives some fields of each new record."""
    updated: dict[Name, dict[Name, Record]] = {}  # noqa: RUF012
    """For each resource and id, every field that changed."""
    deleted: dict[Name, list[Name]] = {}  # noqa: RUF012
    """For each resource, the ids of the deleted records."""

    def resources(self) -> list[str]:
        return [*self.created, *self.updated, *self.deleted]

    def judge(self, world: World) -> Finding:
        if (changes := changes_in(world)) is None:
            hint = "Call world() with no snapshot, or pass it the running world itself."
            return no_evidence("the snapshot lacks the records that the world began with", hint, self.path)
        new_ids = {key for found in changes.values() for key in found.created}
        marks = Comparer("meaningful", is_new=lambda value, _: isinstance(value, str) and value in new_ids)
        problems = [
            (name, problem)
            for name, found in changes.items()
            for problem in (
                *self._wrongly_created(name, found.created, marks),
                *self._wrongly_updated(name, found.updated, marks),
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

    def _wrongly_created(self, name: str, created: dict[str, Record], marks: Comparer) -> Iterator[str]:
        wanted, records = self.created.get(name, []), list(created.values())
        # Equal expectations are one kind, and an index finds each kind's records, so long lists stay quick.
        kinds: dict[frozenset[Any], list[Record]] = {}
        for fields in wanted:
            kinds.setdefault(frozenset((key, identity(value)) for key, value in fields.items()), []).append(fields)
        holders: dict[Any, set[int]] = {}
        for position, record in enumerate(records):
            for key, value in record.items():
                holders.setdefault((key, identity(value)), set()).add(position)
        groups, candidates = list(kinds.values()), []
        for fields, *_ in groups:
            marked = [key for key, value in fields.items() if _has_mark(value)]
            sets = [holders.get((key, identity(value)), set()) for key, value in fields.items() if key not in marked]
            found = sorted(set.intersection(*sorted(sets, key=len))) if sets else range(len(records))
            if marked:
                found = [at for at in found if all(_fits(fields[key], records[at].get(key), marks) for key in marked)]
            candidates.append(found)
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

    def _wrongly_updated(self, name: str, updated: dict[str, Record], marks: Comparer) -> Iterator[str]:
        wanted = self.updated.get(name, {})
        for key in sorted(updated.keys() | wanted.keys()):
            if key not in updated:
                yield f"{name} {shown(key)} was not updated (expected {_json(wanted[key])})"
            elif key not in wanted:
                yield f"{name} {shown(key)} was updated with {_json(updated[key])}, which was not expected"
            elif updated[key].keys() != wanted[key].keys() or not all(
                _fits(value, updated[key][field], marks) for field, value in wanted[key].items()
            ):
                yield f"{name} {shown(key)} was updated with {_json(updated[key])} (expected {_json(wanted[key])})"

    def _wrongly_deleted(self, name: str, deleted: list[str]) -> Iterator[str]:
        wanted = set(self.deleted.get(name, ()))
        for key in sorted(wanted.symmetric_difference(deleted)):
            yield f"{name} {shown(key)} was {'not deleted' if key in wanted else 'deleted, which was not expected'}"


def _has_mark(value: Any) -> bool:
    return any(isinstance(it, str) and (ANY in it or it == NEW) for it in scalars(value, keys=False))


def _fits(wanted: Any, actual: Any, marks: Comparer) -> bool:
    if _has_mark(wanted):
        return actual is not None and marks.fits(wanted, actual)
    return identity(wanted) == identity(actual)


def _counts(created: int, updated: int, deleted: int) -> str:
    return f"{created} created, {updated} updated, {deleted} deleted"
