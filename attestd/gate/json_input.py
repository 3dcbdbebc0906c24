"""JSON that a program wrote (reports, exported baselines, policy results), read straight into its type."""

from codecs import BOM_UTF8
from collections.abc import Container
from typing import TypeVar

import msgspec

from attestd.files import FileProblem
from attestd.wire.display import excerpt
from attestd.wire.repair import decode_leniently
from attestd.wire.repeats import RepeatedKey, refuse_repeated_keys

T = TypeVar("T")


def parse_json(data: bytes, shape: type[T], source: object, noun: str, opaque: Container[str] = ()) -> T:
    """`source` says where the bytes are from and `noun` what they should be, for the FileProblem.

    A key may be repeated only inside the `opaque` members.
    """
    data = data.removeprefix(BOM_UTF8)
    if not data or data.isspace():
        raise FileProblem(f"{source}: is empty, so it is not a {noun}")
    try:
        value = decode_leniently(msgspec.json.Decoder(shape), data, b"null")
        refuse_repeated_keys(data, lambda name: name not in opaque)
    except (msgspec.ValidationError, RepeatedKey) as error:
        raise FileProblem(f"{source}: is not a valid {noun}: {excerpt(str(error))}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FileProblem(f"{source}: is not complete JSON in UTF-8: {error}") from None
    except RecursionError:
        raise FileProblem(f"{source}: is nested too deeply") from None
    return value
