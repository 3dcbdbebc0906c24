"""jsonschema-rs, fenced in: it reads no file or network, and a pattern that backtracks runs only on short text."""

import re
from typing import Any, NoReturn

import jsonschema_rs

from attestd.checks.schema_faults import Explainer, Keyword, Violation
from attestd.checks.schema_keywords import refuse_ignored_keywords
from attestd.checks.schema_shape import objects
from attestd.once import once
from attestd.wire.display import clip
from attestd.wire.limits import MAX_BACKTRACKING_CHARACTERS
from attestd.wire.values import encode

_HAS_REFERENCE = re.compile(rb'"\$(?:ref|dynamicRef|recursiveRef)"').search
_LINEAR = jsonschema_rs.RegexOptions()
_BACKTRACKING = jsonschema_rs.FancyRegexOptions()


class Undecidable(Exception):
    """A pattern could not be run to its end, so neither verdict has evidence."""


class JsonSchema:
    def __init__(self, schema: object) -> None:
        if not isinstance(schema, dict | bool):
            raise ValueError("must be a JSON Schema: an object, true or false")
        self._schema = _with_full_draft_url(schema)
        refuse_ignored_keywords(self._schema)
        self._options: dict[str, Any] = {"retriever": _refuse_to_fetch, "pattern_options": _LINEAR, "keywords": {}}
        self._backtracks = False
        self._backtracks_on_keys = False
        self._undecidable: str | None = None
        try:
            self._validator = self._compile()
        except ValueError:
            self._allow_backtracking()
            self._validator = self._compile()
        if _HAS_REFERENCE(encode(schema)):
            from attestd.checks.schema_references import refuse_endless_references

            refuse_endless_references(self._schema)

    def violation(self, instance: Any) -> Violation | None:
        if self._backtracks:
            self._start_backtracking(instance)
        violation = None if self._validator.is_valid(instance) else self._explainer.explain(instance)
        if self._undecidable:
            raise Undecidable(self._undecidable)
        return violation

    def _compile(self) -> Any:
        try:
            return jsonschema_rs.validator_for(self._schema, **self._options)
        except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"not a usable JSON Schema: {clip(error.message)}") from None

    @once
    def _explainer(self) -> Explainer:
        return Explainer(self._schema, self._validator, self._options)

    def _allow_backtracking(self) -> None:
        self._backtracks = True
        self._options |= {"pattern_options": _BACKTRACKING, "keywords": {"pattern": self._pattern_keyword}}
        self._backtracks_on_keys = any(
            _linear_validator(pattern) is None
            for _, node in objects(self._schema)
            if isinstance(node.get("patternProperties"), dict)
            for pattern in node["patternProperties"]
        )

    def _start_backtracking(self, instance: Any) -> None:
        self._undecidable = None
        if self._backtracks_on_keys:
            # The library runs patternProperties itself, so all the keys together get one string's allowance.
            keys = sum(len(key) for _, node in objects(instance) for key in node)
            if keys > MAX_BACKTRACKING_CHARACTERS:
                raise Undecidable(_too_long("patternProperties", keys))

    def _pattern_keyword(self, _parent: Any, pattern: str, _path: Any) -> Keyword:
        complaint = f"the value does not match /{pattern}/"
        if linear := _linear_validator(pattern):
            return Keyword(linear.is_valid, complaint)
        validator = jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=_BACKTRACKING)
        return Keyword(lambda value: self._backtrack(validator, pattern, value), complaint)

    def _backtrack(self, validator: Any, pattern: str, value: Any) -> bool:
        if not isinstance(value, str) or self._undecidable:
            return True
        name = f"the pattern /{clip(pattern, 100)}/"
        if len(value) > MAX_BACKTRACKING_CHARACTERS:
            self._undecidable = _too_long(name, len(value))
        elif error := next(validator.iter_errors(value), None):
            if not isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
                self._undecidable = f"{name} backtracks too much on this text"
            return False
        return True


def _too_long(name: str, length: int) -> str:
    return f"{name} backtracks, so it runs on at most {MAX_BACKTRACKING_CHARACTERS} characters, and here are {length}"


def _linear_validator(pattern: str) -> Any:
    try:
        return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=_LINEAR)
    except jsonschema_rs.ValidationError:
        return None


def _with_full_draft_url(schema: dict[str, Any] | bool) -> dict[str, Any] | bool:
    """Published examples leave the final /schema off the draft's address."""
    if isinstance(schema, dict) and isinstance(draft := schema.get("$schema"), str):
        draft = draft.rstrip("#/")
        if "://json-schema.org/draft" in draft and not draft.endswith("/schema"):
            return {**schema, "$schema": f"{draft}/schema"}
    return schema


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise LookupError("$ref never reads a file or the network; put the schema under $defs")
