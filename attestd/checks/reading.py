"""Reads a spec's fields into the class of its type and check."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pydantic import ValidationError

from attestd.checks.base import Spec
from attestd.checks.catalog import SPECS, spec_class
from attestd.validation_messages import validation_messages
from attestd.wire.display import clip, did_you_mean, key_path, listing


def read_spec(kind: str, fields: dict[str, Any]) -> Spec:
    """Raises ValueError. A key of another check of the same type is an unknown key like any other."""
    entry = SPECS[kind]
    if isinstance(entry, str):
        reference = entry
    elif type(name := fields.pop("check", None)) is str and name in entry:
        reference = entry[name]
    else:
        raise _no_such_check(name, entry)
    keys, required, validate = _form(reference)
    # Clients send this with every check of some types, and it cannot weaken a check that reads no text.
    if "case_sensitive" in fields and "case_sensitive" not in keys and not isinstance(entry, str):
        del fields["case_sensitive"]
    if None in fields.values():  # null in an optional field means absent
        fields = {key: value for key, value in fields.items() if value is not None or key in required}
    try:
        return validate(fields)
    except ValidationError as error:
        messages = validation_messages(error, keys)
        problems = [f"{key_path(path)}: {message}" if path else message for path, message in messages]
        raise ValueError(listing(problems, "; ", most=4)) from None


@cache
def _form(reference: str) -> tuple[frozenset[str], frozenset[str], Callable[[Any], Spec]]:
    """A spec class's keys, those of them that are required, and its validator."""
    (model := spec_class(reference)).model_rebuild()
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    required = frozenset(key for key, field in fields.items() if field.is_required())
    return frozenset(fields), required, model.__pydantic_validator__.validate_python


def _no_such_check(name: object, checks: Mapping[str, str]) -> ValueError:
    problem = "check is required" if name is None else f"unknown check {clip(repr(name), 100)}"
    return ValueError(problem + (did_you_mean(str(name), checks) or f"; use one of {', '.join(checks)}"))
