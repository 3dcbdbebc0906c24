"""Shows that decoding a batch dropped nothing that matters: no repeated key, and no member that could hold a call.

JSON of which nothing was dropped has as many colons when it is encoded again, and if it is compact it is as long,
which is quicker to see. An explicit null is dropped too, since it means the same as an absent member, and most clients
write some. So a line that lost something is decoded once more, into types that keep each member as it was sent.
"""

import re
from typing import Any

from msgspec import UNSET, DecodeError, Raw, Struct, defstruct
from msgspec.json import Encoder, decode

from attestd.wire.messages import BatchParams
from attestd.wire.repeats import has_colons
from attestd.wire.trace import ABSENT, Step, Trace, Turn


def _verbatim(kind: type[Struct], **nested: str) -> Any:
    """`nested` gives the types of the members that are looked into."""
    types = {name: f"{inner} | None" for name, inner in nested.items()}
    fields = [(name, types.get(name, Raw), UNSET) for name in kind.__struct_fields__]
    return defstruct(kind.__name__, fields, module=__name__, forbid_unknown_fields=True, gc=False)


_Object = dict[str, Raw]
_Step = _verbatim(Step, sub_trace="_Trace", error="_Object")
_Turn = _verbatim(Turn)
_Trace = _verbatim(Trace, steps="list[_Step]", turns="list[_Turn]", handoffs="list[_Object]", metadata="_Object")
_Params = _verbatim(BatchParams, trace="_Trace")


class _Request(Struct, omit_defaults=True, gc=False):
    jsonrpc: Raw
    method: Raw
    params: _Params  # type: ignore[valid-type]
    id: Raw = ABSENT


_is_spaced = re.compile(rb'\s*\{\s*"\w+"\s*:\s').match
_is_blank = re.compile(rb"\s*").fullmatch
_encode_into = Encoder().encode_into
_scratch = bytearray()


def was_kept_whole(line: bytes | memoryview, decoded: Struct) -> bool:
    """`decoded` is the `evaluate_batch` request that the line holds. False only means that it needs a closer look."""
    try:
        return _is_all_of(line, decoded) or _is_all_of(line, decode(line, type=_Request))
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return False


def _is_all_of(line: bytes | memoryview, decoded: Struct) -> bool:
    _encode_into(decoded, _scratch)
    if _is_spaced(line):
        return has_colons(bytes(line), _scratch.count(b":"))
    return len(line) >= len(_scratch) and _is_blank(line, len(_scratch)) is not None
