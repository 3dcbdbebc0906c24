"""Every kind of item, block and step that the installed SDKs declare is read, and none is refused."""

import enum
import types
import typing
from collections.abc import Iterable, Mapping

import pydantic
import pytest
from anthropic.types import ContentBlock
from anthropic.types.beta import BetaContentBlock
from google.genai import interactions
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseInputItem, ResponseItem, ResponseOutputItem

from attest import Trace

UNIONS = {
    "item": ResponseInputItem | ResponseOutputItem | ResponseItem,
    "block": ContentBlock | BetaContentBlock,
    "step": interactions.Step,
    "message": ChatCompletionMessage,
}
# Alone, these do leave the record incomplete.
EXPECTED_GAPS = ("which is not in the messages", "item_reference", "summary of messages", "cut off")


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        return [annotation] * (not annotation.__name__.startswith("Unknown"))
    inner = [annotation.__value__] if hasattr(annotation, "__value__") else typing.get_args(annotation)
    return list(dict.fromkeys(model for each in inner for model in models_in(each)))


def example(annotation, full, depth=0):
    """A value of the type. A `full` one has its optional members too."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if hasattr(annotation, "__value__"):
        return example(annotation.__value__, full, depth)
    if origin is typing.Literal:
        return arguments[0]
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return example(arguments[0], full, depth)
    kind = origin or annotation
    if not isinstance(kind, type):
        return {"a": 1}
    if issubclass(kind, pydantic.BaseModel):
        return {
            field.alias or name: example(field.annotation, full, depth + 1)
            for name, field in kind.model_fields.items()
            if field.is_required() or (full and depth < 3) or (name == "type" and depth == 0)
        }
    if issubclass(kind, enum.Enum):
        return next(iter(kind)).value
    for base, value in {str: "x", bytes: "x", bool: False, int: 1, float: 1.5, Mapping: {"a": 1}}.items():
        if issubclass(kind, base):
            return value
    return [example(arguments[0], full, depth)] if issubclass(kind, Iterable) else {"a": 1}


@pytest.mark.parametrize("place", UNIONS)
@pytest.mark.parametrize("full", [False, True])
def test_every_member_of_a_union_is_read(place, full):
    models = models_in(UNIONS[place])
    assert models
    for model in models:
        value = example(model, full)
        trace = Trace.from_messages([{"role": "assistant", "content": [value]} if place == "block" else value])
        causes = [gap.cause for gap in (trace.metadata and trace.metadata.recording_gaps) or ()]
        assert [cause for cause in causes if not any(each in cause for each in EXPECTED_GAPS)] == [], value
        if str(value.get("type")).endswith(("_call", "_use")):
            [call] = [step for step in trace.steps if step.type == "tool_call"]
            given = value.keys() & {"arguments", "input", "action", "operation", "code", "queries"}
            assert call.args is not None or not given, value
