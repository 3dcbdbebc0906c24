"""Drafts the `changed` spec that pins what good runs did to their world."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from attestd import core
from attestd.approval.document import ApprovedFile
from attestd.approval.drafting import CannotApprove
from attestd.approval.varying import Marker, without_secrets
from attestd.checks.call_patterns import ANY, NEW
from attestd.checks.changes import changes_in
from attestd.checks.effect import BadEvidence
from attestd.checks.timeline import Timeline
from attestd.checks.world import Record, Snapshots, World
from attestd.checks.writes import Effects
from attestd.wire.messages import Assertion
from attestd.wire.trace import Trace
from attestd.wire.values import encode, identity, raw

CHANGES_ID = "approved-changes"

Spec = dict[str, Any]


def with_changes(file: ApprovedFile, runs: Sequence[tuple[Trace, Any]], secrets: Iterable[str]) -> ApprovedFile:
    """Each run comes with its snapshot. A spec that they all still match stays. Raises CannotApprove."""
    old = next((entry["spec"] for entry in file.entries(None) if entry.get("id") == CHANGES_ID), None)
    if old is not None and not any(_miss(old, *run) for run in runs):
        return file
    spec, *others = (_draft(*run, list(secrets)) for run in runs)
    for other in others:
        spec = _common(spec, other)
    if miss := next(filter(None, (_miss(spec, *run) for run in runs)), None):
        raise CannotApprove(f"the world's changes cannot be pinned: {miss}")
    return file.with_entries({None: [{"id": CHANGES_ID, "type": "effect", "spec": spec}]})


def _miss(spec: Spec, trace: Trace, snapshot: Any) -> str | None:
    [row] = core.evaluate(trace, core.compile([Assertion(CHANGES_ID, "effect", raw(spec | {"world": snapshot}))]))
    return None if row.status == "pass" else f"{row.explanation}. {row.suggested_action}"


def _draft(trace: Trace, snapshot: Any, secrets: list[str]) -> Spec:
    try:
        world: World | None = TypeAdapter(Snapshots).validate_python(snapshot)
        changes = world and changes_in(world)
    except (ValidationError, BadEvidence) as error:
        raise CannotApprove(error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)) from None
    if not (world and world.initial and changes):
        raise CannotApprove("a run has no snapshot of its world's first records")
    run, initial = Timeline.of(trace), world.initial
    marker = Marker(run, Effects(run), ())
    marker.learn([each.records for each in initial.values()])
    # The fields by which one record names a new one, whose id depends on the order of the calls.
    new_ids = {
        (field, key)
        for name, found in changes.items()
        for field in {f"{name.removesuffix('s')}_id", initial[name].id_field} - {"id"}
        for key in found.created
    }

    def marked(tool: str, fields: Record) -> Record:
        links = {field: NEW for field, value in fields.items() if isinstance(value, str) and (field, value) in new_ids}
        return fields | marker.fields(tool, fields) | links

    spec: Spec = {"check": "changed", "created": {}, "updated": {}, "deleted": {}}
    pinned: list[Record] = []
    for name, found in changes.items():
        id_field = initial[name].id_field
        created = [{key: value for key, value in it.items() if key != id_field} for it in found.created.values()]
        spec["created"][name] = sorted((marked(f"create_{name}", fields) for fields in created), key=encode)
        spec["updated"][name] = {key: marked(f"update_{name}", fields) for key, fields in found.updated.items()}
        spec["deleted"][name] = sorted(found.deleted)
        pinned += [*spec["created"][name], *spec["updated"][name].values()]
    every_args = [*pinned, *(run.payload(index, "args") for index in run.calls)]
    cleaned = without_secrets([{"tool": "", "args": fields} for fields in pinned], every_args, secrets)
    for fields, clean in zip(pinned, cleaned, strict=True):
        fields |= {key: value for key, value in clean["args"].items() if fields.get(key) is not None}
    for kind in ("created", "updated", "deleted"):
        if kept := {name: listed for name, listed in spec.pop(kind).items() if listed}:
            spec[kind] = kept
    return spec


def _common(one: Any, other: Any, depth: int = 0) -> Any:
    """A field in which two runs differ may have any value. Any other difference stays, and is then found as a miss."""
    if depth == 4:  # below the spec, its kind of change, the resource and the record
        return one if identity(one) == identity(other) else ANY
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _common(value, other.get(key, value), depth + 1) for key, value in one.items()}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return [_common(*pair, depth + 1) for pair in zip(one, other, strict=True)]
    return one
