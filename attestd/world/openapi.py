"""Drafts a world from an OpenAPI description.

A path, and the same path with one more `{parameter}`, make a resource. Each resource is tried with the reader of world
files before it is kept, so the draft always loads. Whatever is dropped, or answers differently, gets a note.
"""

import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.representer import RepresenterError

from attestd.files import FileProblem
from attestd.wire.display import clip, counted, printable
from attestd.world.definition import ROUTES, Route, field_in, shape_of
from attestd.world.openapi_schemas import Inliner
from attestd.world.reading import (
    MAX_FILE_BYTES,
    MAX_FILTERS,
    MAX_IGNORED,
    MAX_RESOURCES,
    is_field_name,
    is_query_name,
    parse_definition,
)
from attestd.world.references import References
from attestd.world.service import ON_COLLECTION, ON_RECORD

Object = dict[str, Any]

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE")
_WITH_BODY: tuple[Route, ...] = ("create", "update")
_IS_PARAMETER = re.compile(r"\{[^{}]+\}").fullmatch
# The usual names of paging and sorting parameters, in small letters alone.
_PAGING = {
    **dict.fromkeys(("limit", "perpage", "pagesize", "pagelimit", "maxresults", "top"), "size"),
    **dict.fromkeys(("page", "pagenumber"), "page"),
    **dict.fromkeys(("offset", "skip", "pageoffset"), "offset"),
    **dict.fromkeys(("cursor", "after", "afterid", "startingafter", "startafter", "startcursor", "marker"), "cursor"),
    **dict.fromkeys(("pagecursor", "pageafter", "pagetoken", "nexttoken", "nextcursor", "nextpagetoken"), "cursor"),
    **dict.fromkeys(("continuationtoken", "skiptoken"), "cursor"),
    **dict.fromkeys(("sort", "sortby", "sortfield", "sortkey", "orderby", "ordering"), "by"),
    **dict.fromkeys(("order", "direction", "dir", "sortorder", "sortdirection", "sortdir"), "order"),
}
_IS_NEXT_CURSOR = re.compile(
    r"(?i)(?:next|end)_?(?:page_?)?(?:cursor|token|marker)|cursor|continuation_?token|last_id"
).fullmatch


class Draft(NamedTuple):
    text: str
    resources: list[str]
    left_out: list[str]
    # Where the world answers otherwise than the service.
    differences: list[str]


class _Operation(NamedTuple):
    label: str
    spec: Object
    parameters: list[Object]
    # The parameter that ends a record's path.
    id_parameter: str


def draft_world(path: Path, prefixes: Sequence[str] = ()) -> Draft:
    """From the paths at or below `prefixes`, or else from all.

    Raises FileProblem if the file is no OpenAPI 3 description, or has nothing that a world can serve.
    """
    try:
        return _Drafter(path, prefixes).draft()
    except RecursionError:
        raise FileProblem(f"{path}: is nested too deeply") from None


