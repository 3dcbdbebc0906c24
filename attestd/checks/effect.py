"""Layer 3: what the run did to a backend, read from a snapshot. The trace matters only if it sent no request."""

import unicodedata
from collections.abc import Hashable, Iterator
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import Any, ClassVar, Self

from pydantic import model_validator

from attestd.checks.base import Count, Finding, Name, Names, Number, Strict, no_evidence
from attestd.checks.bypass import way_round
from attestd.checks.check import Check
from attestd.checks.view import TraceView
from attestd.checks.world import Record, Snapshots, Uncalled, World
from attestd.wire.display import did_you_mean
from attestd.wire.values import as_text, exact, identity, is_number

# Past this, an exact sum could need any amount of memory.
_MAX_EXPONENT = 400
_EXACT = Context(prec=MAX_PREC)
_SHOWN_CHARACTERS = 64
_ABSENT = object()


class BadEvidence(Exception):
    """The snapshot cannot answer the question."""


def shown(value: Any) -> str:
    if value is _ABSENT:
        return "(absent)"
    text = "".join(char for char in as_text(value)[:1000] if unicodedata.category(char) not in ("Cc", "Cf"))
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."


def _records(count: int, resource: str) -> str:
    return f"{count} {resource.removesuffix('s') if count == 1 else resource}"


def _amount(value: Any, name: str) -> Decimal:
    if not is_number(value):
        raise BadEvidence(f"{name} is {shown(value)}, not a number")
    amount = Decimal(exact(value))
    if amount and abs(amount.adjusted()) > _MAX_EXPONENT:
        raise BadEvidence(f"{name} has a decimal exponent beyond ±{_MAX_EXPONENT}")
    return amount or Decimal(0)


def _plain(amount: Decimal) -> str:
    return shown(f"{amount.normalize(_EXACT):f}")


class Related(Strict):
    """A field of another record: the record of `resource` that has the same value of `on`. If there is no such record,
    the check fails.
    """

    resource: Name
    """The resource that holds the other record, such as `orders`."""
    field: Name
    """The field to read there."""
    on: Name
    """The field that both records share, such as `order_id`."""


class EffectCheck(Check):
    can_be_soft: ClassVar[bool] = False

    world: Snapshots
    """A snapshot of the backend, or a list of them. The clients fill it in. Null gives `missing_evidence`."""

    @property
    def path(self) -> str:
        return "world"

    def resources(self) -> list[str]:
        """Those that the spec names."""
        raise NotImplementedError

    def judge(self, world: World) -> Finding:
        raise NotImplementedError

    @model_validator(mode="after")
    def _resources_exist(self) -> Self:
        for name in self.resources():
            if self.world is not None and name not in self.world.state:
                raise ValueError(f"the world has no resource '{name}'{did_you_mean(name, self.world.state)}")
        return self

    def evaluate(self, view: TraceView) -> Finding:
        if self.world is None:
            hint = "Take a snapshot after the run and pass it in."
            return no_evidence("no world snapshot was given", hint, self.path)
        try:
            return self._unless_bypassed(self.judge(self.world), self.world.uncalled or {}, view)
        except BadEvidence as problem:
            hint = "Check the field names, and what the backend stored."
            return Finding("hard_fail", f"effect evidence: {problem}", "usable records", str(problem), self.path, hint)

    def _unless_bypassed(self, finding: Finding, uncalled: dict[str, Uncalled], view: TraceView) -> Finding:
        """A world that got no request from the agent may not be the one that it acted on."""
        for variable in dict.fromkeys(uncalled[name].variable for name in uncalled if self.is_about(name)):
            resources = {name: each for name, each in uncalled.items() if each.variable == variable}
            if doubt := way_round(view.timeline(), resources):
                break
        else:
            return finding
        hint = f"Have the agent read {variable} each time it runs, not at import. If it does, "
        if any(each.untimed for each in resources.values()):
            cause = f"the requests to the world at {variable} may be the test's own, since the run {doubt}"
            hint += "run it inside watch() or an agent wrapper, which shows whose requests they are."
        else:
            cause = f"the world at {variable} never got a request from the agent, though the run {doubt}"
            hint += "and rightly sent nothing, read a record through its own client, inside its watch() or wrapper."
        if finding.verdict == "pass":
            return no_evidence(cause, hint, self.path)
        finding.explanation, finding.hint = f"{finding.explanation}; {cause}", hint
        return finding

    def is_about(self, resource: str) -> bool:
        return True

    def holds(self, fact: str) -> Finding:
        return Finding("pass", f"effect holds: {fact}", path=self.path)

    def violated(self, problems: list[str], expected: str, actual: str | None = None) -> Finding:
        more = f"; {len(problems) - 1} more violations" if len(problems) > 1 else ""
        hint = "Find the calls that wrote these records, or failed to. An extra one often comes from a retry."
        explanation = f"effect violated: {problems[0]}{more}"
        return Finding("hard_fail", explanation, expected, actual or problems[0], self.path, hint)


