"""Targets: the part of a trace that a schema, content, embedding or judge check reads."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Struct
from pydantic import ValidationInfo, field_validator

from attestd.checks.base import Finding, Name, Spec, from_text, not_recorded
from attestd.checks.paths import opened
from attestd.checks.text import fold, fold_utf8
from attestd.once import once
from attestd.wire.display import clip, did_you_mean, listing
from attestd.wire.embedded import embedded_json
from attestd.wire.limits import MAX_QUOTE_BYTES
from attestd.wire.values import FLOATS, as_text, encode, payload, scalars

_SYNTAX = re.compile(r"(?:output|steps\[\?name=='([^']+)'\]\.(args|result))((?:\.[^.\[\]]+)*)").fullmatch
_NEEDS_ESCAPES = re.compile(r'["\\\x00-\x1f]').search
# How NaN and the infinities stand in a payload. Inside a string, its quotes would be escaped.
_NON_FINITE = b'{"$nonfinite":'
CONVERSATION = "conversation"
_MAX_TARGET_CHARACTERS = 4096
# What a passing row quotes of its target. A failing row quotes more.
_EXCERPT_BYTES = 60


class Target(Struct, frozen=True, gc=False):
    source: str
    # None for the trace's output and for the conversation.
    step_name: str | None
    member: str
    keys: tuple[str, ...]


@lru_cache(maxsize=256)
def parse_target(source: str) -> Target:
    if source == CONVERSATION:
        return Target(source, None, CONVERSATION, ())
    if len(source) > _MAX_TARGET_CHARACTERS or not (parts := _SYNTAX(source)):
        raise ValueError(
            f"{clip(source, 100)!r} is not conversation, output[.key]*, steps[?name=='NAME'].args[.key]* "
            "or steps[?name=='NAME'].result[.key]*"
        )
    return Target(source, parts[1], parts[2] or "output", tuple(parts[3].split(".")[1:]))


class TargetedSpec(Spec):
    target: Annotated[Target, from_text(parse_target)]
    """The value to read, such as `output.message` or `steps[?name=='search'].result`."""
    if_present: bool = False
    """Pass when no step has the target's name. Use it for a rule about a tool that need not be called."""
    agent: Name | None = None
    """Read only this agent's own steps, for a step target or `conversation`."""

    @field_validator("agent")
    @classmethod
    def _needs_steps(cls, agent: str | None, spec: ValidationInfo) -> str | None:
        if "target" in spec.data and spec.data["target"].member == "output":
            raise ValueError("applies only to a step or conversation target; see the check agent_output_contains")
        return agent

    @field_validator("if_present")
    @classmethod
    def _needs_a_step(cls, if_present: bool, spec: ValidationInfo) -> bool:
        if if_present and "target" in spec.data and spec.data["target"].step_name is None:
            raise ValueError("applies only to a steps[?name=='NAME'] target")
        return if_present


class Value:
    """What was found at a target. Its text forms are worked out once, for all the checks of a batch."""

    # On an incomplete record: the value may lack calls or words, and an unseen step may have come before this one.
    may_grow = False
    may_not_be_first = False

    def __init__(self, value: Any, path: str) -> None:
        self.value = value
        self.path = path
        # Null, or the `{"message": null}` that stands for an output nobody recorded.
        self.unrecorded = value is None or (path == "output" and is_blank_output(value))

    @once
    def text(self) -> str:
        return as_text(self.value)

    @once
    def utf8(self) -> bytes:
        # Not through `text`, which one emoji makes four times the size.
        return self.value.encode() if type(self.value) is str else encode(self.value)

    def strings(self) -> Iterator[str]:
        """The strings inside an object or a list, keys included."""
        inside = scalars(self.value, keys=True) if isinstance(self.value, dict | list) else ()
        return (part for part in inside if isinstance(part, str))

    def escaped_strings(self) -> Iterator[str]:
        """The strings that the text does not show as they are, those of JSON inside a string included."""
        for part in [self.value] if type(self.value) is str else filter(_NEEDS_ESCAPES, self.strings()):
            if part is not self.value:
                yield part
            if "\\" in part and (data := embedded_json(part)) is not None:
                yield from Value(payload(data), self.path).strings()

    def find(self, needle: bytes, folded: bool) -> int:
        return (self.folded if folded else self.written).find(needle)

    @once
    def written(self) -> bytes:
        return self._with_strings(self.utf8, str.encode)

    @once
    def folded(self) -> bytes:
        return self._with_strings(fold_utf8(self.utf8), fold)

    def _with_strings(self, text: bytes, form: Callable[[str], bytes]) -> bytes:
        """The text, followed by each string inside the value that JSON writes with escapes."""
        if text.find(b"\\") < 0:
            return text
        # This byte is in no UTF-8, so no term is found across it.
        return b"\xff".join([text, *map(form, self.escaped_strings())])

    @once
    def holds_non_finite(self) -> bool:
        return isinstance(self.value, dict | list) and self.utf8.find(_NON_FINITE) >= 0

    @once
    def excerpt(self) -> str:
        return clip(self.value if type(self.value) is str else self.opening(), _EXCERPT_BYTES)

    def opening(self) -> str:
        """More of the text than any row quotes."""
        return self.utf8[: 2 * MAX_QUOTE_BYTES].decode(errors="ignore")


def is_blank_output(output: dict[str, Any]) -> bool:
    return output.get("message", "") is None and not any(output.values())


def descend(value: Any, path: str, target: Target) -> Value | Finding:
    """Follows the target's keys from the payload at `path`."""
    for key in target.keys:
        if target.member == "result":
            value = opened(value, key, FLOATS)
        if value is None:
            return not_recorded(path)
        if not isinstance(value, dict):
            return unresolved(f"{path} is not an object, so it has no key '{key}'", path, clip(as_text(value)))
        if key not in value:
            problem = f"{path} has no key '{key}'{did_you_mean(key, list(value)[:200])}"
            return unresolved(problem, path, f"keys: {listing(list(value)) or 'none'}")
        value, path = value[key], f"{path}.{key}"
    return Value(value, path)


def unresolved(problem: str, path: str, actual: str) -> Finding:
    hint = "The agent did not produce this value. If it should not have, correct the target."
    return Finding("hard_fail", f"target resolution failed: {problem}", "the target exists", actual, path, hint)
