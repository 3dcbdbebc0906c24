"""Layer 1: a target against a JSON Schema."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator

from attestd.checks.base import Finding, no_evidence
from attestd.checks.json_schema import JsonSchema, Undecidable
from attestd.checks.targeted import TargetedCheck
from attestd.checks.targets import Value
from attestd.checks.validators import Validated
from attestd.wire.display import clip, key_path
from attestd.wire.values import encode

_EXPECTED = "valid against the schema"
_FIX = "Fix the value where the agent builds it, or loosen this rule of the schema."


class SchemaCheck(TargetedCheck, Validated):
    """The target is valid against a JSON Schema.

    The draft is 2020-12 unless `$schema` names another. Under 2020-12, `format` is not checked. A target that held NaN
    or an infinity fails, and arguments that start as JSON but do not parse never pass.

    JSON Schema ignores what it does not know, so a typo could pass everything. These are therefore a `spec_error`: a
    key within two edits of a keyword (`requried`), a schema that has members but no keyword (`{"zip": {...}}` without
    `properties`), and a keyword that is newer than the draft in `$schema`. Keys that start with `x-` are yours to use.
    A `$ref` never reads a file or the network, and one that leads straight back to itself is a `spec_error` too.

    A pattern with a lookaround or a backreference can be very slow, so it runs only on strings of at most 2,048
    characters (for `patternProperties`, all keys together). A longer string is a `hard_fail` that says so.
    """

    can_be_soft: ClassVar[bool] = False
    reads_every_step: ClassVar[bool] = True
    reads_null: ClassVar[bool] = True

    json_schema: Annotated[
        JsonSchema, PlainValidator(JsonSchema, json_schema_input_type=dict[str, Any] | bool), Field(alias="schema")
    ]
    """The JSON Schema."""

    def inspect(self, found: Value) -> Finding:
        if found.holds_non_finite:
            hint = "Find the division by zero or the missing number where the agent builds this value."
            explanation = f"{found.path} holds NaN or an infinity, which no JSON Schema allows"
            return Finding("hard_fail", explanation, _EXPECTED, clip(found.opening()), found.path, hint)
        try:
            violation = self.json_schema.violation(found.value)
        except Undecidable as error:
            hint = "Rewrite the pattern without lookarounds or backreferences; then it runs on text of any length."
            explanation = f"{found.path} cannot be validated: {error}"
            return Finding("hard_fail", explanation, _EXPECTED, found.excerpt, found.path, hint)
        if violation is None and _is_broken_json(found):
            hint = "Read the call: the model wrote broken JSON, or the log cut it short."
            return no_evidence(f"{found.path} could not be parsed, so its members are not known", hint, found.path)
        if violation is None and self.validator and (verdict := self.verdict_on(found.value, found.path)):
            if isinstance(verdict, Finding):
                return verdict
            explanation = f"{found.path} breaks the schema: {clip(verdict)}"
            return Finding("miss", explanation, _EXPECTED, clip(found.opening()), found.path, _FIX)
        if violation is None:
            return Finding("pass", _EXPECTED, _EXPECTED, "valid", found.path)
        path = key_path([found.path, *violation.keys])
        return Finding(
            "miss",
            f"{path} breaks the schema: {clip(violation.message)}",
            clip(violation.rule),
            clip(encode(violation.instance).decode()),
            path,
            _FIX,
        )


def _is_broken_json(found: Value) -> bool:
    """Arguments that a reader kept as text. A tool that takes plain text has those too, but they open no object."""
    args = found.value
    return type(args) is dict and len(args) == 1 and str(args.get("raw_arguments")).lstrip().startswith("{")