class _Drafter:
    def __init__(self, path: Path, prefixes: Sequence[str]) -> None:
        self._path, self._prefixes = path, prefixes
        self._left_out: dict[str, None] = {}
        self._differences: list[str] = []
        self._references = References(path, self._leave_out)
        self._follow = self._references.follow

    def _leave_out(self, what: str) -> None:
        self._left_out[printable(clip(what, 400))] = None

    def draft(self) -> Draft:
        root = self._follow(self._references.root)
        if not re.match(r"3\.[01](\.|$)", str(root.get("openapi"))):
            advice = "convert Swagger 2 first" if "swagger" in root else "it needs `openapi: 3.0.x` or `3.1.x`"
            raise FileProblem(f"{self._path}: is not an OpenAPI 3.0 or 3.1 description; {advice}")
        variable = _snake(str(self._follow(root.get("info")).get("title") or ""), "service").upper() + "_URL"
        top = {"world_version": 1, "base_url_env": variable}
        resources: Object = {}
        room = MAX_FILE_BYTES - 1000
        collections = self._collections(root)
        for position, (path, operations) in enumerate(collections):
            if len(resources) == MAX_RESOURCES:
                rest = f"{path} and all after it ({counted(len(collections) - position, 'path')})"
                self._leave_out(f"{rest}: a world has at most {MAX_RESOURCES} resources; choose them with --path")
                break
            name = _free_name(path, resources)
            # Each later resource keeps room for all but its schema.
            spare, noted = room - 3000 * (MAX_RESOURCES - 1 - len(resources)), len(self._differences)
            if resource := self._loadable(top, name, self._resource(name, path, operations), spare):
                resources[name] = resource
                room -= len(_yaml({"resources": {name: resource}}).encode())
            else:
                del self._differences[noted:]
        if root.get("security") or self._follow(root.get("components")).get("securitySchemes"):
            self._leave_out("authentication: a world takes any credentials")
        if root.get("webhooks"):
            self._leave_out("webhooks: a world calls nobody")
        if not resources:
            raise FileProblem("\n  ".join([f"{self._path}: has no path that a world can serve", *self._left_out]))
        self._leave_out("seed records: add those that your tests need")
        text = _yaml(top | {"resources": resources})
        parse_definition(text, Path("draft.yaml"))
        return Draft(text, [*resources], [*self._left_out], [*map(printable, self._differences)])

    def _chosen(self, paths: Object) -> Object:
        chosen: Object = {}
        for prefix in self._prefixes:
            below = {path: item for path, item in paths.items() if f"{path}/".startswith(f"{prefix.rstrip('/')}/")}
            if not below:
                raise FileProblem(printable(f"{self._path}: has no path at or below {prefix}"))
            chosen |= below
        return chosen or paths

    def _collections(self, root: Object) -> list[tuple[str, dict[Route, _Operation]]]:
        found: dict[tuple[str, ...], tuple[str, dict[Route, _Operation]]] = {}
        for path, given in self._chosen(self._follow(root.get("paths"))).items():
            item = {} if path.startswith("x-") else self._follow(given)
            parent, _, last = path.rstrip("/").rpartition("/")
            id_parameter = last[1:-1] if _IS_PARAMETER(last) else ""
            collection, routes = (parent, ON_RECORD) if id_parameter else (path.rstrip("/"), ON_COLLECTION)
            for method in (method for method in _METHODS if method.lower() in item):
                spec, label = self._follow(item[method.lower()]), f"{method} {path}"
                listed = [each.get("parameters") for each in (item, spec)]
                parameters = [self._follow(it) for each in listed if isinstance(each, list) for it in each]
                operation, route = _Operation(label, spec, parameters, id_parameter), routes.get(method)
                if route is None:
                    self._leave_out(f"{label}: a world has no such route")
                elif route == "list" and (reply := self._reply(operation)) and self._list_in(reply) is None:
                    self._leave_out(f"{label}: its reply is not a list of records")
                elif path.endswith("/"):
                    self._leave_out(f"{label}: a world's paths do not end in a slash")
                else:
                    found.setdefault(shape_of(collection), (collection, {}))[1][route] = operation
        return [*found.values()]

    def _resource(self, name: str, path: str, operations: dict[Route, _Operation]) -> Object:
        record = self._record_fields(operations)
        parameter = next(filter(None, (each.id_parameter for each in operations.values())), "")
        id_field = parameter if parameter in record and is_field_name(parameter) else "id"
        if record and id_field not in record:
            id_field = next((field for field in (f"{name.removesuffix('s')}_id", "uuid") if field in record), "id")
        if isinstance(described := record.get(id_field), dict) and described.get("type") in ("integer", "number"):
            self._differences.append(f"{name}: ids are strings, not numbers")
        path, path_fields = _with_own_fields(path, id_field)
        resource: Object = {"path": path, "routes": [route for route in ROUTES if route in operations]}
        if id_field != "id":
            resource["id_field"] = id_field
        for route, operation in operations.items():
            self._read_parameters(resource, route, operation, record)
        if listing := operations.get("list"):
            found = self._list_in(self._reply(listing))
            if found and found[0] != name:
                shape = f'{{"{found[0]}": […]}}' if found[0] else "a bare list"
                self._differences.append(f'{listing.label}: the reply is {{"{name}": […]}}, not {shape}')
            if paging := resource.get("paging"):
                self._differences.append(f"{listing.label}: a page has no default size, total or link to the next")
            if paging and "cursor" in paging:
                if member := next(filter(_IS_NEXT_CURSOR, self._reply(listing).get("properties", ())), None):
                    paging["next"] = member
                else:
                    self._differences.append(f"{listing.label}: the reply gives the next cursor as next_cursor")
        if (create := operations.get("create")) and len(operations) == 1 and path_fields:
            self._differences.append(f"{create.label}: stores a record in {name}, and changes nothing else")
        set_by_server = [id_field, *path_fields, resource.get("idempotency", {}).get("field")]
        if schema := self._body_schema(operations, set_by_server):
            resource["schema"] = schema
        return resource

    def _read_parameters(self, resource: Object, route: Route, operation: _Operation, record: Object) -> None:
        unread, ignored = [], list[str]()
        parameters = {(str(it.get("in")), str(it.get("name"))): it for it in operation.parameters if it}
        for (place, name), parameter in parameters.items():
            role = self._paging_role(parameter) if (place, route) == ("query", "list") and name not in record else None
            is_filter = (place, route) == ("query", "list") and is_field_name(name) and name in (record or [name])
            option = "sorting" if role in ("by", "order") else "paging"
            if role and role not in resource.get(option, ()):
                resource.setdefault(option, {})[role] = name
            elif is_filter and len(resource.get("filters", ())) < MAX_FILTERS:
                resource.setdefault("filters", []).append(name)
            elif (place, route) == ("query", "list") and is_query_name(name) and len(ignored) < MAX_IGNORED:
                resource["ignored"] = ignored = [*ignored, name]
            elif (place, route) == ("header", "create") and "idempoten" in name.lower():
                resource["idempotency"] = {"header": name, "field": "idempotency_key"}
            elif place != "path":
                unread.append(name + " (gets 400)" * ((place, route) == ("query", "list")))
        if ignored:
            self._differences.append(f"{operation.label}: {', '.join(ignored)} may be sent, but has no effect")
        if unread:
            self._leave_out(f"{operation.label}: the parameters {', '.join(unread)}")

    def _paging_role(self, parameter: Object) -> str | None:
        name, schema = str(parameter.get("name")), self._follow(parameter.get("schema"))
        role = _PAGING.get(re.sub(r"^\$|(?<=[a-z])[]_.[-]", "", name.lower()))
        if role == "page" and schema.get("type") == "string":
            return "cursor"
        if role == "cursor" and schema.get("format") in ("date", "date-time"):
            return None
        if role in ("by", "order") and isinstance(choices := schema.get("enum"), list):
            return "order" if all(str(it).lower().startswith(("asc", "desc")) for it in choices) else "by"
        # A world's pages are counted from 1.
        return None if role == "page" and 0 in (schema.get("minimum"), schema.get("default")) else role

    def _record_fields(self, operations: dict[Route, _Operation]) -> Object:
        for route in ("get", "create", "update", "list"):
            reply = self._reply(operations[route]) if route in operations else {}
            if route == "list":
                reply = (self._list_in(reply) or ("", {}))[1]
            if fields := reply.get("properties"):
                return dict(fields)
        return {}

    def _body_schema(self, operations: dict[Route, _Operation], set_by_server: list[str | None]) -> Object:
        """A world has one schema for a whole record: that of `create`, with the fields that `update` adds."""
        create, update = (self._body(operations.get(route)) for route in _WITH_BODY)
        fields = update.get("properties", {})
        for name, each in create.get("properties", {}).items():
            fields[name] = each if fields.get(name, each) == each else {"anyOf": [each, fields[name]]}
        required = create["required"] if isinstance(create.get("required"), list) else []
        if (id_field := set_by_server[0]) in required:
            self._differences.append(f"{operations['create'].label}: the world assigns {id_field}; sending it gets 400")
        schema = create | {
            "properties": {name: each for name, each in fields.items() if name not in set_by_server},
            "required": [name for name in required if name not in set_by_server],
        }
        return {key: value for key, value in schema.items() if value or key not in ("properties", "required")}

    def _body(self, operation: _Operation | None) -> Object:
        if operation is None:
            return {}
        body = self._follow(operation.spec.get("requestBody"))
        if body.get("content") and self._json_in(body) is None:
            self._leave_out(f"{operation.label}: its body is not JSON, which is all that a world takes")
        inliner = Inliner(self._references, lambda what: self._leave_out(f"{operation.label}: of its schema, {what}"))
        schema = inliner.inline(self._json_in(body))
        if isinstance(schema, dict) and schema.get("type") == "array":
            self._leave_out(f"{operation.label}: its body is a list, and a world takes only an object")
            return {}
        return schema if isinstance(schema, dict) else {}

    def _reply(self, operation: _Operation) -> Object:
        replies = self._follow(operation.spec.get("responses"))
        success = next((reply for status, reply in sorted(replies.items()) if status.startswith("2")), None)
        schema = Inliner(self._references, lambda _: None).inline(self._json_in(self._follow(success)))
        return schema if isinstance(schema, dict) else {}

    def _json_in(self, message: Object) -> Any:
        contents = self._follow(message.get("content")).items()
        return next(
            (self._follow(it).get("schema", {}) for kind, it in contents if re.search(r"json|\*/\*", kind)), None
        )

    def _list_in(self, reply: Object) -> tuple[str, Object] | None:
        """The member that holds the records, or "" if the reply itself does, and a record's schema."""
        for name, each in [("", reply), *reply.get("properties", {}).items()]:
            items = each.get("items") if isinstance(each, dict) else None
            if isinstance(items, dict) and items.get("type", "object") == "object":
                return name, items
        return None

    def _loadable(self, top: Object, name: str, resource: Object, room: int) -> Object | None:
        try:
            text = _yaml(top | {"resources": {name: resource}})
            if len(text.encode()) > room:
                raise FileProblem(f"a world's file has at most {MAX_FILE_BYTES // 1024} KiB")
            parse_definition(text, Path("draft.yaml"))
        except FileProblem as problem:
            cause = re.sub(r"^draft\.yaml\S* (?:/resources/\w+/)?", "", str(problem).partition("\n")[0])
            if "schema" not in resource:
                self._leave_out(f"{resource['path'] or '/'}: {cause}")
                return None
            if rest := self._loadable(top, name, {key: it for key, it in resource.items() if key != "schema"}, room):
                self._leave_out(f"{resource['path']}: its schema, so any body is taken ({cause})")
            return rest
        return resource


