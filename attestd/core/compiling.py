"""Turns the bytes of specs into checks that can run. Each distinct spec is compiled once in a process."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from attestd.bounded import BoundedMap
from attestd.checks.base import Finding, Spec
from attestd.checks.check import Check
from attestd.checks.reading import read_spec
from attestd.checks.view import TraceView
from attestd.core.guard import Guard, crashed, unguarded
from attestd.core.labels import label_of
from attestd.core.negation import evaluate_negated
from attestd.wire.canonical import spec_hash
from attestd.wire.display import clip, did_you_mean
from attestd.wire.limits import MAX_KEPT_SPEC_BYTES, MIB
from attestd.wire.messages import Assertion
from attestd.wire.rows import LAYERS
from attestd.wire.spec_text import parse_spec

# Rows come back in this order of layers. None holds the unknown types, and plugins go before the paid layers.
_LAYER_ORDER = [None, 1, 2, 3, 4, 8, 5, 6]
_POSITIONS = {kind: _LAYER_ORDER.index(layer) for kind, layer in LAYERS.items()}
# The trace alone does not decide these, so their specs travel on to the engine.
_KEPT_TYPES = ("plugin", "embedding", "llm_judge")

# A compiled spec holds far more than its bytes, so the cache weighs it generously: about 1,000 small ones fit.
_CACHE_CAPACITY = 4 * MIB
_ENTRY_WEIGHT = 4096


class Compiled(Struct, gc=False):
    """One spec. Exactly one of `evaluate`, `spec` and `problem` is set."""

    kind: str
    layer: int | None
    # For a check that the trace alone decides.
    evaluate: Callable[[TraceView], Finding] | None = None
    # For a check that needs a plugin or a model.
    spec: Spec | None = None
    # Why the spec cannot be used.
    problem: str = ""
    spec_hash: str | None = None
    label: str | None = None
    soft: bool = False
    negated: bool = False
    # The row's path when its check names no better one.
    path: str | None = None


Entry = tuple[Assertion, Compiled]
# In the order of the rows.
Suite = list[Entry]

_cache: BoundedMap[bytes, Compiled] = BoundedMap(_CACHE_CAPACITY)


def compile(assertions: Sequence[Assertion], guard: Guard = unguarded) -> Suite:
    """A broken spec raises nothing: it compiles to a `problem`, which `evaluate` turns into a `spec_error` row."""
    ordered = sorted(assertions, key=lambda assertion: _POSITIONS.get(assertion.type, 0))
    return guard(_entry, ordered, _stopped)


def _entry(assertion: Assertion) -> Entry:
    compiled = _cache.get(text := b"" + assertion.spec)
    if compiled is None or compiled.kind != assertion.type:
        try:
            compiled = _compile(assertion.type, text)
        except Exception as error:
            return _stopped(assertion, crashed(error))
        if (weight := _ENTRY_WEIGHT + len(compiled.kind) + len(text)) < _CACHE_CAPACITY // 4:
            _cache.put(text, compiled, weight)
    return assertion, compiled


def _stopped(assertion: Assertion, cause: str) -> Entry:
    kind = clip(assertion.type, 100)
    return assertion, Compiled(kind, LAYERS.get(kind), problem=f"the check cannot pass: {cause}")


def _compile(kind: str, text: bytes) -> Compiled:
    compiled = Compiled(clip(kind, 100), LAYERS.get(kind))
    try:
        _fill_in(compiled, text)
    except ValueError as error:
        compiled.problem = clip(f"invalid {compiled.kind} spec: {error}", 1000)
    if compiled.layer is None:
        compiled.problem = f"unknown assertion type: {compiled.kind}{did_you_mean(kind, LAYERS)}"
    return compiled


def _fill_in(compiled: Compiled, text: bytes) -> None:
    """Raises ValueError. What is known by then stays in `compiled`, for the row."""
    kind = compiled.kind
    if len(text) > MAX_KEPT_SPEC_BYTES and kind in _KEPT_TYPES:
        raise ValueError(f"it is over {MAX_KEPT_SPEC_BYTES} bytes")
    fields, canonical = parse_spec(kind, text)
    compiled.spec_hash = spec_hash(canonical)
    if compiled.layer is None:
        return
    if type(fields) is not dict:
        raise ValueError("it must be an object")
    place = fields.get("target") or fields.get("field") or f"trace.{fields.get('check', kind)}"
    compiled.path = clip(place) if type(place) is str else None
    compiled.negated = fields.pop("not", False)
    compiled.label = label_of(kind, fields, compiled.negated is True)
    spec = read_spec(kind, fields)
    if type(compiled.negated) is not bool:
        raise ValueError("not: must be true or false")
    if compiled.negated and (kind == "plugin" or getattr(spec, "threshold", None) == "dynamic"):
        raise ValueError("not: cannot be used with a plugin or a dynamic threshold")
    if isinstance(spec, Check):
        compiled.evaluate = partial(evaluate_negated, spec) if compiled.negated else spec.evaluate
        compiled.soft = spec.soft and spec.can_be_soft
    else:
        compiled.spec = spec
