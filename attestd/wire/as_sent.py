"""Shows that decoding a batch dropped nothing that matters: no repeated key, and no member that could hold a call.

JSON of which nothing was dropped has as many colons when it is encoded again, and if it is compact it is as long,
which is quicker to see. Two things get in the way. An explicit null is dropped too, and most clients write some. And
encoding can add something, which could make up for what was lost. Such a line is decoded once more, into types that
keep each member as it was sent.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, DecodeError, Raw, Struct, defstruct
from msgspec.json import Encoder, decode

from attestd.wire.messages import BatchParams, BatchRequest
from attestd.wire.repeats import has_colons
from attestd.wire.trace import Step, Trace, Turn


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
_Request = _verbatim(BatchRequest, params="_Params")

_SHORTEST_MEMBER = len(b'"":0,')
# A member that is zero by default, and the zeros that a number may have been sent without: 1e3, 1e-5, or 5 for 5.0.
_additions = re.compile(rb'"\w+":0(?:\.0)?[,}]|0{0,20}\.0(?!\d)|(?<=\.0)0+').findall
_is_spaced = re.compile(rb'\s*\{\s*"\w+"\s*:\s').match
_encoder = Encoder()
_scratch = bytearray()


def was_kept_whole(line: bytes | memoryview, request: BatchRequest) -> bool:
    """False only means that the line needs a closer look."""
    try:
        if _is_all_of(line, request) and _most_added(request) < _SHORTEST_MEMBER:
            return True
        return _is_all_of(line, decode(line, type=_Request))
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return False


def _is_all_of(line: bytes | memoryview, decoded: Struct) -> bool:
    _encoder.encode_into(decoded, _scratch)
    if _is_spaced(line):
        return has_colons(bytes(line), _scratch.count(b":"))
    return len(_scratch) == len(line) - (line[-1] in b"\r\n") - (line[-2] in b"\r\n")


def _most_added(request: BatchRequest) -> int:
    """How many bytes encoding may have added. Only floats and a charge's usage can gain any."""
    params = request.params
    figures = [str(request.id), params.budget, params.test, params.answers, *_figures_of(params.trace)]
    return len(b"".join(_additions(_encoder.encode(figures))))


def _figures_of(trace: Trace) -> Iterator[object]:
    yield trace.metadata
    for step in trace.steps or ():
        if type(step.started_at_ms) is float or type(step.ended_at_ms) is float:
            yield step.started_at_ms, step.ended_at_ms
        if step.sub_trace is not None:
            yield from _figures_of(step.sub_trace)
