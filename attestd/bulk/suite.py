"""A suite: the assertions that every run is checked against."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from attestd import core
from attestd.documents import read_document
from attestd.engine import WARM_UP
from attestd.patterns import Regex
from attestd.validation_messages import validation_messages
from attestd.wire.display import key_path
from attestd.wire.limits import MAX_ASSERTION_ID_BYTES, MAX_ASSERTIONS
from attestd.wire.messages import Assertion
from attestd.worker.job import Job
from attestd.worker.launch import Forker
from attestd.worker.process import Worker
from attestd.worker.steps import guard

_KEYS = ("assertions", "error_pattern", "name", "description", "id", "type", "spec")
# Twice what one spec may take to compile, in processor time.
_COMPILING_S = 30

# Starts the worker that compiles the suite, and then those that check the runs.
LAUNCHER = Forker(WARM_UP)


class Suite(Struct):
    assertions: list[Assertion] = []
    # A transcript's tool result that matches this marks its call as failed.
    error_pattern: str | None = None


class SuiteMistake(ValueError):
    def __init__(self, keys: Sequence[str | int], message: str) -> None:
        super().__init__(f"{key_path(keys)}: {message}")
        self.keys = keys
        self.message = message


class _Described(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    description: str | None = None


class _Entry(_Described):
    id: str | None = Field(None, validation_alias=AliasChoices("id", "assertion_id"), min_length=1)
    type: str
    spec: dict[str, Any]


class _SuiteFile(_Described):
    name: str | None = None
    error_pattern: str | None = None
    assertions: list[_Entry] = Field([], max_length=MAX_ASSERTIONS)


def read_suite(path: Path) -> Suite:
    """Raises FileProblem, with the line, for anything that would make a check meaningless."""
    document = read_document(path)
    try:
        suite = suite_from({"assertions": document.value} if isinstance(document.value, list) else document.value or {})
        with closing(Worker(LAUNCHER)) as worker:
            problems = worker.run(Job(_problems, (suite.assertions,), _COMPILING_S, steps_share_time=False))
        for position, assertion in enumerate(suite.assertions):
            if problem := problems[assertion.assertion_id]:
                raise SuiteMistake(["assertions", position, "spec"], problem)
        if not (suite.assertions or suite.error_pattern):
            raise SuiteMistake(["assertions"], "the suite has none")
    except SuiteMistake as mistake:
        raise document.problem(mistake.keys[isinstance(document.value, list) :], mistake.message) from None
    return suite


def _problems(assertions: list[Assertion]) -> dict[str, str]:
    return {assertion.assertion_id: compiled.problem for assertion, compiled in core.compile(assertions, guard)}


def suite_from(value: object, id_prefix: str = "") -> Suite:
    try:
        written = _SuiteFile.model_validate(value)
    except ValidationError as error:
        raise SuiteMistake(*validation_messages(error, _KEYS)[0]) from None
    try:
        Regex(written.error_pattern or "")
    except ValueError as error:
        raise SuiteMistake(["error_pattern"], str(error)) from None
    assertions: dict[str, Assertion] = {}
    for position, entry in enumerate(written.assertions):
        name = entry.id or f"{id_prefix}{entry.spec.get('check') or entry.type}-{position + 1}"
        if name in assertions:
            raise SuiteMistake(["assertions", position, "id"], f"{name!r} is used twice")
        if len(name.encode(errors="replace")) > MAX_ASSERTION_ID_BYTES or not name.isprintable():
            raise SuiteMistake(
                ["assertions", position, "id"], f"must be at most {MAX_ASSERTION_ID_BYTES} printable bytes"
            )
        try:
            # The standard encoder keeps NaN as it is, so that the spec is refused rather than changed.
            assertions[name] = Assertion(name, entry.type, Raw(json.dumps(entry.spec).encode()))
        except TypeError as error:
            raise SuiteMistake(["assertions", position, "spec"], str(error)) from None
    return Suite(list(assertions.values()), written.error_pattern)
