"""A world's routes as tools: `create_refunds`, `get_orders` and so on. No protocol is known here.

A tool takes the fields of the path, the record's id, the idempotency key and the body's fields side by side.
"""

from typing import Any, NamedTuple

from attestd.world.definition import Definition, Resource, Route, fields_in
from attestd.world.service import Call
from attestd.world.values import Unfit, normalized, to_json

_DESCRIPTIONS: dict[Route, str] = {
    "create": "Add a record to {}, and return it.",
    "list": "List the records of {}. Each filter keeps those with that value.",
    "get": "Return one record of {}.",
    "update": "Change the given fields of one record of {}, and return it. Null removes a field.",
    "delete": "Delete one record of {}.",
}
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_KEY = {"type": "string", "description": "A call that is repeated with the same key takes effect only once."}


class Tool(NamedTuple):
    name: str
    resource: Resource
    route: Route

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.route].format(self.name)

    def input_schema(self) -> dict[str, Any]:
        resource, required = self.resource, self._locating_fields()
        declared, fields = resource.schema or {}, _fields_of(resource)
        schema: dict[str, Any] = {}
        if self.route == "create":
            schema = declared | {"properties": fields}
            if resource.idempotency:
                fields[resource.idempotency.field] = _KEY
        elif self.route == "update":
            schema = {key: declared[key] for key in ("$defs", "definitions") if key in declared}
            schema["properties"] = fields
        elif self.route == "list":
            schema["properties"] = {name: {"type": "string"} for name in (*resource.filters, *resource.options)}
            schema["properties"] |= {name: {"type": "integer"} for name in resource.paging.numbers}
        properties = schema.get("properties", {}) | {field: {"type": "string"} for field in required}
        return schema | {
            "type": "object",
            "properties": properties,
            "required": [*dict.fromkeys([*required, *schema.get("required", ())])],
        }

    def call(self, arguments: dict[str, Any]) -> Call:
        """Raises Unfit."""
        rest, resource = normalized(arguments), self.resource
        located = {field: _text(rest.pop(field, None)) for field in self._locating_fields()}
        if missing := [field for field, value in located.items() if not value]:
            raise Unfit(f"{missing[0]}_is_required")
        call = Call(self.name, self.route, located.pop(resource.id_field, ""), located)
        if self.route == "list":
            call.filters = {field: _text(value) for field, value in rest.items() if value is not None}
        elif self.route == "create" and resource.idempotency:
            call.idempotency_key = _text(rest.pop(resource.idempotency.field, None))
        call.body = to_json(rest)
        return call

    def _locating_fields(self) -> list[str]:
        return fields_in(self.resource.path) + [self.resource.id_field] * (self.route not in ("create", "list"))


def tools_of(definition: Definition) -> dict[str, Tool]:
    resources = definition.resources.items()
    return {f"{route}_{name}": Tool(name, each, route) for name, each in resources for route in each.routes}


def _fields_of(resource: Resource) -> dict[str, Any]:
    """With no schema, the seed records show a model which fields there are."""
    if resource.schema is not None:
        return dict(resource.schema.get("properties", {}))
    own = {resource.id_field, resource.idempotency and resource.idempotency.field}
    pairs = (pair for record in resource.seed for pair in record.items())
    return {field: {"type": _TYPES[type(value)]} for field, value in pairs if field not in own and value is not None}


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value).decode()
