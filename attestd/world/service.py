"""A world's rules: a request goes in, and a reply comes out. There is no I/O and no lock here.

`answer` finds the route of an HTTP request, and `perform` carries it out. A reply that is to be late or lost says so,
and the caller does the waiting. A stored record is never changed in place, only replaced.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from msgspec import Raw, Struct

from attestd.wire.limits import MIB
from attestd.world.definition import (
    MAX_DELAY_MS,
    WRITING_ROUTES,
    Definition,
    Fault,
    Record,
    Resource,
    Route,
    field_in,
    fields_in,
    segments_of,
    shape_of,
)
from attestd.world.faults import FaultPlace, FaultReport, Schedule
from attestd.world.listing import page_of, sorted_ids
from attestd.world.values import Unfit, object_in, to_json
from attestd.world.visits import Visits

MAX_BODY_BYTES = MIB
_MAX_STATE_BYTES = MIB
_MAX_RECORDS = 10_000
_MAX_KEY_BYTES = 255
_MOST_LISTED_FAULTS = 1000
_MOST_REMEMBERED = 200
_INJECTED = "attest-faults"
_STATE_PATH = "/_attest/state"
_MAY_BE_JSON = re.compile(r"[-0-9\[{]|(?:true|false|null)$").match
ON_COLLECTION: Mapping[str, Route] = {"GET": "list", "POST": "create"}
ON_RECORD: Mapping[str, Route] = {"DELETE": "delete", "GET": "get", "PATCH": "update", "PUT": "update"}


class Request(Struct):
    method: str
    # Below the base URL, and still percent-encoded.
    path: str
    query: str = ""
    # With names in lower case.
    headers: Mapping[str, str] = {}
    body: bytes = b""


class Call(Struct):
    """A request whose route is known."""

    resource: str
    route: Route
    # Of the record to get, update or delete.
    id: str = ""
    # The values of the fields in a nested path.
    path_fields: dict[str, str] = {}
    filters: dict[str, str] = {}
    body: bytes = b""
    idempotency_key: str = ""
    # An update by PUT replaces the record, and one by PATCH is merged into it.
    replaces: bool = False


class Reply(Struct):
    status: int
    # JSON with a final newline, or empty.
    body: bytes
    headers: dict[str, str] = {}
    # Wait this long before sending it. If it is lost, close the connection then instead.
    delay_ms: int = 0
    is_lost: bool = False


class _Refused(Exception):
    def __init__(self, status: int, code: str, **more: str) -> None:
        self.reply = error_reply(status, code, None, **more)


def error_reply(status: int, code: str, headers: dict[str, str] | None = None, **more: str) -> Reply:
    return Reply(status, to_json({"error": code, **more}) + b"\n", headers or {})


class _Stored(NamedTuple):
    record: Record
    text: bytes
    # Grows with each record that is made.
    number: int


class _Table:
    def __init__(self, resource: Resource) -> None:
        self.records = {
            record[resource.id_field]: _Stored(record, to_json(record), number)
            for number, record in enumerate(resource.seed, -len(resource.seed))
        }
        # The latest few, which a cursor may still name.
        self.deleted: dict[str, _Stored] = {}
        self.last_number = 0
        # For each idempotency key: the request's content, and the reply's.
        self.keys: dict[str, tuple[bytes, bytes]] = {}


class World:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.visits = Visits()
        self._schedule = Schedule(definition.faults, definition.seed)
        self._injected: FaultPlace | None = None
        self._report: FaultReport | None = None
        self._tables = {name: _Table(resource) for name, resource in definition.resources.items()}
        self._names = {shape_of(resource.path): name for name, resource in definition.resources.items()}
        self._fired: list[dict[str, Any]] = []
        self._fired_count = 0
        self._count = sum(len(table.records) for table in self._tables.values())
        self._bytes = sum(len(stored.text) for table in self._tables.values() for stored in table.records.values())

    def snapshot(self, *, with_initial: bool = False) -> bytes:
        """JSON. `with_initial` adds what upstream's snapshots lack: the seed records, and who has called."""
        state = {name: [Raw(each.text) for each in table.records.values()] for name, table in self._tables.items()}
        snapshot = {"world_version": 1, "definition_sha256": self.definition.sha256, "state": state}
        snapshot |= {"faults_fired": self._fired, "faults_fired_count": self._fired_count}
        if with_initial:
            snapshot["initial"] = {
                name: {"id_field": resource.id_field, "records": list(resource.seed)}
                for name, resource in self.definition.resources.items()
            }
            if (untimed := self.visits.untimed()) is not None:
                snapshot["uncalled"] = {
                    name: {
                        "variable": self.definition.base_url_env,
                        "untimed": sorted({kind for resource, kind in untimed if resource in (name, "")}),
                        "read_only": set(WRITING_ROUTES).isdisjoint(declared.routes),
                    }
                    for name, declared in self.definition.resources.items()
                }
        return to_json(snapshot)

    def inject(self, place: FaultPlace | None) -> None:
        """Adds this fault, if it is for this world, and starts a report. A fault of the file goes before it."""
        self._injected, self._report = place, FaultReport({}, False)

    def end_injection(self) -> FaultReport:
        report, self._injected, self._report = self._report, None, None
        return report or FaultReport({}, False)

    def answer(self, request: Request) -> Reply:
        if request.path == _STATE_PATH:
            return Reply(200, self.snapshot() + b"\n") if request.method == "GET" else _not_allowed(["GET"])
        if isinstance(call := self._routed(request), Call):
            return self.perform(call)
        self.visits.add("", "refused")
        return call

    def _routed(self, request: Request) -> Call | Reply:
        segments = [unquote(segment) for segment in segments_of(request.path)]
        if not all(segments) or (name := self._resource_at(segments)) is None:
            return error_reply(404, "not_found")
        resource = self.definition.resources[name]
        pattern = segments_of(resource.path)
        routes = ON_RECORD if len(segments) > len(pattern) else ON_COLLECTION
        allowed = [method for method, route in routes.items() if route in resource.routes]
        if request.method not in allowed:
            # Upstream knows no route for other methods, so those are never an undeclared route.
            is_undeclared = request.method in routes and request.method in ("GET", "POST")
            return error_reply(404, "not_found") if is_undeclared or not allowed else _not_allowed(allowed)
        if len(request.body) > MAX_BODY_BYTES:
            return error_reply(413, "body_too_large")
        return Call(
            name,
            routes[request.method],
            segments[-1] if routes is ON_RECORD else "",
            {field: value for part, value in zip(pattern, segments, strict=False) if (field := field_in(part))},
            dict(reversed(parse_qsl(request.query, keep_blank_values=True))) if request.query else {},
            request.body,
            request.headers.get(resource.idempotency.header.lower(), "") if resource.idempotency else "",
            request.method == "PUT",
        )

    def perform(self, call: Call) -> Reply:
        """The route has to be one that the resource declares."""
        number, fault = self._schedule.next_request(call.resource, call.route)
        if (place := self._injected) and not fault and place == self._place(call, number, place.fault):
            fault = Fault(call.resource, call.route, place.fault, id=_INJECTED)
        if fault and isinstance(fault.fault, int):
            headers = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
            reply, has_committed = error_reply(fault.fault, "injected_fault", headers), False
        else:
            reply = self._carry_out(call)
            has_committed = reply.status in (201, 204) or (call.route, reply.status) == ("update", 200)
        if self._report and not fault:
            places = [
                self._place(call, number, kind) for kind in (429, 500, "timeout_after_commit")[: 2 + has_committed]
            ]
            self._report.places |= {place.label: place for place in places}
        if fault and (has_committed or fault.fault != "timeout_after_commit"):
            reply.is_lost = fault.fault == "timeout_after_commit"
            reply.delay_ms = MAX_DELAY_MS if reply.is_lost else fault.delay_ms
            self._note(fault, number)
            if self._report and fault.id == _INJECTED:
                self._report.has_struck = True
        self.visits.add(call.resource, "write" if call.route in WRITING_ROUTES else "read")
        if reply.status >= 400 or reply.delay_ms:
            self.visits.add(call.resource, "refused")
        return reply

    def _place(self, call: Call, number: int, fault: Any) -> FaultPlace:
        return FaultPlace(self.definition.base_url_env, call.resource, call.route, number, fault)

    def _resource_at(self, segments: list[str]) -> str | None:
        """Where two fit, the one with a fixed word wins: /orders/archive is not the order `archive`."""
        if name := self._names.get(tuple(segments)):
            return name
        fitting = [
            ([not word for word in (*shape, "")[: len(segments)]], name)
            for shape, name in self._names.items()
            if len(segments) - len(shape) in (0, 1)
            and all(word in ("", segment) for word, segment in zip(shape, segments, strict=False))
        ]
        return min(fitting)[1] if fitting else None

    def _note(self, fault: Fault, number: int) -> None:
        self._fired_count += 1
        if len(self._fired) < _MOST_LISTED_FAULTS:
            entry = {"resource": fault.resource, "route": fault.route, "fault": fault.fault, "request": number}
            self._fired.append(entry | ({"id": fault.id} if fault.id else {}))
            self._bytes += len(to_json(self._fired[-1]))

    def _carry_out(self, call: Call) -> Reply:
        resource, table = self.definition.resources[call.resource], self._tables[call.resource]
        try:
            if call.path_fields:
                self._require_parents(resource, call.path_fields)
            if call.route == "create":
                return self._create(call, resource, table)
            if call.route == "list":
                return _list(call, resource, table)
            stored = self._find(call.resource, call.id, call.path_fields)
            if call.route == "update":
                stored = self._store(table, call.id, _updated(stored.record, call, resource))
            elif call.route == "delete":
                del table.records[call.id]
                if resource.paging.cursor:
                    table.deleted[call.id] = stored
                    if len(table.deleted) > _MOST_REMEMBERED:
                        del table.deleted[next(iter(table.deleted))]
                self._count, self._bytes = self._count - 1, self._bytes - len(stored.text)
                return Reply(204, b"")
            return Reply(200, stored.text + b"\n")
        except Unfit as error:
            return error_reply(400, str(error))
        except _Refused as refusal:
            return refusal.reply

    def _find(self, name: str, record_id: str, path_fields: Mapping[str, str]) -> _Stored:
        stored = self._tables[name].records.get(record_id)
        if stored is None or not path_fields.items() <= stored.record.items():
            raise _Refused(404, f"{name}_not_found")
        return stored

    def _require_parents(self, resource: Resource, path_fields: Mapping[str, str]) -> None:
        """A lone field of the path that follows another resource's path has to be the id of one of its records."""
        shape, values = shape_of(resource.path), list(path_fields.values())
        for position in (position for position, word in enumerate(shape) if not word and shape[position + 1]):
            if parent := self._names.get(shape[:position]):
                fields = fields_in(self.definition.resources[parent].path)
                self._find(parent, values[len(fields)], dict(zip(fields, values, strict=False)))

    def _create(self, call: Call, resource: Resource, table: _Table) -> Reply:
        key, body = call.idempotency_key, _sent_fields(call, resource, call.path_fields)
        if len(key.encode()) > _MAX_KEY_BYTES:
            raise Unfit("idempotency_key_too_long")
        record = body | call.path_fields
        content = to_json(record) if key else b""
        if first := table.keys.get(key):
            if first[0] != content:
                raise _Refused(422, "idempotency_key_reused_with_different_body")
            return Reply(200, first[1] + b"\n", {"Idempotent-Replayed": "true"})
        _require_schema(resource, body)
        # The id of a deleted seed record is not given out again, or the new record would pass for the old one.
        number = table.last_number + 1
        while (record_id := resource.id_format % number) in resource.seed_ids:
            number += 1
        record[resource.id_field] = record_id
        if key and resource.idempotency:
            record[resource.idempotency.field] = key
        text = self._store(table, record_id, record).text
        table.last_number = number
        if key:
            table.keys[key] = content, text
        return Reply(201, text + b"\n")

    def _store(self, table: _Table, record_id: str, record: Record) -> _Stored:
        old = table.records.get(record_id)
        new = _Stored(record, to_json(record), old.number if old else table.last_number)
        count, size = self._count + (old is None), self._bytes + len(new.text) - len(old.text if old else b"")
        if count > _MAX_RECORDS or size > _MAX_STATE_BYTES:
            raise _Refused(507, "world_state_full")
        table.records[record_id], self._count, self._bytes = new, count, size
        return new


