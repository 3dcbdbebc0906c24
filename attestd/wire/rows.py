"""The result row: the engine's answer to one assertion."""

from typing import Annotated, Final, Literal, Self

from msgspec import Meta, Struct

# Far above any real figure, and low enough for the sum of a whole report to fit a database column.
LARGEST: Final = 10**12
Amount = Annotated[float, Meta(ge=0, le=LARGEST)]

Status = Literal["pass", "soft_fail", "hard_fail", "not_evaluated"]
Reason = Literal[
    "provider_unavailable",
    "provider_not_configured",
    "provider_auth",
    "simulation",
    "missing_evidence",
    "short_circuited",
    "budget_exhausted",
    "judge_abstained",
    "judge_malformed",
    "replay_miss",
]
FailureClass = Literal[
    "spec_error", "missing_trace_data", "flaky_judge", "bad_rubric", "stochastic_variance", "broken_code"
]
ThresholdSource = Literal["static", "dynamic", "dynamic_unavailable"]

LAYERS: Final = {
    "schema": 1,
    "constraint": 2,
    "trace": 3,
    "trace_tree": 3,
    "effect": 3,
    "content": 4,
    "embedding": 5,
    "llm_judge": 6,
    "plugin": 8,
}


class BiasProbe(Struct, gc=False):
    name: str
    score: float
    delta: float


# A calibration with fewer labels says little, and one with a lower kappa is poor.
ENOUGH_LABELS: Final = 30
POOR_KAPPA: Final = 0.4


class JudgeAgreement(Struct, gc=False):
    """How far the judge agrees with the stored labels, at the row's own threshold."""

    label_count: int
    agreement: float
    cohen_kappa: float
    roc_auc: float
    # How many of the labels are failures.
    fail_labels: int = 0


class JudgeMetadata(Struct, omit_defaults=True):
    provider: str | None = None
    model: str | None = None
    rubric_name: str | None = None
    rubric_version: str | None = None
    prompt_hash: str | None = None
    sample_scores: list[float] = []
    score_mean: float | None = None
    score_stddev: float | None = None
    high_variance: bool = False
    bias_probes: list[BiasProbe] = []
    calibration: JudgeAgreement | None = None
    criteria_hash: str | None = None
    reasoning_effort: str | None = None
    conditions: str | None = None


class DriftReport(Struct, gc=False):
    assertion_id: str
    mean: float
    stddev: float
    count: int
    latest_score: float
    deviation: float
    status: Literal["ok", "drift_detected"]


class AgentFacts(Struct, omit_defaults=True, gc=False):
    """One run of the agent. A figure is absent unless all of it was recorded."""

    cost_usd: Amount | None = None
    tokens: Amount | None = None
    latency_ms: Amount | None = None
    # Each as `tool(name=checksum,...)`. `*` stands for the arguments that are not named, and `?` for unknown ones.
    # `~` marks the checksum of free text.
    calls: list[str] = []
    # Whether it may have made others.
    more_calls: bool = False
    # Only on the wire, so that a run which is evaluated twice can be counted once.
    trace_id: str | None = None


class CallPair(Struct, omit_defaults=True, gc=False):
    """An expected call and the step that is nearest to it. A missing call has no path, and an extra one no tool."""

    tool: str | None = None
    # The expected ones as JSON, which may be cut short.
    args: str | None = None
    path: str | None = None
    differences: str | None = None


class Row(Struct, omit_defaults=True, gc=False):
    assertion_id: str
    status: Status
    score: float
    explanation: str
    cost: float
    duration_ms: int
    type: str | None = None
    layer: int | None = None
    spec_hash: str | None = None
    scope_id: str | None = None
    request_id: str | None = None
    threshold_source: ThresholdSource | None = None
    trace_node_path: str | None = None
    expected: str | None = None
    actual: str | None = None
    suggested_action: str | None = None
    reason: Reason | None = None
    failure_class: FailureClass | None = None
    judge_metadata: JudgeMetadata | None = None
    drift: DriftReport | None = None
    # The least score that passes, for an embedding or judge check.
    threshold: float | None = None
    # A few words from the spec that say which check this is.
    label: str | None = None
    # It passed only because the run had nothing for the rule to judge, such as no call to its tool.
    vacuous: bool = False
    # Of a failed check: the offending steps after the one at `trace_node_path`, up to 100.
    other_paths: list[str] | None = None
    # Of a `calls_match` with missing or extra calls: up to 50 pairs, beginning with those that do not fit.
    call_pairs: list[CallPair] | None = None
    # On the first row of a test's batch, or of a record from `check`.
    agent: AgentFacts | None = None
    # The rest is set only in a report, and says where the row came from.
    trial: int | None = None
    trace_id: str | None = None
    test_id: str | None = None
    file: str | None = None
    line: int | None = None
    # From `check`: which case the record is, whatever its place in the files and whatever the agent answered.
    record: str | None = None
    # On a record's first row: the `group` that it names.
    group: str | None = None
    # On a test's first row: a hash of the record's text from `check`, or of the first trace's input from a runner.
    record_hash: str | None = None
    input_hash: str | None = None


class Totals(Struct, gc=False):
    """Adds up member by member."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Usage(Totals, gc=False):
    """Attest's own model calls. The agent's calls are not counted."""

    model_calls: int = 0
    judge_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float = 0.0
    retry_cost_usd: float = 0.0
    unpriced_calls: int = 0
    budget_refused: int = 0
