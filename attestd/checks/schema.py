"""Layer 1: a target against a JSON Schema."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator

from attestd.checks.base import Finding
from attestd.checks.json_schema import JsonSchema, Undecidable
from attestd.checks.schema_work import COUNTED_DEPTH
from attestd.checks.targeted import TargetedCheck
from attestd.checks.targets import Value
from attestd.checks.view import TraceView
from attestd.wire.display import clip, key_path
from attestd.wire.limits import MAX_LIGHT_SPEC_PARTS, MAX_WORK_IN_PLACE
from attestd.wire.values import encode, nesting

_EXPECTED = "valid against the schema"


class SchemaCheck(TargetedCheck):
    can_be_soft: ClassVar[bool] = False
    reads_every_step: ClassVar[bool] = True
    reads_null: ClassVar[bool] = True

    json_schema: Annotated[
        JsonSchema, PlainValidator(JsonSchema, json_schema_input_type=dict[str, Any] | bool), Field(alias="schema")
    ]

    def weigh(self, parts: int) -> int:
        is_recursive = self.json_schema.work.grows_with_depth
        return max(parts, self.json_schema.least_parts, (MAX_LIGHT_SPEC_PARTS + 1) * is_recursive)

    def work(self, view: TraceView, parts: int) -> int:
        work = super().work(view, parts)
        if work > MAX_WORK_IN_PLACE or not self.json_schema.work.grows_with_depth:
            return work
        depth = nesting(b"".join(view.payloads_of(self.target)), COUNTED_DEPTH)
        return super().work(view, max(parts, self.json_schema.work.parts_at(depth)))

    def may_stall(self) -> bool:
        return self.json_schema.backtracks

    def inspector(self) -> Callable[[Value], Finding]:
        return partial(_inspect, self.json_schema)


def _inspect(schema: JsonSchema, found: Value) -> Finding:
    try:
        violation = schema.violation(found.value)
    except Undecidable as error:
        hint = "Rewrite the pattern without lookarounds or backreferences; then it runs on text of any length."
        explanation = f"{found.path} cannot be validated: {error}"
        return Finding("hard_fail", explanation, _EXPECTED, found.excerpt, found.path, hint)
    if violation is None:
        return Finding("pass", _EXPECTED, _EXPECTED, "valid", found.path)
    path = key_path([found.path, *violation.keys])
    return Finding(
        "hard_fail",
        f"{path} breaks the schema: {clip(violation.message)}",
        clip(violation.rule),
        clip(encode(violation.instance).decode()),
        path,
        "Fix the value where the agent builds it, or loosen this rule of the schema.",
    )
