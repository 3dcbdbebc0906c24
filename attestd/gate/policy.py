"""The policy file: which findings block a merge, and which only warn."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Final, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from attestd.documents import read_document
from attestd.files import FileProblem
from attestd.gate.decision import Severity
from attestd.validation_messages import validation_messages
from attestd.wire.display import did_you_mean
from attestd.wire.rows import ENOUGH_LABELS, POOR_KAPPA, FailureClass

_LAYER_KEYS: Final = [str(layer) for layer in range(9)]
_MAX_MISTAKES_SHOWN = 10
# An empty value gives these keys their defaults. Anywhere else it would drop a limit unnoticed.
_MAY_BE_EMPTY: Final = (
    "severity",
    "nothing_evaluated",
    "not_evaluated",
    "tests_failed",
    "layers",
    "failure_classes",
    "allow_removed",
)


def _given(value: object) -> object:
    if value is None:
        raise ValueError("has no value; give it one, or remove the key")
    return value


def _quoted(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("is read as a number; put the id in quotes")
    return value


Limit = Annotated[int, Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False)]
# Takes the YAML 1.1 spellings too: yes, no, on and off.
Switch = Annotated[bool, Field(strict=False)]
Given = BeforeValidator(_given)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    severity: Severity | None = None
    """`block` or `warn`, for each broken rule that has no severity of its own. Without it, they block."""

    @model_validator(mode="before")
    @classmethod
    def _without_empty_values(cls, section: object) -> object:
        if not isinstance(section, dict):
            return section
        empty = {key for key in _MAY_BE_EMPTY if key in cls.model_fields and section.get(key) in (None, "")}
        return {key: value for key, value in section.items() if key not in empty}


class LayerRule(_Section):
    max_hard_fails: Annotated[Limit | None, Given] = None
    """The most rows of this layer that may be `hard_fail`."""
    max_soft_fails: Annotated[Limit | None, Given] = None
    """The most rows of this layer that may be `soft_fail`."""


class ClassRule(_Section):
    max: Limit = 0
    """The most rows that may have this class."""


class RegressionRule(_Section):
    confidence: Annotated[Number, Field(gt=0, lt=1)] = 0.95
    """The confidence of the two-sided interval."""
    tolerance: Annotated[Number, Field(ge=0, lt=1)] = 0.05
    """How far a pass rate may fall, where 0.05 is five points."""


class MutationRule(_Section):
    score: Annotated[Number, Field(ge=0, le=1)]
    """The lowest score, from 0 to 1."""
    of: Literal["all", "writes", "conversation", "reads", "wording"] = "all"
    """The group whose score counts: `all`, `writes`, `conversation`, `reads` or `wording`."""


class PassRateRule(_Section):
    rate: Annotated[Number, Field(ge=0, le=1)]
    """The lowest share, from 0 to 1."""
    tests: Annotated[list[str], Field(min_length=1)] = ["*"]
    """Patterns for the names of the sets that it applies to, such as `*::test_answers`."""


# As a share of the baseline's figure.
Increase = Annotated[Annotated[Number, Field(ge=0)] | None, Given]


class AgentRule(_Section):
    max_cost_increase: Increase = None
    """The largest rise in cost, where 0.2 is 20%."""
    max_tokens_increase: Increase = None
    """The largest rise in tokens."""
    max_latency_increase: Increase = None
    """The largest rise in latency."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.model_fields_set - {"severity"}:
            raise ValueError("has no limit; give it one such as `max_cost_increase: 0.2`, or remove the key")
        return self


class AgreementRule(_Section):
    agreement: Annotated[Number, Field(ge=0, le=1)]
    """The lowest share of its verdicts that must match yours."""
    kappa: Annotated[Number, Field(ge=-1, le=1)] = POOR_KAPPA
    """The lowest kappa. A judge that passes everything agrees with labels that are mostly passes, and only kappa shows
    it.
    """
    labels: Annotated[int, Field(ge=1)] = ENOUGH_LABELS
    """The fewest labels. A third of this many must be passes, and a third failures."""