def _not_allowed(methods: list[str]) -> Reply:
    return error_reply(405, "method_not_allowed", {"Allow": ", ".join(methods)})


def _list(call: Call, resource: Resource, table: _Table) -> Reply:
    query, paging = call.filters, resource.paging
    filters = {name: value for name, value in query.items() if name not in resource.options}
    if unknown := filters.keys() - resource.filters:
        raise Unfit(f"unknown_filter_{re.sub(r'[^A-Za-z0-9_]', '_', min(unknown)[:32])}")
    records, cursor = table.records, query.get(paging.cursor, "") if paging.cursor else ""
    if cursor in table.deleted:  # an agent may delete each page before it asks for the next
        records = dict(sorted((records | {cursor: table.deleted[cursor]}).items(), key=lambda it: it[1].number))
    ids = list(records)
    if resource.sorting.by in query or resource.sorting.order in query:
        ids = sorted_ids({key: each.record for key, each in records.items()}, resource.sorting, query)
    if cursor:
        if cursor not in records:
            raise Unfit(f"{paging.cursor}_is_not_a_cursor")
        ids = ids[ids.index(cursor) + 1 :]
    for field, wanted in [*call.path_fields.items(), *filters.items()]:
        values = [records[each].record.get(field) for each in ids]
        if _MAY_BE_JSON(wanted):  # else only a string can match, and writing the others out is slow
            values = [value if type(value) is str else to_json(value).decode() for value in values]
        ids = [each for each, value in zip(ids, values, strict=True) if value == wanted]
    page = page_of(ids, paging, query)
    members = {call.resource: b"[%b]" % b",".join([records[each].text for each in page.ids])}
    if paging.cursor:
        members.setdefault(paging.next, to_json(page.next))
    return Reply(200, b"{%b}\n" % b",".join(b'"%b":%b' % (key.encode(), members[key]) for key in sorted(members)))