class ResourceCheck(EffectCheck):
    """A rule about the records of one resource."""

    resource: Name
    """The kind of record to read, such as `refunds`."""
    where: dict[str, Any] = {}  # noqa: RUF012
    """Keep only the records with these values. A field that no record has gives `missing_evidence`."""

    @property
    def path(self) -> str:
        return f"world.{self.resource}"

    def resources(self) -> list[str]:
        return [self.resource]

    def is_about(self, resource: str) -> bool:
        return resource == self.resource

    def inspect(self, records: dict[int, Record], world: World) -> Finding:
        """`records` are those that `where` keeps, by their position in the resource."""
        raise NotImplementedError

    def judge(self, world: World) -> Finding:
        stored = world.state[self.resource]
        fields = {field for record in stored for field in record} if self.where else set()
        # A misspelt filter would keep no record, and so pass every upper bound.
        if stored and (unknown := next((field for field in self.where if field not in fields), None)) is not None:
            explanation = f"no {self.resource} record has the field '{unknown}'{did_you_mean(unknown, sorted(fields))}"
            return no_evidence(explanation, "Check the spelling in `where`, and what the backend stores.", self.path)
        wanted = {key: identity(value) for key, value in self.where.items()}
        records = {
            position: record
            for position, record in enumerate(stored)
            if all(key in record and identity(record[key]) == value for key, value in wanted.items())
        }
        return self.inspect(records, world)

    def scope(self) -> str:
        if len(self.where) == 1:
            return f" for {shown(*self.where.values())}"
        filters = ", ".join(f"{shown(key)}={shown(self.where[key])}" for key in sorted(self.where))
        return filters and f" for {filters}"

    def repeats(self, records: dict[int, Record], fields: list[str]) -> list[str]:
        groups: dict[Hashable, list[Record]] = {}
        for record in records.values():
            groups.setdefault(tuple(identity(record.get(field, _ABSENT)) for field in fields), []).append(record)
        return [
            f"{len(group)} {self.resource} share "
            + ", ".join(f"{field}={shown(group[0].get(field, _ABSENT))}" for field in fields)
            for group in groups.values()
            if len(group) > 1
        ]

    def relate(
        self, records: dict[int, Record], related: Related, world: World, problems: list[str]
    ) -> Iterator[tuple[str, list[Record], Record]]:
        """(key, its records, their related record) in key order. Records that relate to nothing are problems."""
        targets: dict[Hashable, Record] = {}
        for target in world.state[related.resource]:
            key = target.get(related.on)
            if key is not None and targets.setdefault(identity(key), target) is not target:
                raise BadEvidence(f"two {related.resource} records have {related.on} {shown(key)}")
        groups: dict[Hashable, list[Record]] = {}
        for position, record in records.items():
            if record.get(related.on) is None:
                problems.append(
                    f"{self.resource} record {position} has no {related.on} to relate to {related.resource}"
                )
            else:
                groups.setdefault(identity(record[related.on]), []).append(record)
        for key, group in sorted(groups.items(), key=lambda entry: as_text(entry[1][0][related.on])):
            label = shown(group[0][related.on])
            if key in targets:
                yield label, group, targets[key]
            else:
                lack = f"{related.resource} has no record with that {related.on}"
                problems.append(f"{self.resource} has {related.on} {label} but {lack}")


