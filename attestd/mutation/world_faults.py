"""The operator that changes the records which a run left behind. The trace stays as it was."""

from collections.abc import Hashable, Iterator
from functools import cache, partial
from typing import Any

from attestd.checks.relations import related_resource
from attestd.mutation.good_run import Fields, GoodRun
from attestd.mutation.mutants import Mutant, Suggestion, change, key_of, labelled, perturbed
from attestd.mutation.subjects import Snapshot
from attestd.wire.values import identity, is_number

_MOST_RELATIONAL = 256


def alter_world_effect(good: GoodRun) -> Iterator[Mutant]:
    state = {name: records for world in good.subject.worlds for name, records in world["state"].items()}
    relational = 0
    for name in sorted(state):
        resource = _Resource(good, state, name)
        for position, record in enumerate(state[name]):
            if position == 0 or identity(record) != identity(state[name][position - 1]):
                yield from resource.copied_and_dropped(position)
            made = {(field, identity(value)) for field, value in record.items()}
            for site, field, value, spec in resource.changes(position):
                is_relational = spec["check"] != "count"
                if (field, identity(value)) not in made and not (is_relational and relational >= _MOST_RELATIONAL):
                    made.add((field, identity(value)))
                    relational += is_relational
                    yield resource.changed(position, site, field, value, spec)


class _Resource:
    def __init__(self, good: GoodRun, state: dict[str, list[Fields]], name: str) -> None:
        self._worlds, self._state, self._name, self._records = good.subject.worlds, state, name, state[name]
        self._shown = good.showable([(name, record) for record in self._records])
        self._related = cache(self._related_by)

    def _related_by(self, key: str) -> tuple[str | None, dict[Hashable, Fields]]:
        target = related_resource(self._state, self._name, key)
        return target, {identity(record[key]): record for record in self._state[target]} if target else {}

    def copied_and_dropped(self, position: int) -> Iterator[Mutant]:
        record, where = self._records[position], self._key(position)
        idempotent = [{"check": "idempotent", "field": "idempotency_key"} | _filter(where)]
        counted = {"check": "count"} | _filter(where)
        for verb, records, specs in [
            ("duplicate", [record, record], [*idempotent * ("idempotency_key" in record), counted]),
            ("drop", [], [counted]),
        ]:
            description = f"{verb} {labelled(f'{self._name} record', self._shown[position])}"
            yield self._mutant(position, verb, description, records, specs)

    def changes(self, position: int) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
        """Each site, with the field and its new value, and a spec that should notice."""
        record = self._records[position]
        for key in sorted(record):
            target, by_key = self._related(key)
            other = by_key.get(identity(record[key]), {})
            shared = sorted(record.keys() & other.keys() - {key})
            numbers = [field for field in shared if is_number(record[field]) and is_number(other[field])]
            ids = [
                field
                for field in shared
                if field.endswith("_id") and {type(record[field]), type(other[field])} == {str}
            ]
            for field in sorted([*numbers[:1], *ids[:1]]):
                related: Fields = {"related": {"resource": target, "field": field, "on": key}}
                if field in numbers:
                    spec = {"check": "sum", "field": field, "at_most": related}
                    yield f"exceed.{target}.{key}.{field}", field, other[field] + 1, spec
                else:
                    spec = {"check": "matches", "field": field} | related
                    yield f"redirect.{target}.{key}.{field}", field, perturbed(record[field]), spec
        if field := next((field for field in sorted(record) if perturbed(record[field]) is not None), ""):
            where = self._key(position) | ({field: record[field]} if field in self._shown[position] else {})
            yield f"change.{field}", field, perturbed(record[field]), {"check": "count"} | _filter(where)

    def changed(self, position: int, site: str, field: str, value: Any, spec: dict[str, Any]) -> Mutant:
        record, shown = self._records[position], self._shown[position]
        values = change(record[field], value) if field in shown else "(a secret)"
        description = f"{site.partition('.')[0]} {labelled(f'{self._name}.{field}', shown)} {values}"
        counted = {"check": "count"} | _filter(self._key(position) | ({field: shown[field]} if field in shown else {}))
        return self._mutant(position, site, description, [record | {field: value}], [spec, counted])

    def _key(self, position: int) -> Fields:
        return {key: self._shown[position][key]} if (key := key_of(self._shown[position])) else {}

    def _mutant(self, position: int, site: str, description: str, records: list[Fields], specs: list[Fields]) -> Mutant:
        parts = partial(self._build, position, records), partial(self._suggestions, specs)
        return Mutant(f"{self._name}.{position}.{site}", description, "writes", *parts)

    def _build(self, position: int, replacement: list[Fields]) -> list[Snapshot]:
        changed = {self._name: [*self._records[:position], *replacement, *self._records[position + 1 :]]}
        return [it | {"state": it["state"] | changed} if self._name in it["state"] else it for it in self._worlds]

    def _suggestions(self, specs: list[Fields]) -> Iterator[Suggestion]:
        for spec in specs:
            spec = {"check": spec["check"], "resource": self._name} | spec
            if spec["check"] == "count":
                where = [(field, identity(value)) for field, value in spec.get("where", {}).items()]
                spec["equals"] = sum(
                    all(identity(it.get(key)) == value for key, value in where) for it in self._records
                )
            yield Suggestion(f"{spec['check']} holds for {self._name}", spec, "effect")


def _filter(where: Fields) -> Fields:
    return {"where": where} if where else {}