def _server_fields(resource: Resource) -> dict[str, str]:
    """The fields that a body cannot set, each with the error for trying."""
    errors = {resource.id_field: f"{resource.id_field}_is_assigned_by_the_server"}
    if once := resource.idempotency:
        errors[once.field] = f"{once.field}_is_set_from_the_{once.header}_header"
    return errors | {field: f"{field}_is_set_from_the_path" for field in fields_in(resource.path)}


def _sent_fields(call: Call, resource: Resource, known: Mapping[str, Any]) -> Record:
    """The body without the server's fields. It may repeat their `known` values, as one that was read back does."""
    body = object_in(call.body)
    for field, error in _server_fields(resource).items():
        if field in body and (field not in known or body.pop(field) != known[field]):
            raise Unfit(error)
    return body


def _updated(old: Record, call: Call, resource: Resource) -> Record:
    fixed = {field: old[field] for field in _server_fields(resource) if field in old}
    body = _sent_fields(call, resource, fixed)
    if not call.replaces:
        body = _merged({field: value for field, value in old.items() if field not in fixed}, body)
    _require_schema(resource, body)
    return body | fixed


def _merged(target: Any, patch: Any) -> Any:
    """JSON Merge Patch (RFC 7396): objects are merged, null removes a member, and anything else replaces it."""
    if type(patch) is not dict:
        return patch
    merged = dict(target) if type(target) is dict else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged


def _require_schema(resource: Resource, fields: Record) -> None:
    if resource.validator and (problem := resource.validator.problem_of(fields)):
        raise _Refused(422, "body_does_not_match_schema", detail=problem)
