"""Canonical JSON (RFC 8785), and the spec hash and assertion id that are built on it."""

from decimal import Decimal
from hashlib import sha256
from typing import Any

import rfc8785

_MAX_EXACT_INTEGER = 2**53 - 1


class NotCanonical(ValueError):
    """The value holds something that has no canonical form, such as NaN or a lone surrogate."""


def canonical_json(value: Any) -> bytes:
    try:
        try:
            return rfc8785.dumps(value)
        except rfc8785.CanonicalizationError:
            # The library refuses numbers that a double cannot hold. Ids want the nearest double.
            return rfc8785.dumps(_as_doubles(value))
    except (rfc8785.CanonicalizationError, OverflowError, UnicodeError) as error:
        raise NotCanonical(str(error)) from None


def canonical_spec(assertion_type: str, spec: Any) -> bytes:
    """The bytes that identify a spec. An effect's snapshot is its evidence, so it is left out."""
    if assertion_type == "effect" and isinstance(spec, dict):
        spec = {key: value for key, value in spec.items() if key != "world"}
    return canonical_json({} if spec is None else spec)


def spec_hash(canonical: bytes) -> str:
    return sha256(canonical).hexdigest()


def assertion_id(scope_id: str, assertion_type: str, canonical: bytes, occurrence: int) -> str:
    """Id scheme 2. `canonical` comes from `canonical_spec`."""
    identity = b"[%b,%b,%b,%d]" % (canonical_json(scope_id), canonical_json(assertion_type), canonical, occurrence)
    return "a2_" + sha256(identity).hexdigest()[:32]


def _as_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_doubles(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_as_doubles(item) for item in value]
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER):
        return float(value)
    return value
