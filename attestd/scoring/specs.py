"""The specs of layers 5 and 6. They are validated even when no provider is set."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from attestd.checks.base import Name, Whole
from attestd.checks.targets import CONVERSATION, TargetedSpec
from attestd.wire.display import clip, did_you_mean
from attestd.wire.values import is_number

DEFAULT_THRESHOLD = 0.8
# Keeps float error out of means, differences and bars, so that a score exactly on a bar is on it.
DIGITS = 12
RUBRIC_NAMES = ("default", "helpfulness", "accuracy", "safety", "faithfulness", "conciseness", "tone")

Probe = Literal["verbosity", "position", "self_preference"]


def _threshold(value: object) -> float | Literal["dynamic"]:
    if value == "dynamic":
        return "dynamic"
    if is_number(value) and 0 < value <= 1:
        return float(value)
    raise ValueError('must be above 0 and at most 1, or "dynamic"')


def _rubric(rubric: str) -> str:
    if rubric not in RUBRIC_NAMES and len(rubric.split()) < 2:
        raise ValueError(
            f"unknown rubric {clip(rubric, 100)!r}{did_you_mean(rubric, RUBRIC_NAMES)}; "
            f"use one of {', '.join(RUBRIC_NAMES)}, or write your own as a sentence"
        )
    return rubric


def _probes(names: list[str]) -> list[str]:
    if "all" in names and len(names) > 1:
        raise ValueError('"all" must stand alone')
    return [probe for probe in get_args(Probe) if probe in names or "all" in names]


class ScoredSpec(TargetedSpec):
    threshold: Annotated[
        float | Literal["dynamic"], PlainValidator(_threshold, json_schema_input_type=float | Literal["dynamic"])
    ] = DEFAULT_THRESHOLD
    # Empty or absent: the configured model.
    model: str | None = None


class EmbeddingSpec(ScoredSpec):
    reference: Name


class JudgeSpec(ScoredSpec):
    criteria: str = ""
    # Upstream's docs use this name for the criteria.
    prompt: str = ""
    rubric: Annotated[str, AfterValidator(_rubric)] = "default"
    repeat: Annotated[int, Field(ge=1, le=16), Whole] | None = None
    meta_eval: bool = False
    bias_probes: Annotated[list[Literal[Probe, "all"]], AfterValidator(_probes)] = []  # noqa: RUF012
    # The agent's written rules. With them, the judge decides whether the conversation kept them.
    policy: str | None = None

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.criteria and self.prompt and self.criteria != self.prompt:
            raise ValueError("prompt is another name for criteria; give only one of them")
        if self.policy is None:
            return self
        if not any(map(str.isalnum, self.policy)):
            raise ValueError("policy must hold the agent's rules, and it is empty")
        if len(self.policy.split()) == 1 and self.policy.isascii():
            raise ValueError("policy is the text of the rules, not a name or a path; read the file first")
        if self.target.source != CONVERSATION:
            raise ValueError("a policy is judged on the whole conversation, so target must be conversation")
        if self.criteria or self.prompt or self.rubric != "default" or self.bias_probes:
            raise ValueError("a policy takes no criteria, rubric or bias_probes; write every rule in the policy")
        return self