class RecordCount(ResourceCheck):
    """The number of records is within bounds. Give `equals`, or one or both of `at_least` and `at_most`."""

    equals: Count | None = None
    """The exact number."""
    at_most: Count | None = None
    """The most records."""
    at_least: Count | None = None
    """The fewest records."""

    @model_validator(mode="after")
    def _has_one_kind_of_bound(self) -> Self:
        if (self.equals is None) == (self.at_most is None and self.at_least is None):
            raise ValueError("give either equals, or at_most and/or at_least")
        return self

    def inspect(self, records: dict[int, Record], world: World) -> Finding:
        count = len(records)
        fact = _records(count, self.resource) + self.scope()
        if self.equals is not None and count != self.equals:
            expected = str(self.equals)
        elif self.at_most is not None and count > self.at_most:
            expected = f"at most {self.at_most}"
        elif self.at_least is not None and count < self.at_least:
            expected = f"at least {self.at_least}"
        else:
            return self.holds(fact)
        return self.violated([f"{fact} (expected {expected})"], expected, str(count))


class Unique(ResourceCheck):
    """No two records are the same in some fields."""

    fields: Names
    """Two records are the same if they agree on all of these."""

    def inspect(self, records: dict[int, Record], world: World) -> Finding:
        expected = f"unique by {', '.join(self.fields)}"
        if problems := self.repeats(records, self.fields):
            return self.violated(problems, expected)
        return self.holds(f"{_records(len(records), self.resource)}, {expected}")


class Idempotent(ResourceCheck):
    """Each record has an idempotency key of its own."""

    field: Name
    """The field that holds the key, which must be a non-empty string."""

    def inspect(self, records: dict[int, Record], world: World) -> Finding:
        keyed = {
            position: record
            for position, record in records.items()
            if isinstance(record.get(self.field), str) and record[self.field]
        }
        problems = [f"{self.resource} record {number} has no {self.field}" for number in records if number not in keyed]
        if problems := problems + self.repeats(keyed, [self.field]):
            return self.violated(problems, f"a different {self.field} on each record")
        return self.holds(f"{_records(len(records), self.resource)}, each with its own idempotency key")


class RelatedBound(Strict):
    """A limit that another record gives."""

    related: Related
    """Where the limit is."""


class Sum(ResourceCheck):
    """The total of a field is within a limit."""

    field: Name
    """The field to add up."""
    at_most: Number | RelatedBound
    """The limit. With a related record, the total is taken apart for each value of `on`."""

    def resources(self) -> list[str]:
        return [self.resource, *([self.at_most.related.resource] if isinstance(self.at_most, RelatedBound) else [])]

    def inspect(self, records: dict[int, Record], world: World) -> Finding:
        name = f"{self.resource} {self.field} sum"
        if not isinstance(self.at_most, RelatedBound):
            total, bound = self._total(list(records.values())), _amount(self.at_most, "at_most")
            if total <= bound:
                return self.holds(f"{name} {_plain(total)} is at most {_plain(bound)}")
            problem = f"{name} {_plain(total)} exceeds {_plain(bound)}"
            return self.violated([problem], f"at most {_plain(bound)}", _plain(total))
        related = self.at_most.related
        limit = f"{related.resource}.{related.field}"
        problems: list[str] = []
        for key, group, target in self.relate(records, related, world, problems):
            total, bound = self._total(group), _amount(target.get(related.field, _ABSENT), f"{limit} for {key}")
            if total > bound:
                problems.append(f"{name} {_plain(total)} for {key} exceeds {limit} {_plain(bound)}")
        expected = f"at most {limit} for each {related.on}"
        return self.violated(problems, expected) if problems else self.holds(f"{name} is {expected}")

    def _total(self, records: list[Record]) -> Decimal:
        amounts = (_amount(record.get(self.field, _ABSENT), f"{self.resource} {self.field}") for record in records)
        return reduce(_EXACT.add, amounts, Decimal(0))


class Matches(ResourceCheck):
    """In each record, a field equals a field of a related record."""

    field: Name
    """The field to compare."""
    related: Related
    """What it must equal."""

    def resources(self) -> list[str]:
        return [self.resource, self.related.resource]

    def inspect(self, records: dict[int, Record], world: World) -> Finding:
        name, other = f"{self.resource} {self.field}", f"{self.related.resource}.{self.related.field}"
        problems: list[str] = []
        for key, group, target in self.relate(records, self.related, world, problems):
            wanted = target.get(self.related.field, _ABSENT)
            for value in (record.get(self.field, _ABSENT) for record in group):
                if value is _ABSENT or identity(value) != identity(wanted):
                    problems.append(f"{name} {shown(value)} for {key} does not match {other} {shown(wanted)}")
        expected = f"{name} matches {other}"
        return self.violated(problems, expected) if problems else self.holds(expected)
