"""What is mutated: a run, with the specs that may catch a fault in it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from attestd.approval.drafting import Choice
from attestd.gate.mutation import FREE_TYPES
from attestd.wire.canonical import spec_hash
from attestd.wire.messages import Assertion
from attestd.wire.spec_text import parse_spec
from attestd.wire.trace import Trace
from attestd.wire.values import payload, raw

Snapshot = dict[str, Any]


class Spec(Struct, omit_defaults=True, gc=False):
    """As a killer is reported. An effect's `spec` has no snapshot."""

    assertion_id: str
    type: str
    spec: Raw
    test_id: str | None = None


class Candidate(Struct, gc=False):
    """A spec that may apply to a run."""

    spec: Spec
    # As in a report's row. None if the spec cannot be read.
    hash: str | None
    # For an effect: the snapshots that it was evaluated on.
    worlds: list[Snapshot] = []
    # The tools that it says write, or only read.
    choice: Choice = Choice()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.spec.test_id or "", self.spec.type, self.hash or ""

    @property
    def is_free(self) -> bool:
        return self.spec.type in FREE_TYPES


class Subject(Struct):
    name: str
    # It has passed `validate_trace`.
    trace: Trace
    candidates: list[Candidate]
    worlds: list[Snapshot] = []
    # In a fixture only the root's calls are mutated, as in upstream Attest.
    is_fixture: bool = False


def candidate(assertion: Assertion, test_id: str | None = None) -> Candidate:
    found = Candidate(Spec(assertion.assertion_id, assertion.type, assertion.spec, test_id), None)
    with suppress(ValueError):  # it compiles to a spec_error, and so applies to nothing
        fields, canonical = parse_spec(assertion.type, bytes(assertion.spec))
        found.hash = spec_hash(canonical)
        if assertion.type == "effect":
            members = msgspec.json.decode(assertion.spec, type=dict[str, Raw])
            found.worlds = snapshots_in(payload(members.pop("world", Raw())))
            found.spec.spec = raw(members)
        elif isinstance(fields, dict) and fields.get("check") == "calls_match":
            found.choice = Choice(*(msgspec.convert(fields.get(key) or [], list[str]) for key in Choice._fields))
    return found


def snapshots_in(world: Any) -> list[Snapshot]:
    """A spec's `world` is one snapshot, or several that read as one. Returns none for anything else."""
    worlds = world if isinstance(world, list) else [world]
    with suppress(msgspec.ValidationError, TypeError, KeyError):
        for each in worlds:
            msgspec.convert(each["state"], dict[str, list[dict[str, Any]]])
        return worlds
    return []


def definitions(worlds: Sequence[Snapshot]) -> list[Any]:
    return [world.get("definition_sha256") for world in worlds]


def distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """In the order of their test, type and spec."""
    found: dict[object, Candidate] = {}
    for each in candidates:
        found.setdefault((each.key, str(definitions(each.worlds))), each)
    return sorted(found.values(), key=lambda each: (*each.key[:2], bytes(each.spec.spec)))


def subject_of_run(name: str, trace: Trace, candidates: Sequence[Candidate]) -> Subject:
    """Its world is the last one that its specs looked at. Those that looked at another one cannot see a fault in it."""
    worlds = next((each.worlds for each in reversed(candidates) if each.worlds), [])
    return Subject(name, trace, distinct(each for each in candidates if each.worlds in ([], worlds)), worlds)