class Policy(_Section):
    layers: dict[str, LayerRule] = {}
    """Limits for each layer, by its number: 1 schema, 2 constraint, 3 trace, trace tree and effect, 4 content, 5
    embedding, 6 judge and 8 plugin. 0 is every layer.
    """
    max_cost_usd: Annotated[Annotated[Number, Field(ge=0)] | None, Given] = None
    """The most that attestd's own model calls may cost. If the total fits but leaves out calls with no known price,
    that is a warning.
    """
    failure_classes: dict[str, ClassRule] = {}
    """Limits for each [failure class](report.md#failure-classes), by its name."""
    nothing_evaluated: Literal["block", "warn", "off"] = "block"
    """`block`, `warn` or `off`, for a report that has no rows."""
    not_evaluated: Severity = "warn"
    """`block` or `warn`, for a row that was not evaluated."""
    tests_failed: Literal["block", "warn", "off"] = "block"
    """`block`, `warn` or `off`, for a test that failed for any reason. It also covers a run that ended before all its
    tests had run.
    """
    block_on_regression: Switch = False
    """No check may fail with a worse status than in the baseline, or go from `pass` to `missing_evidence`. New checks
    never regress, and trials whose pass rate is compared are left to `regression`. It needs `--baseline`.
    """
    block_on_removal: Switch = True
    """With `--baseline`, block if one of the baseline's checks is gone. This rule always blocks, whatever the severity.
    """
    allow_removed: list[Annotated[str, BeforeValidator(_quoted)]] = []
    """The checks that may be gone. Name each by its id, by the words that the gate prints, or by its test. Leave out
    the case, or name a Vitest suite, to cover every case.
    """
    regression: RegressionRule | None = None
    """No [pass rate](#pass-rates) may fall from the baseline's. Write `{}` for the defaults. A verdict of
    `inconclusive` only warns. It needs `--baseline`.
    """
    min_pass_rate: Annotated[PassRateRule | None, Given] = None
    """The share of each set's cases that must pass. A plain number is the `rate`. A skipped case has not passed, and a
    broken check is never excused.
    """
    agent: Annotated[AgentRule | None, Given] = None
    """Limits on the rise in the agent's mean figures, over the cases that the baseline has too. A figure that is
    missing breaks its limit. It needs `--baseline`.
    """
    min_mutation_score: Annotated[MutationRule | None, Given] = None
    """The lowest score in the file given to `--mutation`. A null score breaks the rule, and the score of another report
    gives exit 3. A score from a test run that wrote a report fits only that report. Any other fits a report of the same
    tests and checks. A score from upstream Attest, or of fixtures' own drafts, names no report, and is accepted with a
    note.
    """
    min_judge_agreement: Annotated[AgreementRule | None, Given] = None
    """Each judge that gave a score must be calibrated, and agree with your labels this well. A replayed score has the
    calibration of the judge that gave it.
    """

    @field_validator("layers", mode="before")
    @classmethod
    def _layer_keys_as_text(cls, layers: object) -> object:
        if not isinstance(layers, dict):
            return layers
        as_text = {str(layer): rule for layer, rule in layers.items()}
        if len(as_text) < len(layers):
            raise ValueError("names a layer twice")
        return as_text

    @field_validator("nothing_evaluated", "tests_failed", mode="before")
    @classmethod
    def _false_is_off(cls, value: object) -> object:
        """What `off` becomes once a YAML 1.1 tool has rewritten the file."""
        return "off" if value is False else value

    @field_validator("min_pass_rate", mode="before")
    @classmethod
    def _a_number_is_the_rate(cls, value: object) -> object:
        return value if value is None or isinstance(value, dict) else {"rate": value}

    @field_validator("regression", mode="before")
    @classmethod
    def _neither_on_nor_off(cls, value: object) -> object:
        if value is None or isinstance(value, bool):
            raise ValueError("write `regression: {}` to turn it on with its defaults, or remove the key")
        return value


_KEYS: Final = [key for section in _Section.__subclasses__() for key in section.model_fields]
Mistakes = list[tuple[Sequence[str | int], str]]


def read_policy(path: Path) -> Policy:
    """An empty file is the default policy. Raises FileProblem with the line and key of each mistake."""
    document = read_document(path)
    try:
        policy = Policy.model_validate({} if document.value is None else document.value)
    except ValidationError as error:
        found = [(keys, _placed(keys, message)) for keys, message in validation_messages(error, _KEYS)]
    else:
        found = _unknown_names(policy)
    if found:
        raise FileProblem("\n".join(str(document.problem(*mistake)) for mistake in found[:_MAX_MISTAKES_SHOWN]))
    return policy


def _placed(keys: Sequence[str | int], message: str) -> str:
    """A key that is spelt right but indented wrongly needs another hint than its own name."""
    if not (message.startswith("unknown key") and keys[-1] in _KEYS):
        return message
    homes: Mapping[str, type[_Section]] = {
        "at the top level": Policy,
        "under a layer number in `layers`": LayerRule,
        "under a class in `failure_classes`": ClassRule,
        "under `regression`": RegressionRule,
        "under `min_pass_rate`": PassRateRule,
        "under `agent`": AgentRule,
        "under `min_mutation_score`": MutationRule,
        "under `min_judge_agreement`": AgreementRule,
    }
    return "unknown key here; it belongs " + next(home for home in homes if keys[-1] in homes[home].model_fields)


def _unknown_names(policy: Policy) -> Mistakes:
    classes = get_args(FailureClass)
    found: Mistakes = [
        (["layers", layer], "a layer is a number from 0 (every layer) to 8")
        for layer in policy.layers
        if layer not in _LAYER_KEYS
    ]
    found += [
        (["failure_classes", name], f"unknown failure class{did_you_mean(name, classes)}; known: {', '.join(classes)}")
        for name in policy.failure_classes
        if name not in classes
    ]
    return found
