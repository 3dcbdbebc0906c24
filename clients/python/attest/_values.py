"""Python values as JSON."""

import dataclasses
import gc
import json
import math
import re
import sys
from base64 import b64encode
from collections import deque
from collections.abc import Mapping, Set, ValuesView
from contextlib import suppress
from copy import deepcopy
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeVar
from uuid import UUID

import msgspec

from attest.exceptions import UnencodableValueError
from attestd.wire.display import clip, key_path, printable
from attestd.wire.limits import MAX_NESTING
from attestd.wire.repair import repair
from attestd.wire.values import encode

__tracebackhide__ = True

T = TypeVar("T")

_SCALARS = frozenset({str, int, float, bool, type(None)})
_JSON_TYPES = _SCALARS | {dict, list, tuple}


class _NoJsonForm(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        # Innermost first: each container adds its key as the error passes through it.
        self.keys: list[str | int] = []


def snapshot(value: T) -> T:
    """A copy of the data in `value`, since agents go on changing what they have recorded."""
    try:
        return value if value is None else _copied(value)
    except RecursionError:  # it contains itself, which encoding reports with a path
        return value


def _copied(value: Any) -> Any:
    if type(value) is dict:
        copy = value.copy()
        for key, member in copy.items():
            if type(member) not in _SCALARS:
                copy[key] = _copied(member)
        return copy
    if type(value) is list:
        return [item if type(item) in _SCALARS else _copied(item) for item in value]
    is_record = dataclasses.is_dataclass(value) or _is_from(value, "pydantic", "BaseModel")
    if is_record or isinstance(value, (dict, list, tuple, set, deque, bytearray, msgspec.Struct)):
        with suppress(Exception):  # it holds something such as a lock, which encoding reports with a path
            return deepcopy(value)
    return value


def to_json(value: object, name: str) -> bytes:
    """As `evidence`, but encoded. Lone surrogates become U+FFFD."""
    try:
        text = encode(value)
        # msgspec accepts more than JSON's own types, but hides text in base64, leaves sets unordered,
        # and writes null for NaN.
        if _is_json(value):
            return text
    except (TypeError, ValueError, RecursionError):
        pass
    value = evidence(value, name)
    try:
        return encode(value)
    except UnicodeEncodeError:
        return repair(json.dumps(value, default=float, separators=(",", ":")).encode())


def _is_json(value: object) -> bool:
    level: list[Any] = [value]
    while level:
        if not (types := {*map(type, level)}) <= _JSON_TYPES:
            return False
        if float in types and not all(math.isfinite(item) for item in level if type(item) is float):
            return False
        level = gc.get_referents(*level)  # every member of every container, without a Python loop
    return True


def evidence(value: object, name: str) -> Any:
    """As `plain`, with NaN and the infinities as objects such as {"$nonfinite": "NaN"}, which no schema accepts."""
    return _marked(plain(value, name))


def _marked(value: Any) -> Any:
    if type(value) is dict:
        return {key: _marked(member) for key, member in value.items()}
    if type(value) is list:
        return [_marked(item) for item in value]
    return {"$nonfinite": json.dumps(value)} if type(value) is float and not math.isfinite(value) else value


def plain(value: object, name: str) -> Any:
    """A copy made of dicts, lists, strings, numbers (Decimal is one), booleans and None.

    `name` starts the path in an error.
    """
    try:
        return _plain(value, 0)
    except _NoJsonForm as error:
        path = printable(clip(key_path([name, *reversed(error.keys)]), 200))
        raise UnencodableValueError(f"{path} {error.problem}") from None


def _plain(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise _NoJsonForm(f"contains itself, or is nested deeper than {MAX_NESTING} levels")
    key: Any = None
    kind = type(value)
    if kind is dict or kind is list:
        try:
            if kind is list:
                items = []
                for key, item in enumerate(value):  # noqa: B007
                    items.append(item if type(item) in _SCALARS else _plain(item, depth + 1))
                return items
            members = {}
            for key, item in value.items():
                members[key if type(key) is str else _key(key)] = (
                    item if type(item) in _SCALARS else _plain(item, depth + 1)
                )
        except _NoJsonForm as error:
            error.keys.append(key if kind is list else str(key))
            raise
        if len(members) < len(value):
            raise _NoJsonForm("has two keys that are the same as text")
        return members
    if kind in _SCALARS:
        return value
    if isinstance(value, Decimal):
        return Decimal(value) if value.is_finite() else math.nan if value.is_nan() else float(value)
    if isinstance(value, Set):
        return sorted(_plain(list(value), depth + 1), key=lambda item: (str(type(item)), _sortable(item)))
    return _plain(_simpler(value), depth + 1)


def _sortable(item: Any) -> Any:
    return item if isinstance(item, (str, int, float, Decimal)) else repr(item)


def _key(key: object) -> str:
    simple = _plain(key, 0)
    if isinstance(simple, (dict, list)):
        raise _NoJsonForm(f"is under a key of type {type(key).__name__}, which JSON cannot have; use a string")
    return simple if isinstance(simple, str) else encode(simple).decode()


def _simpler(value: Any) -> Any:
    """One step towards JSON."""
    match value:
        case Enum():
            return value.value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case Mapping():
            return dict(value)
        case list() | tuple() | deque() | range() | ValuesView():
            return list(value)
        case bytes() | bytearray() | memoryview():
            try:
                return bytes(value).decode()
            except UnicodeDecodeError:
                return b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case UUID() | PurePath():
            return str(value)
        case msgspec.Struct():
            return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _is_from(value, "pydantic", "BaseModel"):
        return value.model_dump()
    if _is_from(value, "pydantic", "AnyUrl", "SecretStr", "SecretBytes"):
        return str(value)  # a secret prints as asterisks
    if _is_from(value, "numpy", "ndarray", "generic"):
        return value.tolist()
    if isinstance(value, re.Pattern):
        raise _NoJsonForm("is a compiled regex; give its text, with flags such as (?i) in it")
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        raise _NoJsonForm(f"is a pydantic class; for its schema, give {value.__name__}.model_json_schema()")
    raise _NoJsonForm(f"is of type {type(value).__name__}, which has no JSON form; convert it, or leave it out")


def _is_from(value: object, library: str, *classes: str) -> bool:
    """A library that is not imported has made no value, so it is never imported here."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))