def _snake(text: str, otherwise: str) -> str:
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower())
    return "_".join(words).lstrip("0123456789_")[:28].rstrip("_") or otherwise


def _free_name(path: str, taken: Object) -> str:
    words = [segment for segment in path.split("/") if not field_in(segment)]
    last, longer = (_snake(" ".join(words[-count:]), "records") for count in (1, 2))
    return next(name for name in (last, longer, *(f"{last}_{n}" for n in range(2, 99))) if name not in taken)


def _with_own_fields(path: str, id_field: str) -> tuple[str, list[str]]:
    """In /orders/{id}/notes, `id` is the order's. It is stored on each note, so it becomes `order_id`."""
    segments, fields = path.split("/"), list[str]()
    for position, segment in enumerate(segments):
        if _IS_PARAMETER(segment):
            field = re.sub(r"[^A-Za-z0-9_]", "_", segment[1:-1])
            if field in ("id", id_field, *fields):
                field = f"{_snake(segments[position - 1], 'parent').removesuffix('s')}_{field}"
            fields.append(field)
            segments[position] = f"{{{field}}}"
    return "/".join(segments), fields


def _yaml(value: Object) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.representer.ignore_aliases = lambda _: True
    writer.width = 100
    try:
        writer.dump(value, text)
    except RepresenterError:
        raise FileProblem("it has a $ref, or a value that is not JSON, where data belongs") from None
    return text.getvalue()
