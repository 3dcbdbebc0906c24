"""Canonical JSON (RFC 8785), and the spec hash and assertion id that are built on it."""

from decimal import Decimal
from hashlib import sha256
from typing import Any

import msgspec
import rfc8785

_MAX_EXACT_INTEGER = 2**53 - 1
_encode = msgspec.json.Encoder().encode


class NotCanonical(ValueError):
    """The value holds something that has no canonical form, such as NaN or a lone surrogate."""


def canonical_json(value: Any) -> bytes:
    """msgspec escapes strings as the RFC does, several times faster than rfc8785, which prints the numbers."""
    try:
        return _encode(_ordered(value))
    except UnicodeError:
        raise NotCanonical("a string holds a lone surrogate") from None
    except (rfc8785.CanonicalizationError, OverflowError):
        raise NotCanonical("a number is not finite, or too large for a double") from None


def canonical_spec(assertion_type: str, spec: Any) -> bytes:
    """The bytes that identify a spec. An effect's snapshot and a validator's verdicts are evidence, so left out."""
    evidence = "world" if assertion_type == "effect" else "verdicts"
    if isinstance(spec, dict) and evidence in spec:
        spec = {key: value for key, value in spec.items() if key != evidence}
    return canonical_json({} if spec is None else spec)


def spec_hash(canonical: bytes) -> str:
    return sha256(canonical).hexdigest()


def assertion_id(scope_id: str, assertion_type: str, canonical: bytes, occurrence: int) -> str:
    """Id scheme 2. `canonical` comes from `canonical_spec`."""
    identity = b"[%b,%b,%b,%d]" % (canonical_json(scope_id), canonical_json(assertion_type), canonical, occurrence)
    return "a2_" + sha256(identity).hexdigest()[:32]


def _ordered(value: Any) -> Any:
    # Plain loops that pass over strings: most specs hold little else, and each is new once.
    if isinstance(value, dict):
        try:
            # The RFC orders keys by UTF-16 code unit, which for ASCII is their plain order.
            keys = sorted(value) if "".join(value).isascii() else sorted(value, key=_utf16)
        except TypeError:
            raise NotCanonical("an object has a key that is not a string") from None
        members = {}
        for key in keys:
            members[key] = member if type(member := value[key]) is str else _ordered(member)
        return members
    if isinstance(value, (list, tuple)):
        return [item if type(item) is str else _ordered(item) for item in value]
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, int) and abs(value) <= _MAX_EXACT_INTEGER:
        return int(value)
    if isinstance(value, (int, float, Decimal)):
        return msgspec.Raw(rfc8785.dumps(float(value)))
    raise NotCanonical(f"{type(value).__name__} is not a JSON type")


def _utf16(key: str) -> bytes:
    return key.encode("utf-16-be")
