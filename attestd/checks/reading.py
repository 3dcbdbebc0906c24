"""Reads a spec's fields into the class of its type and check."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pydantic import ValidationError

from attestd.checks.base import Spec
from attestd.checks.catalog import CONVERSATION_CHECKS, SPECS, spec_class
from attestd.validation_messages import validation_messages
from attestd.wire.display import clip, did_you_mean, key_path, listing


def read_spec(kind: str, fields: dict[str, Any]) -> tuple[Spec, str]:
    """The spec, and a remark that names any keys of the type's other checks. Raises ValueError."""
    entry, remark = SPECS[kind], ""
    if isinstance(entry, str):
        keys, validate = _form(reference := entry)
    elif type(name := fields.pop("check", None)) is str and name in entry:
        keys, validate = _form(reference := entry[name])
        if not keys.issuperset(fields):
            remark = _drop_foreign(kind, reference, fields)
    else:
        raise _no_such_check(name, entry)
    if None in fields.values():  # null in an optional field means absent
        fields = {key: value for key, value in fields.items() if value is not None or key in _required_keys(reference)}
    try:
        return validate(fields), remark
    except ValidationError as error:
        problems = [
            f"{key_path(path)}: {message}" if path else message for path, message in validation_messages(error, keys)
        ]
        raise ValueError(listing(problems, "; ", most=4)) from None


@cache
def _form(reference: str) -> tuple[frozenset[str], Callable[[Any], Spec]]:
    (model := spec_class(reference)).model_rebuild()
    return _keys(reference), model.__pydantic_validator__.validate_python


def _no_such_check(name: object, checks: Mapping[str, str]) -> ValueError:
    problem = "check is required" if name is None else f"unknown check {clip(repr(name), 100)}"
    return ValueError(problem + (did_you_mean(str(name), checks) or f"; use one of {', '.join(checks)}"))


def _drop_foreign(kind: str, reference: str, fields: dict[str, Any]) -> str:
    foreign = sorted(fields.keys() & _foreign_keys(kind, reference))
    given = [key for key in foreign if fields.pop(key) not in (None, "", [])]
    if given and spec_class(reference).refuses_foreign_keys:
        raise ValueError(f"{listing(given)}: belongs to another {kind} check")
    return f" (this check does not use {listing(given)})" if given else ""


def _keys(reference: str) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in spec_class(reference).model_fields.items())


@cache
def _required_keys(reference: str) -> frozenset[str]:
    fields = spec_class(reference).model_fields
    return frozenset(field.alias or name for name, field in fields.items() if field.is_required())


@cache
def _foreign_keys(kind: str, reference: str) -> frozenset[str]:
    checks = SPECS[kind]
    assert not isinstance(checks, str)
    sharing = [entry for name, entry in checks.items() if name not in CONVERSATION_CHECKS]
    return frozenset().union(*map(_keys, sharing)) - _keys(reference) if reference in sharing else frozenset()
