"""Turns a spec's bytes into something that can run, once for each distinct spec."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from math import prod
from time import perf_counter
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
from attestd.wire.limits import MAX_KEPT_SPEC_BYTES, MAX_LIGHT_SPEC_PARTS, MIB, TURN_S
from attestd.wire.messages import Assertion
from attestd.wire.rows import LAYERS
from attestd.wire.spec_text import parse_spec

# Rows come back in this order of layers. None holds the unknown types, and plugins go before the paid layers.
_POSITIONS = {layer: position for position, layer in enumerate([None, 1, 2, 3, 4, 8, 5, 6])}

# A compiled spec holds far more than its bytes, so the cache weighs it generously: about 1,000 small ones fit.
_CACHE_CAPACITY = 4 * MIB
_ENTRY_WEIGHT = 4096
_PART_WEIGHT = 64

# The engine needs these specs themselves, not just a row, so no other process can read them for it.
KEPT_TYPES = ("plugin", "embedding", "llm_judge")
# Compiling a schema can take time quadratic in its $refs, and megabytes for each pattern.
_MOST_QUICK_SCHEMA_PARTS = 1000
# A path's [*] visits each item at Python's speed.
_FAN_OUT_PARTS = 16
# A pattern's {n}, {n,} and {m,n}. Outside its strings, JSON has nothing like them.
_REPEAT = rb"\{(?:\d{1,9},)?(\d{1,9}),?\}"
_repeats = re.compile(_REPEAT).findall
_group_repeats = re.compile(rb"\)" + _REPEAT).findall


class Compiled(Struct, gc=False):
    """One of `evaluate`, `heavy`, `spec`, `problem` and `unread` is set."""

    kind: str
    layer: int | None
    position: int
    spec_hash: str | None = None
    # If the trace alone decides the spec: `heavy` if it has so many parts that it may take long.
    evaluate: Callable[[TraceView], Finding] | None = None
    heavy: Callable[[TraceView], Finding] | None = None
    # If it is one of the KEPT_TYPES.
    spec: Spec | None = None
    parts: int = 0
    soft: bool = False
    problem: str = ""
    # The row's path when its check names no better one.
    path: str | None = None
    # Added to the explanation, to name keys that belong to another check of the type.
    remark: str = ""
    unread: bool = False


_cache: BoundedMap[bytes, Compiled] = BoundedMap(_CACHE_CAPACITY)


def compile_assertion(assertion: Assertion) -> Compiled:
    compiled = _cache.get(text := bytes(assertion.spec))
    return compiled if compiled and compiled.kind == assertion.type else _compile_and_keep(assertion.type, text)


def make_plan(assertions: list[Assertion], started: float) -> list[tuple[Assertion, Compiled]]:
    """Each assertion with its compiled spec, in the order of the rows. What there is no time for stays unread."""
    groups: list[list[tuple[Assertion, Compiled]]] = [[], [], [], [], [], [], [], []]
    kept = _cache.get
    for assertion in assertions:
        compiled = kept(text := b"" + assertion.spec)
        if compiled is None or compiled.kind != assertion.type:
            put_off = perf_counter() - started > TURN_S or may_compile_slowly(assertion)
            compiled = _unread(assertion.type) if put_off else _compile_and_keep(assertion.type, text)
        groups[compiled.position].append((assertion, compiled))
    return [*chain.from_iterable(groups)]


def _unread(kind: str) -> Compiled:
    layer = LAYERS.get(kind)
    return Compiled(kind, layer, _POSITIONS[layer], unread=True)


def may_compile_slowly(assertion: Assertion) -> bool:
    if len(assertion.spec) > MAX_KEPT_SPEC_BYTES:
        return assertion.type not in KEPT_TYPES
    return assertion.type == "schema" and count_parts(bytes(assertion.spec)) > _MOST_QUICK_SCHEMA_PARTS


def count_parts(text: bytes) -> int:
    """Roughly how many things a spec tries at one place of a trace: items, keywords, moves and pattern states."""
    parts = len(text) - len(text.translate(None, b",.[|\\")) + _FAN_OUT_PARTS * text.count(b"[*]")
    if text.count(b"{") > 1 and (repeats := _repeats(text)):
        # Any three repeated groups might stand inside each other.
        return (parts + sum(map(int, repeats))) * prod(sorted(int(count) or 1 for count in _group_repeats(text))[-3:])
    return parts


def _compile_and_keep(kind: str, text: bytes) -> Compiled:
    compiled = _compile(kind, text)
    weight = _ENTRY_WEIGHT + len(kind) + len(text)
    if weight < _CACHE_CAPACITY // 4:
        # A short pattern can compile to megabytes.
        _cache.put(text, compiled, max(weight, min(_PART_WEIGHT * compiled.parts, _CACHE_CAPACITY // 64)))
    return compiled


def _compile(kind: str, text: bytes) -> Compiled:
    layer = LAYERS.get(kind)
    compiled = Compiled(kind, layer, _POSITIONS[layer])
    try:
        if len(text) > MAX_KEPT_SPEC_BYTES and kind in KEPT_TYPES:
            raise ValueError(f"it is over {MAX_KEPT_SPEC_BYTES} bytes")
        compiled.parts = count_parts(text)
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
        spec = model.__pydantic_validator__.validate_python(fields)
    except ValidationError as error:
        found = mistakes(error, _keys(model))
        problems = [f"{key_path(keys)}: {message}" if keys else message for keys, message in found]
        raise ValueError(listing(problems, "; ", most=4)) from None
    if isinstance(spec, Check):
        compiled.parts *= spec.effort
        if compiled.parts > MAX_LIGHT_SPEC_PARTS:
            compiled.heavy = spec.evaluator()
        else:
            compiled.evaluate = spec.evaluator()
        compiled.soft = spec.soft and spec.can_be_soft
    else:
        compiled.spec = spec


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
