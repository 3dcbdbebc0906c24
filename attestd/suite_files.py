"""Assertions as people write them: in a suite, in an approved file or in a record."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import Raw
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from attestd.patterns import Regex
from attestd.validation_messages import validation_messages
from attestd.wire.display import clip, key_path
from attestd.wire.limits import MAX_ASSERTION_ID_BYTES, MAX_ASSERTIONS
from attestd.wire.messages import Assertion

VERSION = 1
_KEYS = ("assertions", "error_pattern", "name", "description", "version", "id", "type", "spec")


class SuiteMistake(ValueError):
    def __init__(self, keys: Sequence[str | int], message: str) -> None:
        super().__init__(f"{key_path(keys)}: {message}")
        self.keys = keys
        self.message = message


class _Described(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    description: str | None = None


class _Entry(_Described):
    id: str | None = Field(None, validation_alias=AliasChoices("id", "assertion_id"), min_length=1)
    type: str
    spec: dict[str, Any]


class _SuiteFile(_Described):
    version: Any = VERSION
    name: str | None = None
    error_pattern: str | None = None
    assertions: list[_Entry] = Field([], max_length=MAX_ASSERTIONS)


def check_version(version: object) -> None:
    if str(version).strip() not in (f"{VERSION}", f"{VERSION}.0"):
        found = clip(str(version), 40)
        raise SuiteMistake(["version"], f"is {found}, and this attestd reads only version {VERSION}; upgrade attestd")


def as_suite(document: object) -> object:
    """A suite's file may hold only the list of its assertions, or nothing."""
    return {"assertions": document} if isinstance(document, list) else document or {}


def read_assertions(value: object, id_prefix: str = "") -> tuple[list[Assertion], str | None]:
    """With the suite's `error_pattern`. Raises SuiteMistake."""
    if isinstance(value, dict):
        check_version(value.get("version", VERSION))
    try:
        written = _SuiteFile.model_validate(value)
    except ValidationError as error:
        raise SuiteMistake(*validation_messages(error, _KEYS)[0]) from None
    try:
        if written.error_pattern:
            Regex(written.error_pattern)
    except ValueError as error:
        raise SuiteMistake(["error_pattern"], str(error)) from None
    assertions: dict[str, Assertion] = {}
    for position, entry in enumerate(written.assertions):
        name = entry.id or f"{id_prefix}{entry.spec.get('check') or entry.type}-{position + 1}"
        if name in assertions:
            raise SuiteMistake(["assertions", position, "id"], f"{name!r} is used twice")
        if len(name.encode(errors="replace")) > MAX_ASSERTION_ID_BYTES or not name.isprintable():
            raise SuiteMistake(
                ["assertions", position, "id"], f"must be at most {MAX_ASSERTION_ID_BYTES} printable bytes"
            )
        try:
            # The standard encoder keeps NaN as it is, so that the spec is refused rather than changed.
            assertions[name] = Assertion(name, entry.type, Raw(json.dumps(entry.spec).encode()))
        except TypeError as error:
            raise SuiteMistake(["assertions", position, "spec"], str(error)) from None
    return list(assertions.values()), written.error_pattern
