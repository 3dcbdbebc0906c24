"""What a check finds, what a spec is, and the field types that specs share."""

import operator
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Struct
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, PlainValidator, WithJsonSchema
from pydantic_core import core_schema

from attestd.once import once
from attestd.wire import values
from attestd.wire.display import listing
from attestd.wire.rows import CallPair

T = TypeVar("T")

_TEXT = core_schema.str_schema(min_length=1, strict=True)

# `miss` is a failure that `soft` can soften; `hard_fail` is one that it cannot.
Verdict = Literal["pass", "miss", "hard_fail", "missing_evidence", "spec_error"]


class Finding(Struct, gc=False):
    verdict: Verdict
    explanation: str
    expected: str | None = None
    actual: str | None = None
    path: str | None = None
    hint: str | None = None
    # Only where a miss earns part of the score.
    score: float = 0.0
    # True if more calls could not change the verdict, so that it stands on an incomplete record too.
    final: bool = False
    # It passed, or missed, only because the run had nothing for the rule to judge.
    vacuous: bool = False
    # The offending steps after the one at `path`.
    other_paths: list[str] | None = None
    call_pairs: list[CallPair] | None = None


def never_fired(cause: str) -> Finding:
    return Finding("pass", f"{cause}, so the rule never fired", vacuous=True)


def not_called(*tools: str) -> Finding:
    return never_fired(f"there was no call to {listing(tools, ' or ')}" if tools else "no tool was called")


def no_evidence(explanation: str, hint: str, path: str | None = None) -> Finding:
    return Finding("missing_evidence", explanation, path=path, hint=hint)


def not_recorded(path: str) -> Finding:
    return no_evidence(f"{path} was not recorded", "Record this value in the trace; null proves nothing.", path)


class Strict(BaseModel):
    """A spec, or a part of one. A typo must not weaken a check, so unknown keys are errors."""

    # Deferred: a process pays only for the specs that it meets.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True, ignored_types=(once,))


class Spec(Strict):
    soft: bool = False
    """A miss is a `soft_fail`, which only warns. `schema`, `effect`, `plugin` and `forbidden` ignore this."""


def _number(value: object) -> values.Number:
    if not values.is_number(value):
        raise ValueError("must be a number")
    return values.exact(value)


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def from_text(parse: Callable[[str], T]) -> GetPydanticSchema:
    """For a field that is written as a string and kept parsed."""
    return GetPydanticSchema(lambda *_: core_schema.no_info_after_validator_function(parse, _TEXT))


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], Field(min_length=1)]
Pair = Annotated[list[Name], Field(min_length=2, max_length=2)]
# A field of these types names tools, so it is matched with each spelling of an MCP tool, and checked for typos.
NAMES_A_TOOL = object()
Tool = Annotated[Name, NAMES_A_TOOL]
Tools = Annotated[list[Tool], Field(min_length=1)]
ToolPair = Annotated[list[Tool], Field(min_length=2, max_length=2)]
Number = Annotated[values.Number, PlainValidator(_number), WithJsonSchema({"type": "number"})]
Whole = BeforeValidator(_whole)
Count = Annotated[int, Field(ge=0), Whole]
Positive = Annotated[int, Field(ge=1), Whole]

Comparison = Literal["lt", "lte", "gt", "gte", "eq"]
COMPARE: Mapping[str, Callable[[Any, Any], bool]] = {
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "eq": operator.eq,
}
SYMBOLS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "eq": "="}
