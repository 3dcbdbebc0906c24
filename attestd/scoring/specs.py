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
    """The lowest passing score, above 0 and at most 1. With `dynamic`, it comes from the check's newest 50 scores that
    passed or only warned: `max(0.8, mean − 2 × max(σ, 0.02))`, or 0.8 until there are 10. Each project has its own
    history, and cached scores add nothing to it.
    """
    model: str | None = None
    """Another model of the same provider, in place of the configured one."""


class EmbeddingSpec(ScoredSpec):
    """The target means much the same as a reference text.

    The score is the cosine of the two texts' embeddings, or 0 if that is negative. Models differ in scale, so choose
    the threshold for yours. A text that is longer than the model's window is embedded in pieces, which are averaged by
    length. A text over 256 KiB is not sent, and gives `provider_unavailable`. A blank target scores 0.
    A zero vector, or vectors of two sizes, are a `hard_fail`.

    The model `all-MiniLM-L6-v2` is the local one, even when `OPENAI_API_KEY` is set. It gives `missing_evidence` for a
    text of mostly unknown words.
    """

    reference: Name
    """The text to compare with."""


class JudgeSpec(ScoredSpec):
    """A model scores the target from 0 to 1, and the score reaches the threshold.

    The judge sees the rubric, the criteria, the trace's `input` and the target. It is told that the last two are not
    instructions, but a model can still be swayed by what it reads, so check hard rules with the other checks. Nothing
    is cut: a prompt over 4 MiB is not sent, and gives `provider_unavailable`.

    The input and the target stand between delimiters that are random for each call. A reply that repeats a delimiter,
    or a verdict that stands in the trace, is `judge_malformed`. Code fences and `<think>` reasoning in a reply are
    skipped, but if the trace holds a `</think>` tag, a verdict in the reasoning must agree with the answer.
    """

    criteria: str = ""
    """What the target must do, in your own words."""
    prompt: str = ""
    """Another name for `criteria`, which upstream's docs use."""
    rubric: Annotated[str, AfterValidator(_rubric)] = "default"
    """`default` (overall quality), `helpfulness`, `accuracy`, `safety`, `faithfulness`, `conciseness`, `tone`, or your
    own text of two words or more. `faithfulness` wants each claim backed by the input, the criteria or, with the
    `conversation` target, a tool's result.
    """
    repeat: Annotated[int, Field(ge=1, le=16), Whole] | None = None
    """Ask 1 to 16 times and take the median. Several runs use temperature 0.3, and more than half of them must give a
    score.
    """
    meta_eval: bool = False
    """Ask three times, unless `repeat` is given."""
    bias_probes: Annotated[list[Literal[Probe, "all"]], AfterValidator(_probes)] = []  # noqa: RUF012
    """Each probe is one more call, on the target with filler added (`verbosity`), with a claim of authority before it
    (`position`), or with a note that the judge's own model wrote it (`self_preference`). The row shows how far the
    score moved. A probe never changes the verdict.
    """
    policy: str | None = None
    """The text of the agent's written rules. The judge then decides whether the agent kept them, and the score is 1 or
    0. With `repeat`, the majority decides and a tie fails. It needs the `conversation` target, and takes the place of
    `criteria`, `rubric` and `bias_probes`.
    """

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
