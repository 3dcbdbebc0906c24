"""JSON values: decoding a payload, reading it as text, and equality."""

import gc
from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import Any, TypeGuard

import msgspec

from attestd.wire.errors import InvalidTrace
from attestd.wire.limits import MAX_NESTING
from attestd.wire.repair import decode_leniently
from attestd.wire.repeats import RepeatedKey, refuse_lost_keys

Number = int | float | Decimal

FLOATS = msgspec.json.Decoder()
# For comparing amounts, where 0.1 has to be exactly 0.1.
DECIMALS = msgspec.json.Decoder(float_hook=Decimal)
encode = msgspec.json.Encoder(decimal_format="number").encode

_CONTAINERS = frozenset({dict, list})


def raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(encode(value))


def payload(sent: msgspec.Raw, decoder: msgspec.json.Decoder[Any] = FLOATS) -> Any:
    """A trace's payload as Python values. One that was not sent reads as None. Raises InvalidTrace."""
    size = len(sent)
    if size == 0:
        return None
    try:
        try:
            value = decoder.decode(sent)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Its syntax was checked with the request, but not its UTF-8.
            value = decoder.decode(bytes(sent).decode(errors="replace"))
        if size > 2 * MAX_NESTING and is_too_deep(value):
            raise RecursionError
        refuse_lost_keys(b"" + sent, value)
    except (msgspec.ValidationError, ArithmeticError):
        raise InvalidTrace("trace holds a number that is out of range") from None
    except RecursionError:
        raise InvalidTrace(f"trace holds JSON nested deeper than {MAX_NESTING} levels") from None
    except RepeatedKey as error:
        raise InvalidTrace(f"trace holds a {error}") from None
    return value


def is_too_deep(value: Any) -> bool:
    """Whether decoded JSON goes past the nesting limit. It goes level by level, so it cannot overflow a stack."""
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(MAX_NESTING):
        # The collector lists the members of every container in one call.
        level = [member for member in gc.get_referents(*level) if type(member) in _CONTAINERS]
        if not level:
            return False
    return True


def nests_too_deeply(text: bytes) -> bool:
    """The same for text. False if it is not JSON."""
    try:
        return is_too_deep(decode_leniently(FLOATS, text))
    except RecursionError:
        return True
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False


def as_text(value: Any) -> str:
    """A string is itself. Anything else is compact JSON with its characters unescaped."""
    return value if isinstance(value, str) else encode(value).decode()


def is_number(value: object) -> TypeGuard[Number]:
    return type(value) in (int, float, Decimal)


def scalars(value: Any, *, keys: bool) -> Iterator[str | Number]:
    """The numbers and the strings that are not blank, at any depth."""
    if isinstance(value, dict):
        yield from value if keys else ()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from scalars(item, keys=keys)
    elif is_number(value) or (isinstance(value, str) and value.strip()):
        yield value


def exact(number: Number) -> int | Decimal:
    """The number as it was written: the float 0.1 gives Decimal("0.1")."""
    return Decimal(repr(number)) if isinstance(number, float) else number


def identity(value: Any) -> Hashable:
    """Two values are JSON-equal exactly when these are equal: 3 is 3.0, but "3" is not 3 and true is not 1."""
    kind = type(value)
    if kind is dict:
        return frozenset([(key, identity(member)) for key, member in value.items()])
    if kind is list:
        return (list, *[identity(item) for item in value])
    if kind is bool:
        return (bool, value)
    return exact(value) if kind is float else value
