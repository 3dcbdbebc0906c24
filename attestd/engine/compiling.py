"""Turns a spec's bytes into something that can run, once for each distinct spec."""

import re
from collections.abc import Callable
from itertools import chain
from math import prod
from time import perf_counter

from msgspec import Struct

from attestd.bounded import BoundedMap
from attestd.checks.base import Finding, Spec, Strict
from attestd.checks.check import Check
from attestd.checks.reading import read_spec
from attestd.checks.view import TraceView
from attestd.patterns import Regex
from attestd.wire.canonical import spec_hash
from attestd.wire.display import clip, did_you_mean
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
_MOST_QUICK_SCHEMA_BYTES = 16 * 1024
# An `unevaluated` keyword can take exponential time to compile, and a Unicode class, or a range in any case, seconds.
# An escape could hide one of them, or a repeat.
_may_hold_slow_rule = re.compile(rb"unevaluated|\\[pP]|\(\?[a-zA-Z]*i|\\u00[2-7]").search
# Too short to hold a pattern whose plain characters matter.
_SHORT_SPEC_BYTES = 128
# A list of values with one hash takes quadratic time to index. An effect's snapshot is not indexed when compiled.
_MOST_QUICK_SPEC_BYTES = 128 * 1024
# A path's [*] visits each item at Python's speed.
_FAN_OUT_PARTS = 16
# A pattern's {n}, {n,} and {m,n}. Outside its strings, JSON has nothing like them.
_REPEAT = rb"\{ *+(?:\d{1,9} *+, *+)?(\d{1,9}) *+,? *+\}"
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
    # Beside `heavy`, to say how long.
    check: Check | None = None
    # If it is one of the KEPT_TYPES.
    spec: Spec | None = None
    parts: int = 0
    soft: bool = False
    problem: str = ""
    # The row's path when its check names no better one.
    path: str | None = None
    unread: bool = False


Planned = tuple[Assertion, Compiled]

_cache: BoundedMap[bytes, Compiled] = BoundedMap(_CACHE_CAPACITY)


def compile_assertion(assertion: Assertion) -> Compiled:
    compiled = _cache.get(text := bytes(assertion.spec))
    return compiled if compiled and compiled.kind == assertion.type else _compile_and_keep(assertion.type, text)


def compiled_if_quick(assertion: Assertion, compiled: Compiled) -> Compiled:
    """A spec that was put off stays unread only if it may be slow to compile."""
    return compile_assertion(assertion) if compiled.unread and not _may_compile_slowly(assertion) else compiled


def make_plan(assertions: list[Assertion], started: float) -> list[Planned]:
    """Each assertion with its compiled spec, in the order of the rows. What there is no time for stays unread."""
    groups: list[list[Planned]] = [[], [], [], [], [], [], [], []]
    kept = _cache.get
    for assertion in assertions:
        compiled = kept(text := b"" + assertion.spec)
        if compiled is None or compiled.kind != assertion.type:
            put_off = perf_counter() - started > TURN_S or _may_compile_slowly(assertion)
            compiled = _unread(assertion.type) if put_off else _compile_and_keep(assertion.type, text)
        groups[compiled.position].append((assertion, compiled))
    return [*chain.from_iterable(groups)]


def _unread(kind: str) -> Compiled:
    layer = LAYERS.get(kind)
    return Compiled(kind, layer, _POSITIONS[layer], unread=True)


def _may_compile_slowly(assertion: Assertion) -> bool:
    if len(assertion.spec) > (MAX_KEPT_SPEC_BYTES if assertion.type == "effect" else _MOST_QUICK_SPEC_BYTES):
        return assertion.type not in KEPT_TYPES
    if assertion.type != "schema":
        return False
    if len(text := bytes(assertion.spec)) > _MOST_QUICK_SCHEMA_BYTES or _may_hold_slow_rule(text):
        return True
    return count_parts(text) > _MOST_QUICK_SCHEMA_PARTS


def count_parts(text: bytes) -> int:
    """Roughly how many things a spec tries at one place of a trace: items, keywords, moves and pattern states."""
    parts = len(text) - len(text.translate(None, b",.[|\\")) + _FAN_OUT_PARTS * text.count(b"[*]")
    if text.count(b"{") > 1 and (repeats := _repeats(text)):
        # Any three repeated groups might stand inside each other.
        return (parts + sum(map(int, repeats))) * prod(sorted(int(count) or 1 for count in _group_repeats(text))[-3:])
    return parts


def _pattern_length(part: object) -> int:
    """Each character of a pattern can be a state that every byte of the text is tried in."""
    if isinstance(part, Strict):
        return sum(map(_pattern_length, vars(part).values()))
    return len(part.source) if isinstance(part, Regex) else 0


def _compile_and_keep(kind: str, text: bytes) -> Compiled:
    layer = LAYERS.get(kind)
    compiled = Compiled(kind, layer, _POSITIONS[layer])
    try:
        _compile(compiled, text)
    except ValueError as error:
        compiled.problem = clip(f"invalid {kind} spec: {error}", 1000)
    if layer is None:
        compiled.problem = f"unknown assertion type: {clip(kind, 100)}{did_you_mean(kind, LAYERS)}"
    weight = _ENTRY_WEIGHT + len(kind) + len(text)
    if compiled.parts > MAX_LIGHT_SPEC_PARTS:  # a short pattern can compile to megabytes
        weight = max(weight, min(_PART_WEIGHT * compiled.parts, _CACHE_CAPACITY // 64))
    if weight < _CACHE_CAPACITY // 4:
        _cache.put(text, compiled, weight)
    return compiled


def _compile(compiled: Compiled, text: bytes) -> None:
    """What is known before a mistake is found stays in `compiled`, for the row."""
    kind = compiled.kind
    if len(text) > MAX_KEPT_SPEC_BYTES and kind in KEPT_TYPES:
        raise ValueError(f"it is over {MAX_KEPT_SPEC_BYTES} bytes")
    fields, canonical = parse_spec(kind, text)
    compiled.spec_hash = spec_hash(canonical)
    if compiled.layer is None:
        return
    if type(fields) is not dict:
        raise ValueError("it must be an object")
    place = fields.get("target") or fields.get("field") or f"trace.{fields.get('check', kind)}"
    compiled.path = clip(place) if type(place) is str else None
    spec = read_spec(kind, fields)
    if not isinstance(spec, Check):
        compiled.spec = spec
        return
    compiled.parts = count_parts(text) + (_pattern_length(spec) if len(text) > _SHORT_SPEC_BYTES else 0)
    if compiled.parts > MAX_LIGHT_SPEC_PARTS:
        compiled.heavy, compiled.check = spec.evaluate, spec
    else:
        compiled.evaluate = spec.evaluate
    compiled.soft = spec.soft and spec.can_be_soft
