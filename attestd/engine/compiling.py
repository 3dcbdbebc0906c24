"""Turns a spec's bytes into something that can run, once for each distinct spec."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from typing import Any

from msgspec import Struct
from pydantic import ValidationError

from attestd.bounded import BoundedMap
from attestd.checks.base import Check, Finding, Spec
from attestd.checks.catalog import CONVERSATION_CHECKS, SPECS, spec_class
from attestd.checks.view import TraceView
from attestd.mistakes import mistakes
from attestd.wire.canonical import spec_hash
from attestd.wire.display import clip, did_you_mean, key_path, listing
from attestd.wire.limits import MIB
from attestd.wire.messages import Assertion
from attestd.wire.rows import LAYERS
from attestd.wire.spec_text import parse_spec

# Rows come back in this order of layers. None holds the unknown types, and plugins go before the paid layers.
_POSITIONS = {layer: position for position, layer in enumerate([None, 1, 2, 3, 4, 8, 5, 6])}

# A compiled spec holds far more than its bytes, so the cache weighs it generously: about 1,000 small ones fit.
_CACHE_CAPACITY = 4 * MIB
_ENTRY_WEIGHT = 4096


class Compiled(Struct, gc=False):
    """Either `spec` is set, or `problem` says why it cannot be evaluated."""

    layer: int | None
    position: int
    spec_hash: str | None = None
    spec: Spec | None = None
    # Set if the trace alone decides the spec.
    evaluate: Callable[[TraceView], Finding] | None = None
    soft: bool = False
    problem: str = ""
    # The row's path when its check names no better one.
    path: str | None = None
    # Added to the explanation, to name keys that belong to another check of the type.
    remark: str = ""


_cache: BoundedMap[tuple[str, bytes], Compiled] = BoundedMap(_CACHE_CAPACITY)


def compile_assertion(assertion: Assertion) -> Compiled:
    key = (assertion.type, bytes(assertion.spec))
    return _cache.get(key) or _compile_and_keep(key)


def make_plan(assertions: list[Assertion]) -> list[tuple[Assertion, Compiled]]:
    """Each assertion with its compiled spec, in the order of the rows."""
    groups: list[list[tuple[Assertion, Compiled]]] = [[], [], [], [], [], [], [], []]
    for assertion in assertions:
        compiled = compile_assertion(assertion)
        groups[compiled.position].append((assertion, compiled))
    return [*chain.from_iterable(groups)]


def _compile_and_keep(key: tuple[str, bytes]) -> Compiled:
    compiled = _compile(*key)
    weight = _ENTRY_WEIGHT + len(key[0]) + len(key[1])
    if weight < _CACHE_CAPACITY // 4:
        _cache.put(key, compiled, weight)
    return compiled


def _compile(kind: str, text: bytes) -> Compiled:
    layer = LAYERS.get(kind)
    compiled = Compiled(layer, _POSITIONS[layer])
    try:
        fields, canonical = parse_spec(kind, text)
        compiled.spec_hash = spec_hash(canonical)
        if layer is not None:
            _read_fields(compiled, kind, fields)
    except ValueError as error:
        compiled.problem = clip(f"invalid {kind} spec: {error}", 1000)
    if layer is None:
        compiled.problem = f"unknown assertion type: {clip(kind, 100)}{did_you_mean(kind, LAYERS)}"
    return compiled


def _read_fields(compiled: Compiled, kind: str, fields: Any) -> None:
    if type(fields) is not dict:
        raise ValueError("it must be an object")
    place = fields.get("target") or fields.get("field") or f"trace.{fields.get('check', kind)}"
    compiled.path = clip(place) if type(place) is str else None
    entry = SPECS[kind]
    if isinstance(entry, str):
        model = spec_class(entry)
    else:
        model = _choose(entry, fields.pop("check", None))
        if not _keys(model).issuperset(fields):
            compiled.remark = _drop_foreign(kind, fields, sorted(fields.keys() & _foreign_keys(kind, model)))
    if None in fields.values():  # null in an optional field means absent
        fields = {key: value for key, value in fields.items() if value is not None or key in _required_keys(model)}
    try:
        compiled.spec = spec = model.__pydantic_validator__.validate_python(fields)
    except ValidationError as error:
        found = mistakes(error, _keys(model))
        problems = [f"{key_path(keys)}: {message}" if keys else message for keys, message in found]
        raise ValueError(listing(problems, "; ", most=4)) from None
    if isinstance(spec, Check):
        compiled.evaluate = spec.evaluator()
        compiled.soft = spec.soft and spec.can_be_soft


def _choose(checks: Mapping[str, str], name: object) -> type[Spec]:
    if isinstance(name, str) and name in checks:
        return spec_class(checks[name])
    problem = "check is required" if name is None else f"unknown check {clip(repr(name), 100)}"
    raise ValueError(problem + (did_you_mean(str(name), checks) or f"; use one of {', '.join(checks)}"))


def _drop_foreign(kind: str, fields: dict[str, Any], foreign: list[str]) -> str:
    given = [key for key in foreign if fields.pop(key) not in (None, "", [])]
    if given and kind == "effect":
        raise ValueError(f"{listing(given)}: belongs to another effect check")
    return f" (this check does not use {listing(given)})" if given else ""


@cache
def _keys(model: type[Spec]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


@cache
def _required_keys(model: type[Spec]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items() if field.is_required())


@cache
def _foreign_keys(kind: str, model: type[Spec]) -> frozenset[str]:
    checks = SPECS[kind]
    assert not isinstance(checks, str)
    sharing = [spec_class(entry) for name, entry in checks.items() if name not in CONVERSATION_CHECKS]
    return frozenset().union(*map(_keys, sharing)) - _keys(model) if model in sharing else frozenset()
