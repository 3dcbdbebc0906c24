"""jsonschema-rs, fenced in: it reads no file or network, and no schema can hold it for long."""

import time
from collections.abc import Callable
from typing import Any, NoReturn

import jsonschema_rs
from msgspec import Struct

from attestd.checks.schema_shape import STEEP_PARTS, UNBOUNDED_PARTS, UNIONS, least_parts, objects, refuse_endless_refs
from attestd.once import once
from attestd.wire.display import clip
from attestd.wire.limits import MAX_BACKTRACKING_CHARACTERS, MAX_BACKTRACKING_SECONDS
from attestd.wire.values import encode, identity

_LINEAR = jsonschema_rs.RegexOptions()
_BACKTRACKING = jsonschema_rs.FancyRegexOptions()


class Undecidable(Exception):
    """A pattern could not be run to its end, so neither verdict has evidence."""


class Violation(Struct):
    keys: list[str | int]
    instance: Any
    message: str
    rule: str


class _Keyword:
    """A keyword of ours, in the form that the library wants."""

    def __init__(self, holds: Callable[[Any], bool], complaint: str) -> None:
        self._holds = holds
        self._complaint = complaint

    def validate(self, instance: Any) -> None:
        if not self._holds(instance):
            raise ValueError(self._complaint)


class JsonSchema:
    def __init__(self, schema: object) -> None:
        if not isinstance(schema, dict | bool):
            raise ValueError("must be a JSON Schema: an object, true or false")
        self._text = encode(schema)
        if b'"$ref"' in self._text:
            refuse_endless_refs(schema)
        self._schema = _with_full_draft_url(schema)
        self._options: dict[str, Any] = {"retriever": _refuse_to_fetch, "pattern_options": _LINEAR}
        self._keywords: dict[str, Any] = {}
        self._backtracks_on_keys = False
        self._deadline = 0.0
        self._undecidable: str | None = None
        try:
            self._validator = self._compile()
        except ValueError:
            self._allow_backtracking()
            self._validator = self._compile()

    @property
    def backtracks(self) -> bool:
        return bool(self._keywords)

    @property
    def least_parts(self) -> int:
        if self._backtracks_on_keys:
            return UNBOUNDED_PARTS
        return max(STEEP_PARTS * self.backtracks, least_parts(self._schema, self._text))

    def violation(self, instance: Any) -> Violation | None:
        if self._keywords:
            self._start_backtracking(instance)
        violation = None if self._validator.is_valid(instance) else self._explain(instance)
        if self._undecidable:
            raise Undecidable(self._undecidable)
        return violation

    def _compile(self, **keywords: Any) -> Any:
        try:
            return jsonschema_rs.validator_for(self._schema, keywords=self._keywords | keywords, **self._options)
        except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"not a usable JSON Schema: {clip(error.message)}") from None

    def _explain(self, instance: Any) -> Violation:
        try:
            self._explainer.validate(instance)
        except jsonschema_rs.ValidationError as error:
            quoted = encode(error.instance).decode()
            message = error.message.replace(quoted, "the value", 1) if len(quoted) > 80 else error.message
            rule = "schema/" + "/".join(map(str, error.schema_path))
            return Violation(list(error.instance_path), error.instance, message, rule + self._quote(error.schema_path))
        return Violation([], instance, "the value is not valid", "schema")

    def _quote(self, keys: list[Any]) -> str:
        rule: Any = self._schema
        try:
            for key in keys:
                rule = rule[key]
        except (LookupError, TypeError):  # the path led through a $ref
            return ""
        return f": {encode(rule).decode()}"

    @once
    def _explainer(self) -> Any:
        """The library explains every fault in every branch of a union, which through $refs takes exponential time."""
        if b'Of"' not in self._text:
            return self._validator
        # The library hands the branches back with their keys in an order of its own.
        pointers = {
            identity(node[name]): f"#{pointer}/{name}"
            for pointer, node in objects(self._schema)
            for name in UNIONS
            if isinstance(node.get(name), list)
        }

        def union(enough: Callable[[int], bool], complaint: str) -> Callable[..., _Keyword]:
            def keyword(_parent: Any, branches: list[Any], _path: Any) -> _Keyword:
                base = pointers.get(identity(branches))
                return _Keyword(lambda value: not base or enough(self._matching(base, len(branches), value)), complaint)

            return keyword

        return self._compile(
            anyOf=union(lambda count: count >= 1, "the value fits none of the anyOf alternatives"),
            oneOf=union(lambda count: count == 1, "the value does not fit exactly one of the oneOf alternatives"),
        )

    @once
    def _subschemas(self) -> Any:
        return jsonschema_rs.validator_map_for(self._schema, keywords=self._keywords, **self._options)

    def _matching(self, union_pointer: str, branches: int, value: Any) -> int:
        return sum(self._subschemas[f"{union_pointer}/{index}"].is_valid(value) for index in range(branches))

    def _allow_backtracking(self) -> None:
        self._options["pattern_options"] = _BACKTRACKING
        self._keywords["pattern"] = self._pattern_keyword
        self._backtracks_on_keys = any(
            _linear_validator(pattern) is None
            for _, node in objects(self._schema)
            if isinstance(node.get("patternProperties"), dict)
            for pattern in node["patternProperties"]
        )

    def _start_backtracking(self, instance: Any) -> None:
        self._deadline = time.monotonic() + MAX_BACKTRACKING_SECONDS
        self._undecidable = None
        if self._backtracks_on_keys:
            # The library runs patternProperties itself, so all the keys together get one string's allowance.
            keys = sum(len(key) for _, node in objects(instance) for key in node)
            if keys > MAX_BACKTRACKING_CHARACTERS:
                raise Undecidable(_too_long("patternProperties", keys))

    def _pattern_keyword(self, _parent: Any, pattern: str, _path: Any) -> _Keyword:
        complaint = f"the value does not match /{pattern}/"
        if linear := _linear_validator(pattern):
            return _Keyword(linear.is_valid, complaint)
        validator = jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=_BACKTRACKING)
        return _Keyword(lambda value: self._backtrack(validator, pattern, value), complaint)

    def _backtrack(self, validator: Any, pattern: str, value: Any) -> bool:
        if not isinstance(value, str) or self._undecidable:
            return True
        name = f"the pattern /{clip(pattern, 100)}/"
        if len(value) > MAX_BACKTRACKING_CHARACTERS:
            self._undecidable = _too_long(name, len(value))
        elif time.monotonic() > self._deadline:
            self._undecidable = f"{name} backtracks, and ran for over {MAX_BACKTRACKING_SECONDS} s in all"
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
