"""Each key of a policy, with the keys of its rule after it."""

import json
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel

from attestd.gate.policy import Policy
from protocol.reference.source import field_text, table

# These hold one rule under each name that the user chooses.
_NAMES = {"layers": "N.", "failure_classes": "CLASS."}


def _rules_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _rules_in(argument)


def _rows(model: type[BaseModel], prefix: str = "") -> Iterator[list[str]]:
    for name, field in model.model_fields.items():
        if name == "severity" and prefix:
            continue
        if field.is_required():
            default = "required"
        elif field.default in (None, {}, []):
            default = ""
        else:
            default = f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"
        yield [f"`{prefix}{name}`", default, field_text(model, name)]
        for rule in _rules_in(field.annotation):
            yield from _rows(rule, f"{name}.{_NAMES.get(name, '')}")


def keys() -> Iterator[str]:
    yield table(["Key", "Default", "Meaning"], _rows(Policy))
