"""What a check is, what it finds, and the field types that specs share."""

import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

from msgspec import Struct
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, PlainValidator, WithJsonSchema
from pydantic_core import core_schema

from attestd.once import once
from attestd.wire import values

if TYPE_CHECKING:
    from attestd.checks.view import TraceView

T = TypeVar("T")

_TEXT = core_schema.str_schema(min_length=1, strict=True)

# `miss` is a failure that `soft` can soften; `hard_fail` is one that it cannot.
Verdict = Literal["pass", "miss", "hard_fail", "missing_evidence"]


class Finding(Struct, gc=False):
    verdict: Verdict
    explanation: str
    expected: str | None = None
    actual: str | None = None
    path: str | None = None
    hint: str | None = None
    # Only where a miss earns part of the score.
    score: float = 0.0


def no_evidence(explanation: str, hint: str, path: str | None = None) -> Finding:
    return Finding("missing_evidence", explanation, path=path, hint=hint)


class Strict(BaseModel):
    """A spec, or a part of one. A typo must not weaken a check, so unknown keys are errors."""

    # Deferred: a process pays only for the specs that it meets.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True, ignored_types=(once,))


class Spec(Strict):
    # Whether a key of the type's other checks is a mistake, and not just unused.
    refuses_foreign_keys: ClassVar[bool] = False

    soft: bool = False


class Check(Spec):
    """A spec that can be decided from the trace alone."""

    can_be_soft: ClassVar[bool] = True
    # What each part of the spec counts for. More for a check that walks whole payloads, which is slow in Python.
    effort: ClassVar[int] = 1

    def weigh(self, parts: int) -> int:
        """What the spec's parts count for in all."""
        return parts * self.effort

    def work(self, view: "TraceView", parts: int) -> int:
        """At worst each part meets each byte that the check reads."""
        return parts * view.size

    def may_stall(self) -> bool:
        """Whether it can take a second or two however little it reads."""
        return False

    def evaluate(self, view: "TraceView") -> Finding:
        raise NotImplementedError

    def evaluator(self) -> Callable[["TraceView"], Finding]:
        """What the engine calls. A check with work to do before it meets a trace defines this instead."""
        return self.evaluate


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
