"""Each check's class docstring, and a table of its fields."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from attestd.checks.base import Spec, Strict
from attestd.checks.catalog import SPECS, spec_class
from attestd.checks.check import StepCheck
from attestd.checks.content import ContentCheck
from attestd.checks.targets import TargetedSpec
from attestd.checks.validators import Validated
from attestd.checks.world import World
from protocol.reference.source import described, field_text, one_line, owner_of, table

# Their fields are listed once, at the top of the page.
_SHARED = Spec, StepCheck, TargetedSpec, Validated
# The page describes these in words.
_NOT_LISTED = World, ContentCheck
_HEADS = "Field", "Type", "Default", "Meaning"
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def checks_of(kind: str) -> dict[str, type[Spec]]:
    entry = SPECS[kind]
    return {name: spec_class(it) for name, it in ({kind: entry} if isinstance(entry, str) else entry).items()}


@cache
def _properties(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    properties: dict[str, Any] = schema.get("properties") or schema["$defs"][model.__name__]["properties"]
    return properties


def _type(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return "object" if name in [it.__name__ for it in _NOT_LISTED] else f"[{name}](#{name.lower()})"
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_type(each) for each in schema["anyOf"] if each.get("type") != "null"))
    if schema.get("type") == "array":
        return f"list of {_type(schema.get('items', {}))}"
    name = str(schema.get("type", "any JSON"))
    return _TYPES.get(name, name)


def _row(model: type[BaseModel], name: str) -> list[str]:
    field = model.model_fields[name]
    default = field.default
    if field.is_required():
        default = "required"
    elif default in (None, "", [], {}):
        default = ""
    else:
        default = f"`{default if isinstance(default, str) else json.dumps(default)}`"
    key = field.alias or name
    return [f"`{key}`", _type(_properties(model)[key]), default, field_text(model, name)]


def _entry(heading: str, model: type[BaseModel]) -> Iterator[str]:
    if heading:
        yield f"### {heading}"
    yield described(model.__doc__, model.__name__)
    shared = sorted(name for name in model.model_fields if owner_of(model, name) in _SHARED)
    if own := [_row(model, name) for name in model.model_fields if name not in shared]:
        yield table(_HEADS, own)
    if shared:
        yield f"[Shared fields](#shared-fields): {', '.join(f'`{name}`' for name in shared)}."


def _parts_in(annotation: object, found: list[type[Strict]]) -> None:
    if isinstance(annotation, type) and issubclass(annotation, Strict) and annotation not in (*found, *_NOT_LISTED):
        found.append(annotation)
        for field in annotation.model_fields.values():
            _parts_in(field.annotation, found)
    for argument in get_args(annotation):
        _parts_in(argument, found)


def of_type(kind: str) -> Iterator[str]:
    for name, model in checks_of(kind).items():
        yield from _entry("" if name == kind else f"`{name}`", model)


def index() -> Iterator[str]:
    rows = []
    for kind in SPECS:
        for name, model in checks_of(kind).items():
            summary = one_line(described(model.__doc__, model.__name__).partition("\n\n")[0]).partition(". ")[0]
            link = f"[`{name}`](#{name})"
            rows.append([*((link, "") if name == kind else (f"`{kind}`", link)), summary.removesuffix(".") + "."])
    yield table(["`type`", "`check`", "Passes when"], rows)


def shared_fields() -> Iterator[str]:
    rows = [_row(model, name) for model in _SHARED for name in model.model_fields]
    yield table(_HEADS, sorted({row[0]: row for row in reversed(rows)}.values()))


def parts() -> Iterator[str]:
    specs = [model for kind in SPECS for model in checks_of(kind).values()]
    found: list[type[Strict]] = []
    for model in specs:
        _parts_in(model, found)
    for part in found:
        if part not in specs:
            yield from _entry(part.__name__, part)
